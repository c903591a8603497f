"""Rows of limits that no word marks, known by their ids and by the scores between them."""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise, takewhile
from math import inf, isnan, nan

from chipqa.core.errors import InputError
from chipqa.files.formats import Row
from chipqa.files.layout.markers import tag_of
from chipqa.files.layout.row_kinds import RowKinds
from chipqa.files.names import Role, chip_id_rank, role_of
from chipqa.files.units import split_prefix, split_quantity

_INSIDE = 0.75  # of the scores, for two rows to be taken for limits on that evidence
_MEND = "start them with LimitL and LimitU if they are, and remove them if they are not"


def unmarked_limits(
    origin: str, rows: Sequence[Row], surely_chips: int, header: Row, kinds: RowKinds
) -> dict[int, tuple[str, Row]]:
    """By position, the rows of limits and of the conditions beside them, with their tags."""
    untagged = {
        n: row
        for n, row in enumerate(rows[: surely_chips + 2])
        if not tag_of(next(filter(None, row.cells)))
    }
    bare = {n: row for n, row in untagged.items() if kinds.is_unidentified(row.cells)}
    if found := _tightest_pair(bare, kinds):
        return found
    for (n, one), (m, other) in pairwise(untagged.items()):
        if m == n + 1 and one.line > header.line and _have_no_chips_ids(one, other, header, kinds):
            one, other = _without_bookkeeping(one, other, kinds)
            if not (order := _order(one, other, kinds)):
                raise InputError(
                    f"{origin}, lines {one.line} and {other.line}: these rows have no chips' ids, "
                    f"and may be limits; {_MEND}"
                )
            first, second = ("low", "high")[::order]
            return {n: (first, one), m: (second, other)}
    return {}


def _tightest_pair(rows: Mapping[int, Row], kinds: RowKinds) -> dict[int, tuple[str, Row]]:
    """A row of test numbers or of biases may also have the scores between it and a limit."""
    best: tuple[int, int] | None = None
    for n in rows:
        for m in (m for m in range(n + 1, n + 3) if m in rows):  # typical values may stand between
            if _order(rows[n], rows[m], kinds) and _enclose(rows[n], rows[m], kinds):
                pair = (n, m)[:: _order(rows[n], rows[m], kinds)]
                if best is None or _is_tighter([rows[k] for k in (*pair, *best)], kinds):
                    best = pair[0], pair[1]
    if best is None:
        return {}
    tagged = {best[0]: ("low", rows[best[0]]), best[1]: ("high", rows[best[1]])}
    first_test = min(kinds.fractional or kinds.numeric)
    for n in takewhile(rows.__contains__, count(min(best) + 1)):
        cells = rows[n].cells
        if n not in tagged and not (kinds.describes(cells) or any(cells[:first_test])):
            tagged[n] = "caption", rows[n]
    return tagged


def _is_tighter(rows: Sequence[Row], kinds: RowKinds) -> bool:
    """Whether, in most tests, the first two rows are nearer each other than the last two."""
    low, high, other_low, other_high = rows
    spans = [
        (abs(_at(high, n) - _at(low, n)), abs(_at(other_high, n) - _at(other_low, n)))
        for n in _tests(other_low, other_high, kinds)
    ]
    return 2 * sum(own < other for own, other in spans) > len(spans)


def refuse_unknown_markers(
    origin: str, captioned: Sequence[Row], marked: Sequence[Row], kinds: RowKinds
) -> None:
    """Limits under words that we do not know must not pass for test conditions."""
    for one, other in pairwise(sorted([*captioned, *marked])):
        if (
            (one in captioned or other in captioned)
            and _order(one, other, kinds)
            and _enclose(one, other, kinds)
        ):
            raise InputError(
                f"{origin}, lines {one.line} and {other.line}: the rows {one.cells[0]!r} and "
                f"{other.cells[0]!r} may be limits; {_MEND}"
            )


def _have_no_chips_ids(one: Row, other: Row, header: Row, kinds: RowKinds) -> bool:
    """Whether they are numbered as in -1 and 0, ahead of chips that count from there on."""
    for n, cells in enumerate(zip(header.cells, one.cells, other.cells, strict=False)):
        ids = [_magnitude(cell) for cell in cells[1:]]
        if n in kinds.fractional or not (ids[0] <= 0 and ids[1] <= 0):
            continue
        others = (chip for chip in kinds.sample if chip not in (one.cells, other.cells))
        chips, role = [_magnitude(chip[n]) for chip in others if n < len(chip)], role_of(cells[0])
        if min(ids) == 0:  # two chips cannot both be number 0
            numbered = chip_id_rank(cells[0]) is not None and len(set(chips) - {0}) == len(chips)
            if numbered and _order(one, other, kinds) and _enclose(one, other, kinds):
                return True
        elif sum(number < 0 for number in chips) < 2 and (
            role is Role.identifier
            or (n == kinds.first and not role and _enclose(one, other, kinds))
        ):
            return True
    return False


def _without_bookkeeping(one: Row, other: Row, kinds: RowKinds) -> tuple[Row, Row]:
    """Such rows repeat their ids under the site, the bin and the time, up to the first test."""

    def is_bookkeeping(n: int) -> bool:
        repeats = (one.cells[n], other.cells[n]) == (
            one.cells[kinds.first],
            other.cells[kinds.first],
        )
        measured = n in kinds.fractional and _share_inside(one, other, n, kinds) >= _INSIDE
        return n not in kinds.numeric or (repeats and not measured)

    width = len(list(takewhile(is_bookkeeping, range(min(len(one.cells), len(other.cells))))))
    first, second = (Row(line, [""] * width + cells[width:]) for line, cells in (one, other))
    return first, second


def _order(one: Row, other: Row, kinds: RowKinds) -> int:
    """1 if the first row is the lower nearly everywhere, -1 if it is the higher, or else 0."""
    pairs = [(_at(one, n), _at(other, n)) for n in _tests(one, other, kinds)]
    lower, higher = sum(a < b for a, b in pairs), sum(a > b for a, b in pairs)
    return 1 if lower > 3 * higher else -1 if higher > 3 * lower else 0


def _enclose(one: Row, other: Row, kinds: RowKinds) -> bool:
    tests = _tests(one, other, kinds)
    return 2 * sum(_share_inside(one, other, n, kinds) >= _INSIDE for n in tests) > len(tests)


def _tests(one: Row, other: Row, kinds: RowKinds) -> list[int]:
    """The columns of scores in which both rows have a number."""
    columns = kinds.fractional or kinds.numeric
    return [n for n in columns if not isnan(_at(one, n)) and not isnan(_at(other, n))]


def _share_inside(one: Row, other: Row, position: int, kinds: RowKinds) -> float:
    low, high = sorted((_at(one, position), _at(other, position)))
    scores = [_magnitude(chip[position]) for chip in kinds.sample]
    scores = [score for score in scores if -inf < score < inf]
    return sum(low <= score <= high for score in scores) / max(1, len(scores))


def _at(row: Row, position: int) -> float:
    return _magnitude(row.cells[position]) if position < len(row.cells) else nan


def _magnitude(cell: str) -> float:
    """A cell's value in base units, near enough to compare rows by."""
    number, unit = split_quantity(cell) or (cell, "")
    try:
        return float(number.replace(",", ".")) * 10.0 ** split_prefix(unit)[0]
    except ValueError:
        return nan
