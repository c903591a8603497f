"""Which columns of several tables are the same column."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chipqa.core.arrays import Flags, Floats
from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.columns.patterns import is_whole
from chipqa.files.numbers import holds_numbers, numbers
from chipqa.files.table import Column, Table

_FIRST_CHIPS = 200
_BLOCK_SCORES, _FEWEST_BLOCK_CHIPS = 2**18, 256
_BLOCKS_A_RELEASE = 64  # after which freed memory goes back to the system


@dataclass(eq=False)
class MatchedColumn:
    """One column, through all the tables that have it."""

    tables: Sequence[Table]
    parts: dict[Table, Column] = field(default_factory=dict)

    @property
    def first(self) -> Column:
        return next(iter(self.parts.values()))

    @property
    def spec(self) -> TestSpec:
        return self.first.spec

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def unit(self) -> str | None:
        """The column's unit, as the first table that states one has it."""
        return next((part.spec.unit for part in self.parts.values() if part.spec.unit), None)

    @property
    def is_stdf_test(self) -> bool:
        return self.first.is_stdf_test

    @property
    def is_empty(self) -> bool:
        return all(
            pc.all(part.cells.is_null(nan_is_null=True)).as_py() for part in self.parts.values()
        )

    @property
    def is_everywhere(self) -> bool:
        return len(self.parts) == len(self.tables)

    @cached_property
    def values(self) -> Floats:
        """A number for each chip of all the tables, and NaN where it has none."""
        return self._read()

    @cached_property
    def first_values(self) -> Floats | None:
        """Its first chips' values, which settle most roles; None if one is no number."""
        table, part = next(iter(self.parts.items()))
        try:
            return numbers(table, Column(part.spec, part.cells[:_FIRST_CHIPS]))
        except InputError:
            return None

    @property
    def sample(self) -> Floats:
        """The finite values of the largest table, in its order."""
        table = max(self.parts, key=len)
        start = sum(map(len, self.tables[: self.tables.index(table)]))
        values = self.values[start : start + len(table)]
        return values[np.isfinite(values)]

    @property
    def has_score(self) -> Flags:
        return np.isfinite(self._read() if self._is_parsed else self.values)

    @cached_property
    def is_readable(self) -> bool:
        """Whether every cell is a number, or missing."""
        try:
            return self._is_parsed or self.values is not None
        except InputError:
            return False

    @cached_property
    def holds_numbers(self) -> bool:
        """Text in one table and numbers in another is a test with words in it."""
        if self.first_values is not None and self.is_readable:
            return True
        numeric = [part for part in self.parts.values() if holds_numbers(part)]
        varied = (len(part.cells.unique()) > 1 for part in numeric)  # so not merely empty
        return len(numeric) == len(self.parts) or any(varied)

    @property
    def starts_fractional(self) -> bool:
        return self.first_values is not None and not is_whole(self.first_values)

    @property
    def is_whole(self) -> bool:
        return not self.starts_fractional and is_whole(self.values)

    @property
    def is_constant(self) -> bool:
        return not (_varies(self.first_values) or _varies(self.values) or self.fails_parts)

    @property
    def fails_parts(self) -> bool:
        """Whether it is an STDF test that failed some part, and logged no reading for that."""
        return self.is_stdf_test and bool(np.isinf(self.values).any())

    def floats(self) -> pa.ChunkedArray:
        """`values`, without a copy where the reader has parsed them."""
        if not (self._is_parsed and self.is_everywhere):
            return pa.chunked_array([self.values])
        return pa.chunked_array(
            chain(*(part.cells.chunks for part in self.parts.values())), pa.float64()
        )

    def empty(self) -> None:
        vars(self).pop("values", None)
        for part in self.parts.values():
            object.__setattr__(part, "cells", pa.chunked_array([], pa.float64()))

    @property
    def _is_parsed(self) -> bool:
        return all(pa.types.is_float64(part.cells.type) for part in self.parts.values())

    def _read(self) -> Floats:
        pieces = [
            numbers(table, self.parts[table])
            if table in self.parts
            else np.full(len(table), np.nan)
            for table in self.tables
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def side_by_side(columns: Sequence[MatchedColumn], *, consume: bool = False) -> Floats:
    """A row for each chip, filled by blocks that stay in the processor's cache.

    To `consume` the columns empties them on the way, so that no score is ever held twice.
    """
    table = pa.table([column.floats() for column in columns], [""] * len(columns))
    scores, start = np.empty(table.shape), 0
    blocks = table.to_batches(max(_FEWEST_BLOCK_CHIPS, _BLOCK_SCORES // len(columns)))[::-1]
    del table
    for column in columns if consume else ():
        column.empty()
    while blocks:
        if len(block := blocks.pop()):
            tensor = block.to_tensor(null_to_nan=True, row_major=False)
            scores[start : start + len(block)] = tensor.to_numpy()
            start += len(block)
        if consume and len(blocks) % _BLOCKS_A_RELEASE == 1:
            pa.default_memory_pool().release_unused()
    return scores


def _varies(values: Floats | None) -> bool:
    seen = np.empty(0) if values is None else values[np.isfinite(values)]
    return bool(len(seen) and seen.min() < seen.max())


def match_columns(tables: Sequence[Table], skipped: Collection[Column]) -> list[MatchedColumn]:
    """Matches columns by name, in the first table's order; new ones follow a neighbour."""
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
