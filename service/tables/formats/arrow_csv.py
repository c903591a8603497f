"""Delimited lines to columns at speed: ragged lines are evened out, and Arrow parses them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from service.tables.cells import MISSING, PADDING
from service.tables.formats.rows import Body
from service.tables.size_limits import MAX_LINE_CHARACTERS

_NULLS = [spelling for word in MISSING for spelling in (word, word.upper(), word.title())]
_BLOCK_BYTES = 2**20  # small enough for the processor's cache
_BLOCK_BYTES_A_COLUMN = 2**13  # each column of a block has a fixed cost


class _IrregularError(Exception):
    """These lines have to be read one by one."""


@dataclass
class _Block:
    line_count: int
    table: pa.Table = None
    dropped: list[int] = field(default_factory=list)  # lines, from the block's first
    empty: list[int] = field(default_factory=list)  # those of them that held only separators
    lengths: dict[int, int] = field(default_factory=dict)  # by row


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
                blocks = list(pool.map(self._block, self._spans(start, stop)))
        except _IrregularError:
            return None
        except pa.ArrowInvalid:  # perhaps a word among numbers, which a column of text can hold
            as_text = replace(self, numeric=[False] * len(self.numeric))
            return as_text.read(start, stop, first_line) if any(self.numeric) else None

        line, row = first_line, 0
        dropped, empty, lengths = [], [], {}
        for block in blocks:
            dropped += [line - first_line + n for n in block.dropped]
            empty += [line + n for n in block.empty]
            lengths.update({row + n: length for n, length in block.lengths.items()})
            line, row = line + block.line_count, row + len(block.table)
        lines = (
            np.delete(np.arange(first_line, line), dropped) if dropped else range(first_line, line)
        )
        table = pa.concat_tables(block.table for block in blocks)
        return Body(table.columns[: len(self.numeric)], lines, lengths), empty

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.length)
        while start < stop:
            end = self.content.find(b"\n", start + size, stop) + 1 or stop
            yield start, end
            start = end

    def _block(self, span: tuple[int, int]) -> _Block:
        view = memoryview(self.content)[slice(*span)]
        data = np.frombuffer(view, np.uint8)
        starts = np.append(0, np.flatnonzero(data[:-1] == ord("\n")) + 1)
        stops = np.append(starts[1:], len(data))
        if (stops - starts).max() > MAX_LINE_CHARACTERS:
            raise _IrregularError
        separators = data == ord(self.delimiter)
        if self.content.find(b'"', *span) >= 0:
            quoted = np.logical_xor.accumulate(data == ord('"'))
            if quoted[stops - 1].any() or self.content.find(b' "', *span) >= 0:
                raise _IrregularError
            separators &= ~quoted
        lengths = np.add.reduceat(separators.view(np.uint8), starts, dtype=np.uint16) + 1

        block = _Block(len(starts))
        odd = np.flatnonzero((lengths != self.length) | self._may_be_no_row(data, starts))
        pieces: list[bytes | memoryview] = []
        done = 0
        for line, start, stop, length in np.c_[odd, starts[odd], stops[odd], lengths[odd]].tolist():
            pieces += [view[done:start], self._evened(bytes(view[start:stop]), line, length, block)]
            done = stop
        block.table = self._parsed(
            b"".join([*pieces, view[done:]]) if pieces else view,
            padded=self.content.find(b" ", *span) >= 0 or not any(self.numeric),
        )
        if len(block.table) != block.line_count - len(block.dropped):
            raise _IrregularError
        return block

    def _may_be_no_row(
        self, data: NDArray[np.uint8], starts: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        """The lines that start as a blank line does, or as one of the heading does."""
        first, second = data[starts], data[np.minimum(starts + 1, len(data) - 1)]
        suspect = np.zeros((256, 256), np.bool_)
        blank = list(self._blank)
        suspect[np.ix_(blank, blank)] = suspect[ord("\n")] = True
        for line in self.heading:
            suspect[tuple(line[:2])] = True
        found: NDArray[np.bool_] = suspect.ravel().take(first.astype(np.uint16) << 8 | second)
        return found

    @property
    def _blank(self) -> bytes:
        return b' \t\r\n"' + self.delimiter.encode()

    def _evened(self, text: bytes, line: int, length: int, block: _Block) -> bytes:
        """A line with the usual number of cells, or nothing if it is no row."""
        text, delimiter = text.rstrip(b"\r\n"), self.delimiter.encode()
        blank = not text.strip(self._blank)
        if blank or text in self.heading:
            block.dropped.append(line)
            block.empty += [line] * (blank and length > 1)
            return b""
        if length > self.length:
            if not text.endswith(delimiter * (length - len(self.numeric))):
                raise _IrregularError
            return text[: self.length - length] + b"\n"
        if length < self.length:
            if length == 1:  # perhaps a line drawn across the page
                raise _IrregularError
            block.lengths[line - len(block.dropped)] = length
        return text + delimiter * (self.length - length) + b"\n"

    def _parsed(self, lines: bytes | memoryview, padded: bool) -> pa.Table:
        types = [pa.float64() if numeric else pa.string() for numeric in self.numeric]
        types += [pa.null()] * (self.length - len(types))
        schema = pa.schema((str(n), kind) for n, kind in enumerate(types))
        if not lines:
            return schema.empty_table()
        table = pyarrow.csv.read_csv(
            pa.py_buffer(lines),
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
        if not padded:
            return table
        columns = [_trimmed(c) if c.type == pa.string() else c for c in table.columns]
        return pa.table(columns, schema=schema)


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim(cells, PADDING)
    return pc.if_else(pc.equal(cells, ""), None, cells)
