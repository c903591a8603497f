"""From tables to their columns' roles: the label, the chips' identity, and tests with limits."""

from service.tables.columns.headerless import named_as_trained, with_names
from service.tables.columns.identity import as_ids, id_column, identity_of
from service.tables.columns.label_search import find_label, label_of_list
from service.tables.columns.labels import Label, check_ones, joined_labels, no_labels
from service.tables.columns.matching import MatchedColumn, match_columns, side_by_side
from service.tables.columns.roles import EMPTY, Roles
from service.tables.columns.specs import joined_spec, out_of_spec, stated_ranges

__all__ = [
    "EMPTY",
    "Label",
    "MatchedColumn",
    "Roles",
    "as_ids",
    "check_ones",
    "find_label",
    "id_column",
    "identity_of",
    "joined_labels",
    "joined_spec",
    "label_of_list",
    "match_columns",
    "named_as_trained",
    "no_labels",
    "out_of_spec",
    "side_by_side",
    "stated_ranges",
    "with_names",
]
