"""Delimited lines to columns at speed: ragged lines are evened out, and Arrow parses them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from chipqa.files import size_limits
from chipqa.files.cells import MISSING, PADDING
from chipqa.files.table import Body

Counts = NDArray[np.int32]

_NULLS = [spelling for word in MISSING for spelling in (word, word.upper(), word.title())]
_BLOCK_BYTES = 2**20  # small enough for the processor's cache
_BLOCK_BYTES_A_COLUMN = 2**14  # each column of a block has a fixed cost
_NO_ROW, _ONLY_SEPARATORS = 0, -1  # in place of a line's count of cells


class _IrregularError(Exception):
    """These lines have to be read one by one."""


@dataclass(frozen=True)
class ArrowReader:
    content: bytes
    delimiter: str
    decimal_mark: str
    numeric: Sequence[bool]  # for each column, whether to parse its cells
    length: int  # how many cells a line usually has, with any empty ones after the last column
    heading: Collection[bytes]  # lines to leave out

    def read(self, start: int, stop: int, first_line: int) -> tuple[Body, list[int]] | None:
        """The rows between these offsets, and the lines that hold only separators.

        None where a row is too long, or its quotation marks need a closer look.
        """
        try:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                tables, counts = zip(*pool.map(self._block, self._spans(start, stop)), strict=True)
        except _IrregularError:
            return None
        except pa.ArrowInvalid:  # perhaps a word among numbers, which a column of text can hold
            as_text = replace(self, numeric=[False] * len(self.numeric))
            return as_text.read(start, stop, first_line) if any(self.numeric) else None
        cells = np.concatenate(counts)
        rows = np.flatnonzero(cells > _NO_ROW)
        if len(cells) - 3 * len(rows) > size_limits.MAX_BLANK_LINES:
            return None
        short = np.flatnonzero(cells[rows] < self.length)
        lengths = dict(zip(short.tolist(), cells[rows[short]].tolist(), strict=True))
        empty = first_line + np.flatnonzero(cells == _ONLY_SEPARATORS)
        return Body(pa.concat_tables(tables).columns, first_line + rows, lengths), empty.tolist()

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.length)
        while start < stop:
            end = self.content.find(b"\n", start + size, stop) + 1 or stop
            yield start, end
            start = end

    def _block(self, span: tuple[int, int]) -> tuple[pa.Table, Counts]:
        """A block's rows, and each line's count of cells. Most blocks need no evening out."""
        block = pa.py_buffer(self.content)[slice(*span)]
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(data[:-1] == ord("\n")) + 1
        offsets = np.concatenate([[0], ends, [len(data)]], dtype=np.int32)  # of its lines
        if np.diff(offsets).max() > size_limits.MAX_LINE_CHARACTERS:
            raise _IrregularError
        separators = data == ord(self.delimiter)
        if self._has(b'"', span):
            quoted = np.logical_xor.accumulate(data == ord('"'))
            if quoted[offsets[1:] - 1].any() or self._has(b' "', span):
                raise _IrregularError
            separators &= ~quoted
        starts = data[offsets[:-1]].tobytes()
        repeats = [line for line in self.heading if line[0] in starts and self._has(line, span)]
        cells, table = np.full(len(ends) + 1, self.length, np.int32), None
        if np.count_nonzero(separators) == len(cells) * (len(self.numeric) - 1) and not repeats:
            with suppress(pa.ArrowInvalid):
                table = self._parsed(block)
        if table is None or len(table) != len(cells) or table[0].null_count:  # a line may be blank
            # A count that overflows leaves a line of the wrong length, which Arrow refuses.
            counter = np.min_scalar_type(self.length)
            cells = np.add.reduceat(separators.view(np.uint8), offsets[:-1], dtype=counter)
            block, cells = self._evened(block, offsets, cells + np.int32(1), repeats)
            table = self._parsed(block)
            if len(table) != np.count_nonzero(cells > _NO_ROW):
                raise _IrregularError
        if self._has(b" ", span) or not any(self.numeric):
            table = pa.table(list(map(_trimmed, table.columns)), table.column_names)
        return table, cells

    def _has(self, text: bytes, span: tuple[int, int]) -> bool:
        return self.content.find(text, *span) >= 0

    def _evened(
        self, block: pa.Buffer, offsets: Counts, cells: Counts, repeats: Sequence[bytes]
    ) -> tuple[pa.Buffer, Counts]:
        """A block's rows, each with a cell for each column; and every line's count of cells."""
        lines = pa.Array.from_buffers(pa.string(), len(cells), [None, pa.py_buffer(offsets), block])
        filled = pc.ascii_rtrim(lines, f"\r\n{self.delimiter}")
        data = np.frombuffer(block, np.uint8)
        has_feed = data[offsets[1:] - 1] == ord("\n")
        has_return = data[offsets[1:] - 2] == ord("\r")
        line_end = np.select([has_feed & has_return, has_feed], [2, 1])
        trailing = np.diff(offsets) - line_end - np.asarray(pc.binary_length(filled))
        lacking = len(self.numeric) - (cells - trailing)
        blank = rf'^[ \t"\x{ord(self.delimiter):02x}]*$'
        is_blank = np.asarray(pc.match_substring_regex(filled, blank))
        is_row = ~is_blank
        if repeats:
            is_row &= ~np.asarray(pc.is_in(pc.ascii_rtrim(lines, "\r\n"), pa.array(repeats)))
        # A lone cell may be a line drawn across the page.
        if (is_row & ((lacking < 0) | ((cells == 1) & (self.length > 1)))).any():
            raise _IrregularError
        padding = pc.binary_repeat(self.delimiter, pa.array(lacking, pa.int64(), mask=~is_row))
        rows = pc.binary_join_element_wise(filled, padding, "\n", "")  # null where it is no row
        size = np.frombuffer(rows.buffers()[1], np.int32)[len(rows)]
        others = np.where(is_blank & (cells > 1), _ONLY_SEPARATORS, _NO_ROW)
        return rows.buffers()[2][:size], np.where(is_row, cells, others)

    def _parsed(self, lines: pa.Buffer) -> pa.Table:
        types = (pa.float64() if numeric else pa.string() for numeric in self.numeric)
        schema = pa.schema((str(n), kind) for n, kind in enumerate(types))
        if not lines:
            return schema.empty_table()
        return pyarrow.csv.read_csv(
            lines,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(lines) + 1, column_names=schema.names
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=schema,
                null_values=_NULLS,
                strings_can_be_null=True,
                decimal_point=self.decimal_mark,
                check_utf8=False,
            ),
        )


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type != pa.string():
        return cells
    cells = pc.utf8_trim(cells, PADDING)
    return pc.if_else(pc.equal(cells, ""), None, cells)
