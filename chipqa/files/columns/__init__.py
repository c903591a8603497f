"""From tables to their columns' roles: the label, the chips' identity, and tests with limits."""

from chipqa.files.columns.identity import identity_in, identity_of
from chipqa.files.columns.label_search import no_label
from chipqa.files.columns.labels import check_ones, no_good_chip
from chipqa.files.columns.matching import MatchedColumn, side_by_side
from chipqa.files.columns.places import with_places
from chipqa.files.columns.proposal import Clues, Proposal, Proposed, propose
from chipqa.files.columns.roles import EMPTY, refuse_long_form
from chipqa.files.columns.specs import joined_spec, stated_ranges
