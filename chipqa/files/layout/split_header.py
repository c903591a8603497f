"""A header in two rows: one names the tests, and the other the id, the bin and the like."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest

from chipqa.files.cells import is_number, is_word
from chipqa.files.formats import Row
from chipqa.files.layout.markers import tag_of
from chipqa.files.layout.row_kinds import RowKinds, known_names
from chipqa.files.names import role_of, words
from chipqa.files.units import is_unit, split_quantity, unbracketed

_NAMES_CAPTION = re.compile("(?:test|item|param(?:eter)?)s?(?:item)?(?:names?|txt|text)?|names?")


def joined_header(
    rows: Sequence[Row], kinds: RowKinds
) -> tuple[int, Row, dict[int, tuple[str, Row]]] | None:
    """The upper row's position, the header, and by the lower one's position the units, if any."""
    tests = kinds.fractional or kinds.numeric
    with_ids = [n for n, row in enumerate(rows) if _names_ids(row.cells)]
    if not with_ids or any(2 * _count_names(rows[n].cells, tests) > len(tests) for n in with_ids):
        return None
    lower = with_ids[-1]
    ids = rows[lower].cells
    ranks = {n: _rank(row.cells, ids, tests) for n, row in enumerate(rows) if n != lower}
    upper = max(ranks, key=ranks.__getitem__, default=lower)
    if upper == lower or not ranks[upper][0]:
        return None

    names = list(rows[upper].cells)
    caption = next(n for n, cell in enumerate(names) if cell)
    if caption not in tests and (_is_caption(names[caption]) or tag_of(names[caption])):
        names[caption] = ""
    pairs = list(zip_longest(ids, names, fillvalue=""))
    header = [own if role_of(own) and not is_unit(own) else name or own for own, name in pairs]
    others = [own if own != name else "" for (own, _), name in zip(pairs, header, strict=True)]
    units = others if 2 * sum(map(_is_unit, others)) > sum(map(bool, others)) else []
    tagged = {max(upper, lower): ("unit", Row(rows[lower].line, units))}
    return min(upper, lower), Row(rows[upper].line, header), tagged


def _names_ids(cells: Sequence[str]) -> bool:
    first = next(filter(None, cells))
    plain = not (tag_of(first) or _is_caption(first) or any(map(is_number, cells)))
    return plain and known_names(cells) > 0


def _rank(
    cells: Sequence[str], ids: Sequence[str], tests: Collection[int]
) -> tuple[bool, bool, int]:
    """Whether a row can name the tests, and how well. Their numbers are the last resort."""
    first = next(filter(None, cells))
    captioned, tag = _is_caption(first), tag_of(first)
    if tag == "number":
        return True, False, 0
    clashes = any(a and b and role_of(a) for a, b in zip(ids, cells, strict=False) if b != first)
    count = _count_names(cells, tests)
    fits = (captioned or not (cells[0] or tag)) and not clashes and 2 * count > len(tests)
    return fits, captioned, count


def _count_names(cells: Sequence[str], tests: Collection[int]) -> int:
    stated = (cell for n, cell in enumerate(cells) if n in tests and is_word(cell))
    return sum(
        re.search(r"[^\W\d]", cell) is not None and not (_is_unit(cell) or split_quantity(cell))
        for cell in stated
    )


def _is_unit(cell: str) -> bool:
    return is_unit(unbracketed(cell))


def _is_caption(cell: str) -> bool:
    return _NAMES_CAPTION.fullmatch("".join(words(cell))) is not None
