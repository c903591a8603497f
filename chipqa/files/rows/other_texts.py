"""Texts that testers and probers write, and that are no table of chips."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from chipqa.core.errors import InputError
from chipqa.files.cells import is_number, is_word
from chipqa.files.rows.proposal import Proposal
from chipqa.files.rows.row_kinds import filled_width, known_names
from chipqa.files.table import Row, layout_error

_MAP_FORMAT = re.compile(
    r"^(?:RowData ?:|<(?:\w+:)?(?:Maps?|MapData)\b)", re.MULTILINE
)  # SINF, G85, E142
_MAP_ROW = re.compile(r"(?:\d+ ?[|:]|\d+ (?=\S+$))?([ ._*-]*)[^\W_](?:[\w #?@*-]|\.(?<!\d\.))*\.*")
_FEWEST_MAP_ROWS = 5


def refuse_other_texts(origin: str, head: Sequence[Row], proposal: Proposal | None) -> None:
    lines = [" ".join(cell or "." for cell in row.cells) for row in head]
    has_header = proposal and any(known_names(row.cells) for row in proposal.placed("names"))
    if _MAP_FORMAT.search("\n".join(lines)) or (_draw_a_wafer(lines) and not has_header):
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
        raise layout_error(
            f"{origin} {'is ATDF, which ' * is_atdf}has a record on each line, and is not a table "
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


def _draw_a_wafer(lines: Sequence[str]) -> bool:
    """Whether some lines of bins are equally long, with margins that narrow and widen again."""
    for _, group in groupby(lines, lambda line: len(line.split()) if " " in line else -len(line)):
        margins = [len(row[1]) for row in map(_MAP_ROW.fullmatch, group) if row]
        if len(margins) >= _FEWEST_MAP_ROWS:
            middle = margins.index(min(margins))
            upper, lower = margins[:middle], margins[middle:]
            is_round = upper == sorted(upper, reverse=True) and lower == sorted(lower)
            if is_round and min(margins[0], margins[-1]) > margins[middle]:
                return True
    return False
