"""Which columns of several tables are the same column."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from service.model.arrays import Floats
from service.tables.numbers import numbers
from service.tables.table import Column, Table


@dataclass(eq=False)
class MatchedColumn:
    """One column, through all the tables that have it."""

    tables: Sequence[Table]
    parts: dict[Table, Column] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return next(iter(self.parts.values())).name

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
        for name in (column.name, *column.aliases):
            found = other.find(name)
            if found and (name == column.name or table.find(found.name) is column):
                yield found
