"""From rows of text, a text file's or a sheet's, to a table."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from math import isfinite

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import InputError
from service.tables.cells import is_missing, is_number, printable
from service.tables.chips import Measure
from service.tables.layout import Layout
from service.tables.limits import check_shape
from service.tables.numbers import numbers
from service.tables.rows import Row, filled_width, is_footer, tag_of
from service.tables.table import Column, Table, counted, listed, unnamed
from service.tables.units import same_unit, split_unit, unbracketed

_BATCH_CELLS = 20_000


@dataclass(frozen=True)
class Grid:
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

    def read(self, rest: Iterable[Row]) -> Table:
        """The table in the first rows and the rest."""
        footer: list[Row] = []
        chips = self._chips(chain(self.head[self.layout.start :], rest), footer)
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
        columns = [Column(self._measure(n), column) for n, column in enumerate(cells)]
        headed = self.layout.header is not None
        return Table(self.origin, columns, lines, self.line_word, headed, self.decimal_marks)

    def _chips(self, rows: Iterable[Row], footer: list[Row]) -> Iterator[Row]:
        """Leaves out repeats of the heading, and puts the closing rows in `footer`."""
        heading = {tuple(row.cells) for row in self.head[: self.layout.start]}
        for row in rows:
            first = row.cells[0]
            if first[-1:].isdigit() and first[:1].isalnum() and " " not in first and not footer:
                yield row  # most rows start with a number or an id, and need no closer look
            elif tuple(row.cells) in heading:
                continue
            elif is_footer(row.cells):
                footer.append(row)
            else:
                yield from footer
                footer.clear()
                yield row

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
        column = self._measure(found).name if found < width else None
        raise InputError(
            f"{self.origin}, {self.line_word} {row.line}: {counted(found, 'value')} where the "
            f"table has {counted(width, 'column')}"
            + (f", so none for column {column!r}" if column else f", one in column {found}")
            + "; mend or remove that row"
        )

    def _measure(self, position: int) -> Measure:
        header, described = self.layout.header, self.layout.described
        heading = printable(" ".join(header.cells[position].split())) if header else ""
        name, unit = split_unit(heading.removeprefix("# ") or unnamed(position))
        stated = printable(unbracketed(_cell(described.get("unit"), position)))
        if stated == "nA" or not (is_missing(stated) or tag_of(stated) == "unit"):
            if unit and not same_unit(unit, stated):
                raise InputError(
                    f"{self.origin} gives column {name!r} two units, {unit} and {stated}; keep one"
                )
            unit = stated
        measure = Measure(name, unit)
        low, high = (self._limit(described.get(tag), position, measure) for tag in ("low", "high"))
        return replace(measure, low_limit=low, high_limit=high)

    def _limit(self, row: Row | None, position: int, measure: Measure) -> float | None:
        cell = _cell(row, position).removesuffix(measure.unit or "").strip()
        if row is None or tag_of(cell) or not (is_number(cell) or position in self.layout.numeric):
            return None
        column = Column(measure, pa.chunked_array([[cell]]))
        lines = range(row.line, row.line + 1)
        table = Table(self.origin, [column], lines, self.line_word, True, self.decimal_marks)
        limit = float(numbers(table, column)[0])
        return limit if isfinite(limit) else None


def _cell(row: Row | None, position: int) -> str:
    return row.cells[position] if row and position < len(row.cells) else ""
