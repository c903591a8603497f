"""Each column's name, unit and limits, from the rows that a layout gives for them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import isfinite

import pyarrow as pa

from chipqa.core.specs import OPEN, TestSpec
from chipqa.files.cells import (
    PLAIN_NUMBER,
    PREFIX,
    is_missing,
    is_number,
    is_verdict,
    is_word,
    tidy,
)
from chipqa.files.names import role_of
from chipqa.files.numbers import numbers
from chipqa.files.rows.proposal import PlacedRows
from chipqa.files.rows.row_kinds import Line, at, filled_width, is_quantity, magnitude, side_of
from chipqa.files.table import Column, Row, Table, layout_error, unnamed
from chipqa.files.units import (
    converted,
    is_unit,
    same_unit,
    split_prefix,
    split_quantity,
    split_unit,
    unbracketed,
)

_COMPARISONS = {"low": ">=≥ ", "high": "<=≤ "}
_UNJUDGED = "*"  # before a limit that the tester only logs
_EXTREME = re.compile(r"(?:lo|low|hi|high)\W*", re.IGNORECASE)


class ColumnSpecs:
    def __init__(self, blank: Table, proposal: PlacedRows) -> None:
        """`blank` is the file's table, as yet without columns."""
        self._blank, self._sample = blank, proposal.sample
        self.names = self._names(proposal.placed("names"), proposal.placed("id_names"))
        self._rows = {
            place: [self._values(row, place) for row in proposal.placed(place)]
            for place in ("units", "sides", *_COMPARISONS)
        }

    def take_limits_from(self, footer: Sequence[Row]) -> list[Row]:
        """Returns the rest. There `Low` and `High` alone may be the lot's extremes."""
        lacking, rest = [side for side in _COMPARISONS if not self._rows[side]], []
        for row in footer:
            line = Line(*row, self._sample)
            if line.kind in lacking and not any(map(_EXTREME.fullmatch, row.cells)):
                self._rows[line.kind].append(self._values(line, line.kind))
            else:
                rest.append(row)
        return rest

    def spec(self, column: int) -> TestSpec:
        spec = self.without_limits(column)
        low = max(self._limits("low", column, spec), default=None)
        high = min(self._limits("high", column, spec), default=None)
        return replace(spec, low_limit=low, high_limit=high)

    def without_limits(self, column: int) -> TestSpec:
        name, unit = split_unit(tidy(at(self.names, column)).removeprefix("# ") or unnamed(column))
        for _, cell in self._stated("units", column):
            stated = tidy(unbracketed(cell))
            if unit and not same_unit(unit, stated):
                raise layout_error(
                    f"{self._blank.origin} gives column {name!r} two units, {unit} and {stated}; "
                    "keep one"
                )
            unit = stated or unit
        return TestSpec(name, unit or self._base_unit(column))

    def _names(self, of_tests: Sequence[Line], of_ids: Sequence[Line]) -> list[str]:
        """Several rows of names are joined with spaces. A row for the ids goes before them."""
        rows = (line.unmarked if of_ids else line.cells for line in of_tests)
        names = [" ".join(filter(None, cells)) for cells in zip_longest(*rows, fillvalue="")]
        for line in of_ids:
            pairs = zip_longest(line.cells, names, fillvalue="")
            names = [a if not b or (role_of(a) and not is_unit(a)) else b for a, b in pairs]
        return names[: filled_width(names)]

    def _values(self, line: Line, place: str) -> Row:
        """A row's values, without its marker or caption, text beyond that, or columns' names."""
        cells, start = line.cells, 0
        if line.marker is not None and place != "sides":
            is_among_tests = line.marker == self._sample.tests[-1]
            own = cells if is_among_tests else line.unmarked
            cells = ["" if cell == cells[line.marker] else cell for cell in own]
        elif place in _COMPARISONS:
            left = enumerate(cells[: self._sample.tests[0]], 1)
            start = max((n for n, c in left if is_word(c) and not is_quantity(c)), default=0)
        is_name = [is_word(cell) and cell == at(self.names, n) for n, cell in enumerate(cells)]
        return Row(line.number, ["" if n < start or is_name[n] else c for n, c in enumerate(cells)])

    def _stated(self, place: str, column: int) -> Iterator[tuple[int, str]]:
        """What these rows say of a column, and on which lines."""
        for line, cells in self._rows[place]:
            if (cell := at(cells, column)) == "nA" or not is_missing(unbracketed(cell)):
                yield line, cell

    def _base_unit(self, column: int) -> str | None:
        """The scores' unit: where only limits have one, as in `420uA`, that one's base unit."""
        for side, signs in _COMPARISONS.items():
            for _, cell in self._stated(side, column):
                quantity = split_quantity(cell.lstrip(signs + _UNJUDGED))
                if quantity and (base := split_prefix(quantity[1])[1]):
                    return base
        return None

    def _limits(self, side: str, column: int, spec: TestSpec) -> Iterator[float]:
        sides = {side_of(cell) for _, cell in self._stated("sides", column)}
        for line, cell in self._stated(side, column):
            number, unit = cell.lstrip(_COMPARISONS[side]), ""
            if cell.startswith(_UNJUDGED) or sides - {side}:
                continue
            if self._rows["sides"] and not sides and isfinite(magnitude(cell)):
                raise layout_error(
                    f"{self._blank.origin}, {self._blank.line_word} {line}: nothing says whether "
                    f"{cell!r} is the low or the high limit of {spec.name!r}; add `>` or `<`"
                )
            bare = number.removesuffix(spec.unit or "").strip()
            if is_number(bare) and not re.match(PREFIX, bare[-1]):
                number = bare
            elif quantity := split_quantity(number):
                number, unit = quantity
            elif column not in self._sample.numeric or is_verdict(cell):
                continue
            alone = replace(self._blank, lines=range(line, line + 1))
            value = _number(number, spec, alone)
            in_ohms = unit == "MOHM" and same_unit(spec.unit or "", "ohm")
            if in_ohms and self._reads_below(column, value):
                unit = "mOHM"  # from a tester that writes only capitals
            if isfinite(value):
                place = f"{alone.origin}, {alone.line_word} {line}, column {spec.name!r}"
                yield converted(value, unit, spec.unit, place)

    def _reads_below(self, column: int, bound: float) -> bool:
        """Whether most of the column's scores are smaller."""
        cells = (at(chip, column) for chip in self._sample.rows)
        scores = [float(c.replace(",", ".")) for c in cells if re.fullmatch(PLAIN_NUMBER, c, re.I)]
        return 2 * sum(abs(score) < abs(bound) for score in scores) > len(scores)


def _number(cell: str, spec: TestSpec, alone: Table) -> float:
    if "." in alone.decimal_marks and "," not in cell and re.fullmatch(PLAIN_NUMBER, cell):
        return float(cell)
    return float(numbers(alone, Column(spec, pa.chunked_array([[cell]])))[0])


def named_apart(columns: Sequence[Column]) -> list[Column]:
    """Two tests called `idd` are `idd (1)` and `idd (2)`, from the left, and `idd` is neither."""
    counts = Counter(column.name for column in columns)
    numbers: Counter[str] = Counter()
    named = []
    for column in columns:
        spec = column.spec
        if counts[spec.name] > 1 and (spec.bounds != OPEN or not role_of(spec.name)):
            numbers[spec.name] += 1
            while (name := f"{spec.name} ({numbers[spec.name]})") in counts:
                numbers[spec.name] += 1
            aliases = (spec.name, f"{spec.name} [{spec.unit}]") if spec.unit else (spec.name,)
            named.append(Column(replace(spec, name=name), column.cells, aliases))
        else:
            named.append(column)
    return named
