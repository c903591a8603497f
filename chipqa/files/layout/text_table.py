"""From rows of text, a text file's or a sheet's, to a table."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.core.text import counted, listed
from chipqa.files.cells import decimal_mark
from chipqa.files.formats import Body, Row, Text
from chipqa.files.layout.footer import footer_of, without_footer
from chipqa.files.layout.header import Layout, find_layout, first_rows
from chipqa.files.layout.markers import filled_width, is_footer, tag_of
from chipqa.files.layout.preamble import datalog_of, stated
from chipqa.files.layout.specs import Heading, named_apart
from chipqa.files.names import role_of
from chipqa.files.size_limits import MAX_HEADING_LINES, check_shape
from chipqa.files.table import Column, Table

_BATCH_CELLS = 20_000
_EXTREME = re.compile(r"(?:lo|low|hi|high)\W*", re.IGNORECASE)


def text_table(text: Text) -> Table:
    rows = text.rows()
    layout = find_layout(text.origin, first_rows(rows))
    if layout is None:
        raise InputError(
            f"{text.origin} has no chips: no row of scores is among its first "
            f"{MAX_HEADING_LINES:,}. It should be a table with a row for each chip and a column "
            "for each test"
        )
    marks = _decimal_marks(layout.kinds.sample + _first_chips(layout), text.delimiter)
    reader = TableReader(text.origin, "line", layout, marks)
    check_shape(text.origin, text.line_count - MAX_HEADING_LINES, reader.width)
    table = reader.read_at_speed(text) if text.delimiter else None
    if table is None:
        table = reader.read(chain(layout.head[layout.start :], rows))
    first = layout.head[layout.start - 1].line if layout.start else 0
    last = table.lines[-1] if table else 0
    return replace(table, empty_rows=sorted(n for n in text.empty_rows if first < n < last))


class TableReader:
    """Reads the chips of a file whose layout is known."""

    def __init__(self, origin: str, line_word: str, layout: Layout, decimal_marks: str) -> None:
        self.layout = layout
        self._heading = Heading(origin, line_word, layout, decimal_marks)
        self._origin, self._line_word = origin, line_word
        if layout.header:
            self.width = filled_width(layout.header.cells)
        else:
            self.width = max(filled_width(row.cells[: layout.kinds.length]) for row in layout.head)
        check_shape(origin, 0, self.width)
        self._length = max(self.width, layout.kinds.length)  # more, where rows end in a separator

    def read(self, rows: Iterable[Row]) -> Table:
        """The table in the rows from the first chip on."""
        footer: list[Row] = []
        chips = without_footer(rows, self.layout, self.width, footer)
        lines, lengths = array("q"), {}
        chunks: list[list[pa.Array]] = [[] for _ in range(self.width)]
        while batch := list(islice(chips, max(100, _BATCH_CELLS // self.width))):
            for line, cells in batch:
                if len(cells) < self._length:
                    lengths[len(lines)] = len(cells)
                lines.append(line)
            check_shape(self._origin, len(lines), self.width)
            by_column = zip(*map(self._filled_out, batch), strict=False)
            for column, texts in zip(chunks, by_column, strict=False):
                column.append(pa.array([text or None for text in texts], pa.string()))
        columns = [pa.chunked_array(column, pa.string()) for column in chunks]
        body = Body(columns, np.asarray(lines), lengths)
        if (stray := self._stray_row(body)) is not None:
            word = next(filter(None, (column[stray].as_py() for column in columns)))
            raise InputError(
                f"{self._origin}, {self._line_word} {lines[stray]}: the row "
                f"{word!r} is no chip, but stands among them; remove it, or "
                "save each datalog in a file of its own"
            )
        return self._table(body, footer)

    def read_at_speed(self, text: Text) -> Table | None:
        """What `read` would give, or None if some row needs its closer look."""
        layout, marks = self.layout, self._heading.decimal_marks
        last, footer = footer_of(text.last_rows(), layout, self.width)
        mark = "," if marks == "," else "."
        # Ids and labels must keep their spelling, so only what is surely a test is parsed at once.
        numeric = [
            mark in marks
            and n in layout.kinds.numeric
            and (n in layout.kinds.fractional or bool(spec.unit))
            and not role_of(spec.name)
            for n, spec in enumerate(self._specs)
        ]
        body = text.body(layout.head[layout.start].line, last, numeric, self._length, mark)
        if body is None or self._stray_row(body) is not None:
            return None
        check_shape(self._origin, len(body.lines), self.width)
        return self._table(body, footer)

    @cached_property
    def _specs(self) -> list[TestSpec]:
        return list(map(self._heading.spec, range(self.width)))

    def _table(self, body: Body, footer: Sequence[Row]) -> Table:
        # Where rows end in a separator, one that lost a cell still has enough of them.
        last = np.asarray(body.columns[-1].is_null(nan_is_null=True)) if body.lengths else ()
        short = {n: min(had, self.width - 1) for n, had in body.lengths.items() if last[n]}
        specs, footer = self._with_limits_below(footer)
        notes = []
        if footer:
            notes.append(
                f"Skipped {counted(len(footer), self._line_word)} of summary below the chips of "
                f"{self._origin}: {listed(str(row.line) for row in footer)}."
            )
        if captioned := self.layout.described.get("caption"):
            notes.append(
                f"Skipped as test conditions in {self._origin}: "
                f"{listed(f'{self._line_word} {row.line}' for row in captioned)}."
            )
        return Table(
            self._origin,
            named_apart(list(map(Column, specs, body.columns))),
            body.lines,
            self._line_word,
            self.layout.header is not None,
            self._heading.decimal_marks,
            short_rows=short,
            lot=stated("lot", self.layout.preamble),
            wafer=stated("wafer", self.layout.preamble),
            notes=notes,
            datalog=datalog_of(self._origin, self.layout.preamble),
        )

    def _with_limits_below(self, footer: Sequence[Row]) -> tuple[list[TestSpec], list[Row]]:
        """The specs, with any limits that stand in the footer, and the rest of the footer."""
        described, rest = dict(self.layout.described), []
        for row in footer:
            tag = self.layout.kinds.describes(row.cells)
            # `Low` and `High` alone may be the lot's extremes, as `Min` and `Max` are.
            marked = not any(map(_EXTREME.fullmatch, row.cells))
            if tag in ("low", "high") and marked and not self.layout.described.get(tag):
                described[tag] = [*described.get(tag, ()), row]
            else:
                rest.append(row)
        if len(rest) == len(footer):
            return self._specs, rest
        heading = replace(self._heading, layout=replace(self.layout, described=described))
        return list(map(heading.spec, range(self.width))), rest

    def _filled_out(self, row: Row) -> list[str]:
        if any(row.cells[self.width :]):
            found = filled_width(row.cells)
            raise InputError(
                f"{self._origin}, {self._line_word} {row.line}: {counted(found, 'value')} where "
                f"the table has {counted(self.width, 'column')}, one in column {found}; mend or "
                "remove that row"
            )
        return row.cells + [""] * (self.width - len(row.cells))

    def _stray_row(self, body: Body) -> int | None:
        """The first row of a second preamble, of other limits or of a subtotal."""
        first = min(self.layout.kinds.first, self.width - 1)
        ids = body.columns[first]
        if (
            not (self.layout.kinds.numbered and ids.type == pa.string())
            or pc.all(pc.ascii_is_decimal(ids)).as_py()
        ):
            return None
        above = {next(filter(None, row.cells)) for row in self.layout.head[: self.layout.start]}
        worded = np.flatnonzero(pc.match_substring_regex(ids, r"^\D+$").fill_null(False))
        for n, word in zip(worded.tolist(), ids.take(worded).to_pylist(), strict=True):
            if word in above or n in body.lengths or tag_of(word) or is_footer([word]):
                return int(n)
        return None


def _first_chips(layout: Layout) -> list[list[str]]:
    return [row.cells for row in layout.head[layout.start :][:60]]


def _decimal_marks(chips: Sequence[Sequence[str]], delimiter: str | None) -> str:
    cells = {cell for cells in chips for cell in cells}
    proven = [
        mark for mark in ".," if any(decimal_mark(cell) == mark for cell in cells if mark in cell)
    ]
    if proven:
        return proven[0] if len(proven) == 1 else ""
    return ".," if delimiter == ";" else "."
