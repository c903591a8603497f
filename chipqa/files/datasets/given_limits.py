"""The limits that the user gives: a test, its low limit and its high limit on each row."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import pyarrow as pa

from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import TestSpec
from chipqa.files.cells import fold, is_missing, tidy
from chipqa.files.names import words
from chipqa.files.numbers import numbers
from chipqa.files.options import GivenBounds
from chipqa.files.table import Column, Table
from chipqa.files.units import converted, split_quantity, split_unit

_HEADINGS = {
    "test": re.compile("(?:test|parameter)(?:name)?|name"),
    "low": re.compile("(?:lo|low|lower|min)(?:limit)?|lsl|limitl"),
    "high": re.compile("(?:hi|high|upper|max)(?:limit)?|usl|limitu"),
    "unit": re.compile("units?"),
}
_OPEN = {"low": -inf, "high": inf}


@dataclass(frozen=True)
class GivenLimits:
    place: str  # the file and line, as messages name them
    test: str
    unit: str | None  # of the row, and of the scores where they state none
    # By "low" and "high", those that the row sets, each with its own unit. Infinite for no limit.
    stated: dict[str, tuple[float, str]]

    def sides(self, unit: str | None) -> dict[str, float]:
        """The limits, for scores in this unit."""
        return {
            side: converted(limit, written or self.unit or "", unit or self.unit, self.place)
            for side, (limit, written) in self.stated.items()
        }


def limits_of_mapping(limits: GivenBounds) -> list[GivenLimits]:
    """Reads a mapping of limits. None leaves a limit as it is, and infinity removes it."""
    given, place = [], parameter("limits")
    for test, pair in limits.items():
        if not isinstance(pair, tuple | list) or len(pair) != len(_OPEN):
            raise InputError(f"{place} must give {test!r} a pair, (low, high), not {pair!r}")
        cells = {side: "" if x is None else str(x) for side, x in zip(_OPEN, pair, strict=True)}
        sides = {side: _limit(cell, side, place) for side, cell in cells.items()}
        given.append(GivenLimits(place, test, None, {s: v for s, v in sides.items() if v}))
    return given


def parse_limits(origin: str, rows: Sequence[tuple[int, list[str]]]) -> list[GivenLimits]:
    start = next((n for n, (_, cells) in enumerate(rows) if _is_header(cells)), None)
    if start is None:
        raise InputError(f"{origin} has no header with the columns test, low and high; add one")
    header, given = rows[start][1], []
    positions = _positions(header)
    for line, cells in rows[start + 1 :]:
        place = f"{origin}, line {line}"
        row = {name: tidy(cells[at]) if at < len(cells) else "" for name, at in positions.items()}
        if not any(row.values()):
            continue
        if not row["test"]:
            raise InputError(f"{place} names no test; mend or remove that row")
        if any(cells[len(header) :]):
            raise InputError(f"{place} does not have one value for each column; mend that row")
        sides = {side: _limit(row.get(side, ""), side, place) for side in _OPEN}
        test, unit = split_unit(row["test"])
        unit = unit if is_missing(row.get("unit", "")) and row.get("unit") != "nA" else row["unit"]
        given.append(
            GivenLimits(place, test, unit, {s: v for s, v in sides.items() if v is not None})
        )
    if not given:
        raise InputError(f"{origin} names no test; give a row for each, below the header")
    return given


def _positions(cells: Sequence[str]) -> dict[str, int]:
    return {
        name: at
        for at, cell in reversed(list(enumerate(cells)))
        for name, pattern in _HEADINGS.items()
        if pattern.fullmatch("".join(words(cell)))
    }


def _is_header(cells: Sequence[str]) -> bool:
    found = _positions(cells).keys()
    # One side is enough, unless another column may be the other under a name that we do not know.
    sides = 1 if len(found) == sum(map(bool, cells)) else 2
    return "test" in found and len(found & _OPEN.keys()) >= sides


def _limit(cell: str, side: str, place: str) -> tuple[float, str] | None:
    """A cell's limit and unit. An empty cell gives None, and so never removes a limit."""
    text = fold(cell)
    if text == "none":
        return _OPEN[side], ""
    if is_missing(text):
        return None
    number, unit = split_quantity(cell) or (cell, "")
    with suppress(InputError):
        column = Column(TestSpec(side), pa.chunked_array([[number]]))
        value = float(numbers(Table(place, [column], range(1)), column)[0])
        if value != -_OPEN[side]:
            return value, unit
    raise InputError(
        f"{place}: {cell!r} is not plainly a {side} limit; write a number such as 0.42 or 420uA, "
        "or none for no limit"
    )
