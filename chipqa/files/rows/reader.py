"""From rows of text, a text file's or a sheet's, to a table, by their layout."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chipqa.core.errors import InputError
from chipqa.core.text import counted, listed
from chipqa.files.cells import decimal_mark, fold, is_verdict, is_word
from chipqa.files.formats import Sheet, Text
from chipqa.files.layout import FileLayout, Found, Heading, Layout, RowsLayout
from chipqa.files.names import role_of
from chipqa.files.rows.heading import ColumnSpecs, named_apart
from chipqa.files.rows.known import heading_of, known_rows
from chipqa.files.rows.other_texts import refuse_other_texts
from chipqa.files.rows.preamble import datalog_of, stated
from chipqa.files.rows.proposal import PlacedRows, first_rows, is_called, position_of, propose_rows
from chipqa.files.rows.row_kinds import Line, filled_width, is_summary, marker_of
from chipqa.files.size_limits import check_shape
from chipqa.files.table import Body, Column, Row, Table, layout_error

_BATCH_CELLS = 20_000
_REMEMBERED = 99  # rows of a footer, among which a repeated first cell shows a chip


def reader_of(page: Text | Sheet, layout: Layout) -> "TableReader | None":
    """A page's reader, or None where it has no chips."""
    head = first_rows(page.rows())
    if words := set(map(fold, [*layout.words.missing, *layout.words.over_range])):
        head = [
            Row(n, ["NA" if fold(c) in words and is_word(c) else c for c in r]) for n, r in head
        ]
    known, stated, line = known_rows(head, layout)
    start = line or _start_without_skipped(head, stated, page.line_word)
    # `Fail` names a legend's row, and not every chip that failed.
    below = [
        name
        for name in layout.rows.skip or ()
        if (
            name >= (known.first_chip if known else start)
            if isinstance(name, int)
            else not is_verdict(name)
        )
    ]
    head = [row for row in head if row.line < start or not any(is_called(row, n) for n in below)]
    above = [name for name in stated.skip or () if position_of(head, name) is not None]
    stated = stated.model_copy(update={"skip": above}) if stated.skip else stated
    proposal = propose_rows(head, stated, page.line_word, known) if head else None
    if isinstance(page, Text) and not (known or stated.first_chip):
        refuse_other_texts(page.origin, head, proposal)
    return TableReader(page, proposal, layout.file.decimal, known, below) if proposal else None


def _start_without_skipped(head: Sequence[Row], stated: RowsLayout, word: str) -> float:
    """The first chip's line, were each row to skip not there."""
    skipped = [position_of(head, name) for name in stated.skip or ()]
    others = [row for n, row in enumerate(head) if skipped and n not in skipped]
    found = others and propose_rows(others, stated.model_copy(update={"skip": None}), word)
    return (found and found.rows.first_chip) or inf


class TableReader:
    def __init__(
        self,
        page: Text | Sheet,
        proposal: PlacedRows,
        decimal: str | None,
        known: Heading | None,
        skipped: Sequence[int | str],
    ) -> None:
        """The heading may be a `known` one. The `skipped` rows are among the chips or below."""
        self.page, self.proposal, self._sample = page, proposal, proposal.sample
        self.is_known, self._skipped = known is not None, skipped
        self.first_line = proposal.rows.first_chip or 0
        self._above = [line for line in proposal.head if line.number < self.first_line]
        first_chips = [row.cells for row in proposal.head[len(self._above) :][:60]]
        marks = _decimal_marks(self._sample.rows + first_chips)
        self.doubt = proposal.doubt
        if decimal and marks and decimal not in marks:
            self.doubt = f"the layout does not fit: the decimal mark is {marks!r}, not {decimal!r}"
        file = {"decimal": decimal or (marks if len(marks) == 1 else None)}
        if isinstance(page, Text):
            file |= {"encoding": page.encoding, "delimiter": page.delimiter or " "}
        self.file = FileLayout.model_validate(file)
        has_commas = self.file.delimiter == ";" or (known and known.file.decimal == ",")
        unproven = ".," if has_commas else "."
        self.blank = Table(
            page.origin,
            [],
            range(0),
            page.line_word,
            headed=bool(proposal.rows.names or proposal.rows.id_names),
            decimal_marks=decimal or ("" if len(marks) > 1 else marks or unproven),
            is_text=True,
            thousands_mark={".": ",", ",": "."}.get(decimal or ""),
        )
        self.heading = ColumnSpecs(self.blank, proposal)
        self.width = len(self.heading.names) or max(
            filled_width(row.cells[: self._sample.length]) for row in proposal.head
        )
        check_shape(page.origin, 0, self.width)
        self._length = max(self.width, self._sample.length)  # more, where rows end in a separator

    def read(self) -> Table:
        page = self.page
        if self.doubt:
            raise layout_error(f"{page.origin}: {self.doubt}")
        if isinstance(page, Sheet):
            return self.read_rows(page.rows())
        table = self._read_at_speed(page) or self.read_rows(page.rows())
        first = self._above[-1].number if self._above else 0
        last = table.lines[-1] if table else 0
        return replace(
            table,
            empty_rows=sorted(n for n in page.empty_rows if first < n < last),
            datalog=replace(table.datalog, cut_within=page.cut_within),
        )

    def read_rows(self, rows: Iterable[Row]) -> Table:
        rows = (row for row in rows if row.line >= self.first_line)
        if isinstance(self.page, Sheet):  # where a remark beside the table is no cell that slipped
            rows = (Row(n, _emptied(r, self.width)) for n, r in rows if any(r[: self.width]))
        footer: list[Row] = []
        skipped: list[int] = []
        chips = self._without_footer(self._unskipped(rows, skipped), footer)
        lines, lengths = array("q"), {}
        chunks: list[list[pa.Array]] = [[] for _ in range(self.width)]
        while batch := list(islice(chips, max(100, _BATCH_CELLS // self.width))):
            for line, cells in batch:
                if len(cells) < self._length:
                    lengths[len(lines)] = len(cells)
                lines.append(line)
            check_shape(self.page.origin, len(lines), self.width)
            by_column = zip(*map(self._filled_out, batch), strict=False)
            for column, texts in zip(chunks, by_column, strict=False):
                column.append(pa.array([text or None for text in texts], pa.string()))
        columns = [pa.chunked_array(column, pa.string()) for column in chunks]
        body = Body(columns, np.asarray(lines), lengths)
        if (stray := self._stray_row(body)) is not None:
            word = next(filter(None, (column[stray].as_py() for column in columns)))
            raise self._error(
                lines[stray],
                f"the row {word!r} is no chip, but stands among them; remove it, name it in a "
                "layout's `skip`, or save each datalog in a file of its own",
            )
        table = self._table(body, footer)
        if skipped:
            count = counted(len(skipped), self.page.line_word)
            numbers = listed(map(str, skipped))
            table.notes.append(f"Skipped {count} of {table.origin}, as the layout says: {numbers}.")
        return table

    def _unskipped(self, rows: Iterable[Row], skipped: list[int]) -> Iterator[Row]:
        """A number is not believed of a chip: the next file may have one more."""
        for row in rows:
            if not any(is_called(row, name) for name in self._skipped):
                yield row
                continue
            line = Line(*row, self._sample)
            is_chip = line.is_judged or (line.kind == "chip" and not self._sample.verdicts)
            if row.line in self._skipped and is_chip:
                raise self._error(
                    row.line,
                    "the layout does not fit: its `skip` has this number, but the row is like a "
                    "chip's. To skip such a row, name a cell that only it has",
                )
            skipped.append(row.line)

    def _read_at_speed(self, text: Text) -> Table | None:
        """What `read_rows` would give, or None if some row needs its closer look."""
        if not text.delimiter or any(isinstance(name, int) for name in self._skipped):
            return None
        sample, marks = self._sample, self.blank.decimal_marks
        last, footer = self._footer_of(text.last_rows())
        mark = "," if marks == "," else "."
        # Ids and labels must keep their spelling, so only what is surely a test is parsed at once.
        numeric = [
            mark in marks
            and n in sample.numeric
            and (n in sample.fractional or bool(spec.unit))
            and not role_of(spec.name)
            for n, spec in enumerate(map(self.heading.without_limits, range(self.width)))
        ]
        check_shape(text.origin, last - self.first_line + 1, self.width)
        body = text.body(self.first_line, last, numeric, self._length, mark)
        if body is None or self._stray_row(body) is not None:
            return None
        words = pa.array([fold(str(name)) for name in self._skipped], pa.string())
        texts = (cells for cells in body.columns if len(words) and cells.type == pa.string())
        if any(pc.any(pc.is_in(pc.utf8_lower(cells), words)).as_py() for cells in texts):
            return None
        return self._table(body, footer)

    def _table(self, body: Body, footer: Sequence[Row]) -> Table:
        # Where rows end in a separator, one that lost a cell still has enough of them.
        last = np.asarray(body.columns[-1].is_null(nan_is_null=True)) if body.lengths else ()
        short = {n: min(had, self.width - 1) for n, had in body.lengths.items() if last[n]}
        origin, word, notes = self.page.origin, self.page.line_word, []
        if footer := self.heading.take_limits_from(footer):
            notes.append(
                f"Skipped {counted(len(footer), word)} of summary below the chips of {origin}: "
                f"{listed(str(row.line) for row in footer)}."
            )
        skipped = self.proposal.placed("skip")
        if lines := listed(f"{word} {line.number}" for line in skipped if line.marker is None):
            notes.append(f"Skipped as test conditions in {origin}: {lines}.")
        specs, preamble = map(self.heading.spec, range(self.width)), self._preamble()
        columns = named_apart(list(map(Column, specs, body.columns)))
        heading = heading_of(self.proposal, self.file)
        return replace(
            self.blank,
            columns=columns,
            lines=body.lines,
            short_rows=short,
            lot=stated("lot", preamble),
            wafer=stated("wafer", preamble),
            notes=notes,
            datalog=datalog_of(origin, preamble),
            found=Found(headings=[heading] if heading else []),
        )

    def _preamble(self) -> list[Row]:
        """The rows above the heading, and what stands to the left of its markers."""
        rows = self.proposal.rows
        placed = rows.model_dump(exclude={"skip", "first_chip"}).values()
        heading = {line for lines in placed for line in lines}
        return [
            Row(line.number, line.cells[: line.marker or (0 if line.number in heading else None)])
            for line in self._above
        ]

    def _filled_out(self, row: Row) -> list[str]:
        if any(row.cells[self.width :]):
            found = filled_width(row.cells)
            raise self._error(
                row.line,
                f"{counted(found, 'value')} where the table has {counted(self.width, 'column')}, "
                f"one in column {found}; mend or remove that row",
            )
        return row.cells + [""] * (self.width - len(row.cells))

    def _stray_row(self, body: Body) -> int | None:
        """The first row of a second preamble, of other limits or of a subtotal."""
        ids = body.columns[min(self._sample.first, self.width - 1)]
        has_ids = self._sample.has_ids and ids.type == pa.string()
        if not has_ids or pc.all(pc.ascii_is_decimal(ids)).as_py():
            return None
        above = {next(filter(None, row.cells)) for row in self._above}
        worded = np.flatnonzero(pc.match_substring_regex(ids, r"^\D+$").fill_null(False))
        for n, word in zip(worded.tolist(), ids.take(worded).to_pylist(), strict=True):
            if word in above or n in body.lengths or marker_of(word) or is_summary([word]):
                return int(n)
        return None

    def _without_footer(self, rows: Iterable[Row], footer: list[Row]) -> Iterator[Row]:
        """The chips, less repeats of the heading. The closing rows are put in `footer`."""
        heading = {tuple(row.cells) for row in self._above}
        of_chips: set[str] = set()  # an operator called Max is no summary
        for row in rows:
            if tuple(row.cells) in heading:
                continue
            if row.cells[0] not in of_chips and self._closes(row.cells, footer):
                footer.append(row)
                continue
            if footer:
                of_chips.update(earlier.cells[0] for earlier in footer)
                yield from footer
                footer.clear()
            yield row

    def _footer_of(self, upwards: Iterator[Row]) -> tuple[int, list[Row]]:
        """The last chip's line, or 0, and the footer, given a file's rows from the last one up."""
        tail: list[Row] = []
        chips = 0
        for row in upwards:
            if row.line < self.first_line or chips == 3:
                break
            tail.append(row)
            chips += Line(*row, self._sample).fits and not is_summary(row.cells)
        footer: list[Row] = []
        lines = [row.line for row in self._without_footer(reversed(tail), footer)]
        return max(lines, default=0), footer

    def _closes(self, cells: list[str], footer: Sequence[Row]) -> bool:
        cells = cells if footer else self.proposal.categories.masked(cells)
        first = cells[0]
        if first[:1].isdigit():
            # Only under a narrower header of the footer's own, as in a table of bins and counts.
            return bool(footer) and any(
                1 < filled_width(above) == filled_width(cells) < self.width
                and all(map(is_word, filter(None, above)))
                for _, above in footer[-_REMEMBERED:]
            )
        line = Line(0, cells, self._sample)
        is_captioned = (
            self._sample.has_ids and not line.has_id and is_word(next(filter(None, cells)))
        )
        if is_captioned and line.kind != "chip" and (footer or line.kind != "nameless"):
            return True
        if first and any(first == other.cells[0] for other in footer[:_REMEMBERED]):
            return False
        narrow = bool(footer) and filled_width(cells) < self.width
        return is_summary(cells) or (narrow and not any(map(str.isdigit, first)))

    def _error(self, line: int, message: str) -> InputError:
        return layout_error(f"{self.page.origin}, {self.page.line_word} {line}: {message}")


def _emptied(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (len(cells) - width)


def _decimal_marks(chips: Sequence[Sequence[str]]) -> str:
    """The decimal marks that some cell proves."""
    cells = {cell for cells in chips for cell in cells}
    return "".join(m for m in ".," if any(decimal_mark(cell) == m for cell in cells if m in cell))
