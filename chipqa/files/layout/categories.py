"""Columns in which chips have words that elsewhere mark rows, as a corner `Min` or an operator Max.

Such a row is a chip if it has a verdict or an id. In a table with neither, it is one if such words
also stand among the chips. What nothing settles is in doubt.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import isfinite

from chipqa.files.cells import fold, is_verdict, is_word
from chipqa.files.layout.row_kinds import (
    at,
    filled_width,
    has_number,
    is_summary,
    known_names,
    magnitude,
    marker_of,
    most,
)
from chipqa.files.names import Role, chip_id_rank, role_of
from chipqa.files.table import Row

_LOW = {"min", "minimum", "lo", "low", "lower"}
_HIGH = {"max", "maximum", "hi", "high", "up", "upper"}
_AVERAGES = {"mean", "average", "avg", "median"}
_EVERYDAY = _LOW | _HIGH | _AVERAGES | {"nominal", "typ", "typical", "target"}
_MANY_CHIPS = 8  # so many hardly ever lie between two others by chance
_WITHIN = 0.85
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Category:
    column: int
    words: set[str]  # folded
    keys: Sequence[int]  # the columns of the chips' verdicts and ids
    doubtful: Sequence[Row]  # read as chips, though they may be limits or statistics


def masked(cells: list[str], categories: Sequence[Category]) -> list[str]:
    """A chip's row with such words replaced by one that marks nothing."""
    for each in categories:
        if fold(at(cells, each.column)) in each.words and _has_keys(cells, each.keys):
            cells = [*cells[: each.column], "category", *cells[each.column + 1 :]]
    return cells


def find_categories(head: Sequence[Row], lowest: int) -> Iterator[Category]:
    """No chip is above the position `lowest`."""
    body = _body(head[lowest:])
    worded = {(n, cell) for row in body for n, cell in enumerate(row.cells) if cell.isalpha()}
    for n in sorted({n for n, cell in worded if fold(cell) in _EVERYDAY}):
        keys = _keys([row for row in head if row.line < body[0].line], body, n)
        rows = [row for row in body if _has_keys(row.cells, keys)]
        # Whatever stands above a word such as `LSL` belongs to the heading.
        marked = [i for i, row in enumerate(rows) if _marks_a_heading(at(row.cells, n))]
        rows = rows[max(marked, default=-1) + 1 :]
        cells = [at(row.cells, n) for row in rows]
        if cells and all(is_word(cell) and not _DIGIT.search(cell) for cell in cells):
            yield _category(rows, n, keys)


def _body(head: Sequence[Row]) -> list[Row]:
    """The longest run of rows with numbers that is not the marked rows above a header."""
    body: list[Row] = []
    for is_scored, group in groupby(head, lambda row: has_number(row.cells)):
        rows = list(group)
        if is_scored:
            body = max(body, rows, key=len)
        elif rows[-1] is not head[-1] and known_names(rows[0].cells):
            body = [] if all(any(map(marker_of, row.cells)) for row in body) else body
    return body


def _keys(above: Sequence[Row], body: Sequence[Row], category: int) -> list[int]:
    width = max(filled_width(row.cells) for row in body)
    headers = [r.cells for r in above if filled_width(r.cells) >= width and not has_number(r.cells)]
    named = {n for cells in headers for n, name in enumerate(cells) if _names_a_key(name)}

    def filled(cells: Sequence[str]) -> Iterator[int]:
        for n, cell in enumerate(cells):
            is_key = _is_key(cell) if n in named else cell.isalpha() and is_verdict(cell)
            if is_key and n != category:
                yield n

    return max((list(filled(row.cells)) for row in body), key=len)


def _category(rows: Sequence[Row], column: int, keys: Sequence[int]) -> Category:
    words = [fold(row.cells[column]) for row in rows]
    counts = Counter(words)
    plain = [i for i, word in enumerate(words) if not (word in _EVERYDAY or is_summary([word]))]
    # The rows before `start` may be limits, and those from `end` statistics.
    start, end = (plain[0], plain[-1] + 1) if plain else (min(2, len(rows)), len(rows))
    recur = bool(_EVERYDAY & set(words[start:end])) if plain else len(counts) < len(words)
    top, enclose = rows[:start], _enclose(rows[:start], rows[start:end], column)
    is_long = end - start >= _MANY_CHIPS
    if keys:
        return Category(column, _EVERYDAY, keys, top if enclose and is_long and not recur else ())
    is_label = "pass" in counts or "fail" in counts
    if not recur and (is_long or is_label) and (enclose or not top):
        return Category(column, set(), keys, ())

    totals = {word for word in counts if counts[word] == 1 and is_summary([word])} - _LOW - _HIGH
    footer = next((i for i in range(end if plain else 1, len(rows)) if words[i] in totals), None)
    own = {w for i, w in enumerate(words[:footer]) if i < end or not footer or counts[w] > 1}
    own &= _EVERYDAY
    edges = [row for row in (*top, *rows[end:footer]) if fold(row.cells[column]) in own]
    return Category(column, own, keys, edges if enclose or not recur else ())


def _enclose(top: Sequence[Row], chips: Sequence[Row], column: int) -> bool:
    """Whether a row called low and one called high have the chips between them, as limits do."""
    lows, highs = ([r for r in top if fold(r.cells[column]) in side] for side in (_LOW, _HIGH))
    if not (lows and highs):
        return False
    tests = []
    for n in range(len(lows[0].cells)):
        low, high = (magnitude(at(rows[0].cells, n)) for rows in (lows, highs))
        scores = list(filter(isfinite, (magnitude(at(chip.cells, n)) for chip in chips)))
        if scores and low != high and (isfinite(low) or isfinite(high)):
            tests.append(most((not (s < low or s > high) for s in scores), _WITHIN))
    return most(tests)


def _marks_a_heading(cell: str) -> bool:
    is_rare = cell[:1].isalpha() and fold(cell) not in _EVERYDAY
    return is_rare and marker_of(cell) not in (None, "statistic")


def _has_keys(cells: Sequence[str], keys: Sequence[int]) -> bool:
    return all(_is_key(at(cells, n)) for n in keys)


def _names_a_key(name: str) -> bool:
    return role_of(name) in (Role.label, Role.bin) or chip_id_rank(name) is not None


def _is_key(cell: str) -> bool:
    return is_verdict(cell) or _DIGIT.search(cell) is not None
