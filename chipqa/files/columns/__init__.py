"""From tables to their columns' roles: the label, the chips' identity, and tests with limits."""

from chipqa.files.columns.headerless import named_as_trained, with_names
from chipqa.files.columns.identity import coded, id_column, identity_columns, identity_of
from chipqa.files.columns.label_search import find_label, label_of_list
from chipqa.files.columns.labels import Label, check_ones
from chipqa.files.columns.matching import MatchedColumn, match_columns, side_by_side
from chipqa.files.columns.roles import EMPTY, Roles
from chipqa.files.columns.specs import joined_spec, stated_ranges

__all__ = [
    "EMPTY",
    "Label",
    "MatchedColumn",
    "Roles",
    "check_ones",
    "coded",
    "find_label",
    "id_column",
    "identity_columns",
    "identity_of",
    "joined_spec",
    "label_of_list",
    "match_columns",
    "named_as_trained",
    "side_by_side",
    "stated_ranges",
    "with_names",
]
