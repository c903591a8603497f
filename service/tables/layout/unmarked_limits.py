"""Rows of limits that no word marks, known by their ids and by the scores between them."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from math import inf, isnan, nan

from service.errors import InputError
from service.tables.formats import Row
from service.tables.layout.markers import tag_of
from service.tables.layout.row_kinds import RowKinds
from service.tables.names import Role, role_of
from service.tables.units import split_prefix, split_quantity

_INSIDE = 0.75  # of the scores, for two rows to be taken for limits on that evidence
_MEND = "start them with LimitL and LimitU if they are, and remove them if they are not"


def unmarked_limits(
    origin: str, rows: Sequence[Row], surely_chips: int, header: Row, kinds: RowKinds
) -> dict[int, tuple[str, Row]]:
    """By position, the rows of low and high limits with their tags; or nothing."""
    for n, (one, other) in enumerate(pairwise(rows[: surely_chips + 2])):
        if any(tag_of(next(filter(None, row.cells))) for row in (one, other)):
            continue
        if kinds.is_unidentified(one.cells) and kinds.is_unidentified(other.cells):
            order = _order(one, other, kinds) if _enclose(one, other, kinds) else 0
        elif one.line > header.line and _have_no_chips_ids(one, other, header, kinds):
            one, other = _without_bookkeeping(one, other, kinds)
            if not (order := _order(one, other, kinds)):
                raise InputError(
                    f"{origin}, lines {one.line} and {other.line}: these rows have no chips' ids, "
                    f"and may be limits; {_MEND}"
                )
        else:
            continue
        if order:
            first, second = ("low", "high")[::order]
            return {n: (first, one), n + 1: (second, other)}
    return {}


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
        if n in kinds.fractional or not (ids[0] <= 0 and ids[1] <= 0 and min(ids) < 0):
            continue
        if sum(_magnitude(chip[n]) < 0 for chip in kinds.sample if n < len(chip)) > 1:
            continue
        role = role_of(cells[0])
        if role is Role.identifier or (
            n == kinds.first and not role and _enclose(one, other, kinds)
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

    count = len(list(takewhile(is_bookkeeping, range(min(len(one.cells), len(other.cells))))))
    first, second = (Row(line, [""] * count + cells[count:]) for line, cells in (one, other))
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
