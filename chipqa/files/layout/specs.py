"""Each column's name, unit and limits, from the rows above the chips."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isfinite

import pyarrow as pa

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.cells import PLAIN_NUMBER, is_missing, is_number, is_word, tidy
from chipqa.files.layout.header import Layout
from chipqa.files.layout.markers import tag_of
from chipqa.files.names import role_of
from chipqa.files.numbers import numbers
from chipqa.files.table import Column, Table, unnamed
from chipqa.files.units import (
    converted,
    same_unit,
    split_prefix,
    split_quantity,
    split_unit,
    unbracketed,
)

_COMPARISONS = {"low": ">=≥ ", "high": "<=≤ "}


@dataclass(frozen=True)
class Heading:
    origin: str
    line_word: str
    layout: Layout
    decimal_marks: str

    def spec(self, position: int) -> TestSpec:
        header = self.layout.header
        heading = tidy(header.cells[position]) if header else ""
        name, unit = split_unit(heading.removeprefix("# ") or unnamed(position))
        for _, cell in self._stated("unit", position):
            stated = tidy(unbracketed(cell))
            if unit and not same_unit(unit, stated):
                raise InputError(
                    f"{self.origin} gives column {name!r} two units, {unit} and {stated}; keep one"
                )
            unit = stated or unit
        spec = TestSpec(name, unit or self._base_unit(position))
        low = max(self._limits("low", position, spec), default=None)
        high = min(self._limits("high", position, spec), default=None)
        return replace(spec, low_limit=low, high_limit=high)

    def _base_unit(self, position: int) -> str | None:
        """Where only the limits have a unit, as in `420uA`, the scores are in its base unit."""
        for tag, signs in _COMPARISONS.items():
            for _, cell in self._stated(tag, position):
                quantity = split_quantity(cell.lstrip(signs))
                if quantity and (base := split_prefix(quantity[1])[1]):
                    return base
        return None

    def _limits(self, tag: str, position: int, spec: TestSpec) -> Iterator[float]:
        for line, cell in self._stated(tag, position):
            alone = Table(self.origin, [], range(line, line + 1), self.line_word)
            number, unit = cell.lstrip(_COMPARISONS[tag]), ""
            if is_number(bare := number.removesuffix(spec.unit or "").strip()):
                number = bare
            elif is_word(cell) and (quantity := split_quantity(number)):
                number, unit = quantity
            elif position not in self.layout.kinds.numeric:
                continue
            value = self._number(number, spec, alone)
            in_ohms = unit == "MOHM" and same_unit(spec.unit or "", "ohm")
            if in_ohms and self._reads_below(position, value):
                unit = "mOHM"  # from a tester that writes only capitals
            if isfinite(value):
                place = f"{self.origin}, {self.line_word} {line}, column {spec.name!r}"
                yield converted(value, unit, spec.unit, place)

    def _reads_below(self, position: int, bound: float) -> bool:
        """Whether most of the column's scores are smaller."""
        cells = (chip[position] for chip in self.layout.kinds.sample if position < len(chip))
        scores = [float(c.replace(",", ".")) for c in cells if re.fullmatch(PLAIN_NUMBER, c, re.I)]
        return 2 * sum(abs(score) < abs(bound) for score in scores) > len(scores)

    def _number(self, cell: str, spec: TestSpec, alone: Table) -> float:
        if "." in self.decimal_marks and "," not in cell and re.fullmatch(PLAIN_NUMBER, cell):
            return float(cell)
        alone = replace(alone, decimal_marks=self.decimal_marks)
        return float(numbers(alone, Column(spec, pa.chunked_array([[cell]])))[0])

    def _stated(self, tag: str, position: int) -> Iterator[tuple[int, str]]:
        """What the rows with this tag say of a column, and on which lines."""
        for line, cells in self.layout.described.get(tag, ()):
            cell = cells[position] if position < len(cells) else ""
            if cell == "nA" or not (is_missing(unbracketed(cell)) or _is_tag(cell, cells)):
                yield line, cell


def named_apart(columns: Sequence[Column]) -> list[Column]:
    """Two tests called `idd` are `idd (1)` and `idd (2)`, from the left, and `idd` is neither."""
    counts = Counter(column.name for column in columns)
    numbers: Counter[str] = Counter()
    named = []
    for column in columns:
        spec = column.spec
        limited = spec.low_limit is not None or spec.high_limit is not None
        if counts[spec.name] > 1 and (limited or not role_of(spec.name)):
            numbers[spec.name] += 1
            while (name := f"{spec.name} ({numbers[spec.name]})") in counts:
                numbers[spec.name] += 1
            aliases = (spec.name, f"{spec.name} [{spec.unit}]") if spec.unit else (spec.name,)
            named.append(Column(replace(spec, name=name), column.cells, aliases))
        else:
            named.append(column)
    return named


def _is_tag(cell: str, cells: Sequence[str]) -> bool:
    """`min` heads a row of limits, but further along a row of units it is minutes."""
    return tag_of(cell) is not None and cell in (next(filter(is_word, cells), ""), cells[-1])
