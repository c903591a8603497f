"""From rows of text, a text file's or a sheet's, to a table."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import isfinite

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import InputError
from service.tables.cells import is_missing, is_number, is_word, tidy
from service.tables.chips import TestSpec
from service.tables.layout.header import Layout
from service.tables.layout.rows import Row, filled_width, is_footer, tag_of
from service.tables.numbers import numbers
from service.tables.size_limits import check_shape
from service.tables.table import Column, Table, unnamed
from service.tables.units import same_unit, split_unit, unbracketed
from service.text import counted, listed

_BATCH_CELLS = 20_000


@dataclass(frozen=True)
class TextTable:
    origin: str
    line_word: str
    head: list[Row]  # the first rows, in which the layout was found
    layout: Layout
    decimal_marks: str

    @cached_property
    def width(self) -> int:
        if self.layout.header:
            return filled_width(self.layout.header.cells)
        return max(filled_width(row.cells[: self.layout.length]) for row in self.head)

    def read(self, rows: Iterable[Row]) -> Table:
        """The table in the rows from the first chip on."""
        footer: list[Row] = []
        chips = self._chips(rows, footer)
        lines = array("q")
        chunks: list[list[pa.Array]] = [[] for _ in range(self.width)]
        while batch := list(islice(chips, max(100, _BATCH_CELLS // self.width))):
            lines.extend(row.line for row in batch)
            check_shape(self.origin, len(lines), self.width)
            by_column = zip(*map(self._whole, batch), strict=False)
            for column, cells in zip(chunks, by_column, strict=False):
                column.append(pa.array(cells, pa.string()))
        columns = [pa.chunked_array(column, pa.string()) for column in chunks]
        table = self.table(columns, np.asarray(lines))
        if footer:
            table.notes.append(
                f"Skipped {counted(len(footer), self.line_word)} of summary below the chips of "
                f"{self.origin}: {listed(str(row.line) for row in footer)}."
            )
        return table

    def table(self, cells: Sequence[pa.ChunkedArray], lines: range | NDArray[np.int64]) -> Table:
        columns = [Column(self.spec(n), column) for n, column in enumerate(cells)]
        headed = self.layout.header is not None
        return Table(self.origin, columns, lines, self.line_word, headed, self.decimal_marks)

    def _chips(self, rows: Iterable[Row], footer: list[Row]) -> Iterator[Row]:
        """Leaves out repeats of the heading, and puts the closing rows in `footer`."""
        heading = {tuple(row.cells) for row in self.head[: self.layout.start]}
        of_chips: set[str] = set()  # an operator called Max is no summary
        for row in rows:
            if tuple(row.cells) in heading:
                continue
            if self._closes(row, footer) and row.cells[0] not in of_chips:
                footer.append(row)
                continue
            if footer:
                of_chips.update(earlier.cells[0] for earlier in footer)
                yield from footer
                footer.clear()
            yield row

    def _closes(self, row: Row, footer: Sequence[Row]) -> bool:
        first = row.cells[0]
        if first[:1].isdigit() or (first and any(first == other.cells[0] for other in footer[:99])):
            return False
        narrow = bool(footer) and filled_width(row.cells) < self.width
        return is_footer(row.cells) or (narrow and not any(map(str.isdigit, first)))

    def _whole(self, row: Row) -> list[str]:
        cells, width = row.cells, self.width
        if len(cells) == width == self.layout.length:
            return cells
        # Where rows end in a separator, one that lost a cell still has enough of them.
        if len(cells) < width or (len(cells) < self.layout.length and not cells[width - 1]):
            found = min(len(cells), width - 1)
        elif any(cells[width:]):
            found = filled_width(cells)
        else:
            return cells
        column = self.spec(found).name if found < width else None
        raise InputError(
            f"{self.origin}, {self.line_word} {row.line}: {counted(found, 'value')} where the "
            f"table has {counted(width, 'column')}"
            + (f", so none for column {column!r}" if column else f", one in column {found}")
            + "; mend or remove that row"
        )

    def spec(self, position: int) -> TestSpec:
        heading = tidy(self.layout.header.cells[position]) if self.layout.header else ""
        name, unit = split_unit(heading.removeprefix("# ") or unnamed(position))
        for _, cell in self._stated("unit", position):
            stated = tidy(unbracketed(cell))
            if unit and not same_unit(unit, stated):
                raise InputError(
                    f"{self.origin} gives column {name!r} two units, {unit} and {stated}; keep one"
                )
            unit = stated or unit
        spec = TestSpec(name, unit)
        low = max(self._limits("low", position, spec), default=None)
        high = min(self._limits("high", position, spec), default=None)
        return replace(spec, low_limit=low, high_limit=high)

    def _limits(self, tag: str, position: int, spec: TestSpec) -> Iterator[float]:
        for line, cell in self._stated(tag, position):
            cell = cell.removesuffix(spec.unit or "").strip()
            if is_number(cell) or position in self.layout.numeric:
                column = Column(spec, pa.chunked_array([[cell]]))
                lines = range(line, line + 1)
                alone = Table(self.origin, [], lines, self.line_word, True, self.decimal_marks)
                yield from filter(isfinite, numbers(alone, column).tolist())

    def _stated(self, tag: str, position: int) -> Iterator[tuple[int, str]]:
        """What the rows with this tag say of a column, and on which lines."""
        for line, cells in self.layout.described.get(tag, ()):
            cell = cells[position] if position < len(cells) else ""
            if cell == "nA" or not (is_missing(unbracketed(cell)) or _is_tag(cell, cells)):
                yield line, cell


def _is_tag(cell: str, cells: Sequence[str]) -> bool:
    """`min` heads a row of limits, but further along a row of units it is minutes."""
    return cell in (next(filter(is_word, cells), ""), cells[-1]) and tag_of(cell) is not None
