"""Which columns of several tables are the same column."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from service.errors import InputError
from service.model.arrays import Floats
from service.tables.chips import TestSpec
from service.tables.columns.patterns import SAMPLE_CHIPS, is_whole
from service.tables.numbers import holds_numbers, numbers
from service.tables.table import Column, Table

_FIRST_CELLS = 5  # which tell a column of text from one of numbers, before all of it is parsed


@dataclass(eq=False)
class MatchedColumn:
    """One column, through all the tables that have it."""

    tables: Sequence[Table]
    parts: dict[Table, Column] = field(default_factory=dict)

    @property
    def spec(self) -> TestSpec:
        """As the first table that has it describes it."""
        return next(iter(self.parts.values())).spec

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_everywhere(self) -> bool:
        return len(self.parts) == len(self.tables)

    @cached_property
    def values(self) -> Floats:
        """A number for each chip of all the tables, and NaN where it has none."""
        pieces = [
            numbers(table, self.parts[table])
            if table in self.parts
            else np.full(len(table), np.nan)
            for table in self.tables
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @cached_property
    def is_readable(self) -> bool:
        """Whether every cell is a number, or missing."""
        try:
            return self.values is not None
        except InputError:
            return False

    @cached_property
    def holds_numbers(self) -> bool:
        """Text in one table and numbers in another is a test with words in it."""
        if self._start(_FIRST_CELLS).is_readable and self.is_readable:
            return True
        numeric = [part for part in self.parts.values() if holds_numbers(part)]
        varied = (len(part.cells.unique()) > 1 for part in numeric)  # so not merely empty
        return len(numeric) == len(self.parts) or any(varied)

    @property
    def is_fractional(self) -> bool:
        """By its first chips: a serial number need not be read to its end."""
        start = self._start(SAMPLE_CHIPS)
        return start.is_readable and not is_whole(start.values)

    def _start(self, chips: int) -> "MatchedColumn":
        table, part = next(iter(self.parts.items()))
        return MatchedColumn([table], {table: replace(part, cells=part.cells[:chips])})

    @property
    def sample(self) -> Floats:
        """The finite values of the largest table, in its order."""
        table = max(self.parts, key=len)
        start = sum(map(len, self.tables[: self.tables.index(table)]))
        values = self.values[start : start + len(table)]
        return values[np.isfinite(values)]


def match_columns(tables: Sequence[Table], skipped: Collection[Column]) -> list[MatchedColumn]:
    """In the first table's order. A column that it lacks follows its neighbour in its own."""
    matched: list[MatchedColumn] = []
    by_part: dict[Column, MatchedColumn] = {}
    for number, table in enumerate(tables):
        previous = None
        for column in (column for column in table.columns if column not in skipped):
            namesakes = (by_part.get(each) for each in _namesakes(column, table, tables[:number]))
            match = next((each for each in namesakes if each and table not in each.parts), None)
            if match is None:
                match = MatchedColumn(tables)
                if not number:
                    matched.append(match)
                else:
                    matched.insert(matched.index(previous) + 1 if previous else 0, match)
            match.parts[table] = column
            by_part[column] = previous = match
    return matched


def _namesakes(column: Column, table: Table, earlier: Sequence[Table]) -> Iterator[Column]:
    """The columns of earlier tables that answer to this one's name, or it to theirs."""
    for other in earlier:
        if found := other.find(column.name):
            yield found
        for alias in column.aliases:
            with suppress(InputError):  # several columns may share an alias
                if (found := other.find(alias)) and table.find(found.name) is column:
                    yield found
