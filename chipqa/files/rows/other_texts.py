"""Texts that testers and probers write, and that are no table of chips."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from chipqa.core.errors import InputError
from chipqa.files.cells import is_number, is_word
from chipqa.files.rows.proposal import PlacedRows
from chipqa.files.rows.row_kinds import filled_width, known_names
from chipqa.files.table import Row, layout_error

_MAP_FORMAT = re.compile(
    r"^(?:RowData ?:|<(?:\w+:)?(?:Maps?|MapData)\b)", re.MULTILINE
)  # SINF, G85, E142
_FEWEST_MAP_ROWS, _LONGEST_BIN, _ROUND = 7, 3, 0.85


def refuse_other_texts(origin: str, head: Sequence[Row], proposal: PlacedRows | None) -> None:
    text = "\n".join(" ".join(row.cells) for row in head)
    has_header = proposal and any(known_names(row.cells) for row in proposal.placed("names"))
    if _MAP_FORMAT.search(text) or (not has_header and _draw_a_wafer(head)):
        raise InputError(
            f"{origin} is a wafer map, which has bins and no scores; give the tester's datalog of "
            "that wafer, and keep maps out of the datalogs' folder"
        )
    # In a log of records, a line's first field says what its other fields mean.
    by_type: dict[str, list[list[str]]] = defaultdict(list)
    for _, cells in head:
        by_type[cells[0]].append(cells)
    one, other = [*sorted(by_type.values(), key=len, reverse=True), [], []][:2]
    is_atdf = bool(head) and re.match(r"FAR:A\b", head[0].cells[0]) is not None
    if is_atdf or (len(other) > 2 and not has_header and _differ(one, other)):
        subject = f"{origin} is ATDF, which" if is_atdf else origin
        raise layout_error(
            f"{subject} has a record on each line, and is not a table "
            "with a row for each chip; export STDF from the tester"
        )


def _differ(one: Sequence[Sequence[str]], other: Sequence[Sequence[str]]) -> bool:
    """Whether they differ in length, and one has words wherever the other has numbers."""
    columns = zip(zip(*one, strict=False), zip(*other, strict=False), strict=False)
    return filled_width(one[-1]) != filled_width(other[-1]) and any(
        all(map(is_number, numbers)) and all(map(is_word, words))
        for a, b in columns
        for numbers, words in ((a, b), (b, a))
    )


def _draw_a_wafer(head: Sequence[Row]) -> bool:
    """Whether rows of a few short codes have ever more dies towards the middle one."""
    codes = (cells if len(cells) > 2 else list(cells[-1]) for _, cells in head)
    rows = [
        r for r in codes if r and max(map(len, r)) <= _LONGEST_BIN and 2 * len(set(r)) <= len(r) + 4
    ]
    if len(rows) < _FEWEST_MAP_ROWS:
        return False
    off_centre = np.linspace(-1, 1, len(rows)) ** 2
    # The corner's code stands for no die, unless blanks do.
    for dies in ([len(r) - r.count(rows[0][-1]) for r in rows], list(map(len, rows))):
        is_varied = len(set(dies)) > 2 and max(dies) >= _FEWEST_MAP_ROWS
        if is_varied and np.corrcoef(dies, off_centre)[0, 1] < -_ROUND:
            return True
    return False
