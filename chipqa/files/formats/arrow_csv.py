"""Delimited lines to columns at speed: ragged lines are evened out, and Arrow parses them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from chipqa.core.arrays import Floats
from chipqa.files.cells import MISSING, PADDING
from chipqa.files.size_limits import MAX_LINE_CHARACTERS
from chipqa.files.table import Body

_NULLS = [spelling for word in MISSING for spelling in (word, word.upper(), word.title())]
_BLOCK_BYTES = 2**20  # small enough for the processor's cache
_BLOCK_BYTES_A_COLUMN = 2**13  # each column of a block has a fixed cost
_MANY_LINES = 30_000  # so many more blank ones than rows may be past the limit


class _IrregularError(Exception):
    """These lines have to be read one by one."""


@dataclass
class _Block:
    texts: pa.Table = None  # the columns that are not parsed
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
        spans = list(self._spans(start, stop))
        offsets = np.cumsum([0, *(count_lines(self.content, *span) for span in spans)])
        # Each block puts its scores here at once, so that the next one can reuse its memory.
        scores = np.empty((sum(self.numeric), offsets[-1]))
        try:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                blocks = list(pool.map(self._block, spans, np.split(scores, offsets[1:-1], axis=1)))
        except _IrregularError:
            return None
        except pa.ArrowInvalid:  # perhaps a word among numbers, which a column of text can hold
            as_text = replace(self, numeric=[False] * len(self.numeric))
            return as_text.read(start, stop, first_line) if any(self.numeric) else None

        row = 0
        unused: list[int] = []
        dropped, empty, lengths = [], [], {}
        for block, (line, end) in zip(blocks, pairwise(offsets.tolist()), strict=True):
            dropped += [line + n for n in block.dropped]
            empty += [first_line + line + n for n in block.empty]
            lengths.update({row + n: length for n, length in block.lengths.items()})
            unused += range(end - len(block.dropped), end)
            row += end - line - len(block.dropped)
        lines: range | NDArray[np.int64] = range(first_line, first_line + row)
        if dropped:
            lines = first_line + np.delete(np.arange(row + len(dropped)), dropped)
            scores = np.delete(scores, unused, axis=1)
        numbers = (pa.chunked_array([values]) for values in scores)
        texts = iter(pa.concat_tables(block.texts for block in blocks).columns)
        columns = [next(numbers if numeric else texts) for numeric in self.numeric]
        return Body(columns, lines, lengths), empty

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.length)
        while start < stop:
            end = self.content.find(b"\n", start + size, stop) + 1 or stop
            yield start, end
            start = end

    def _block(self, span: tuple[int, int], scores: Floats) -> _Block:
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
        # A count that overflows leaves a line of the wrong length, which Arrow refuses.
        counter = np.min_scalar_type(self.length)
        lengths = np.add.reduceat(separators.view(np.uint8), starts, dtype=counter) + np.int32(1)

        block = _Block()
        odd = np.flatnonzero((lengths != self.length) | self._may_be_no_row(data, starts))
        pieces: list[bytes | memoryview] = []
        done = 0
        for line, start, stop, length in np.c_[odd, starts[odd], stops[odd], lengths[odd]].tolist():
            pieces += [view[done:start], self._evened(bytes(view[start:stop]), line, length, block)]
            done = stop
            if 3 * len(block.dropped) > 2 * line + _MANY_LINES:
                raise _IrregularError
        table = self._parsed(b"".join([*pieces, view[done:]]) if pieces else view)
        if len(table) != len(starts) - len(block.dropped):
            raise _IrregularError
        if len(table) and any(self.numeric):
            (batch,) = (
                table.select(np.flatnonzero(self.numeric).tolist()).combine_chunks().to_batches()
            )
            scores[:, : len(table)] = (
                batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
            )
        block.texts = table.select([n for n, numeric in enumerate(self.numeric) if not numeric])
        if self.content.find(b" ", *span) >= 0 or not any(self.numeric):
            block.texts = pa.table(
                list(map(_trimmed, block.texts.columns)), block.texts.column_names
            )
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

    @cached_property
    def _schema(self) -> pa.Schema:
        types = [pa.float64() if numeric else pa.string() for numeric in self.numeric]
        types += [pa.null()] * (self.length - len(types))
        return pa.schema((str(n), kind) for n, kind in enumerate(types))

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

    def _parsed(self, lines: bytes | memoryview) -> pa.Table:
        schema = self._schema
        if not lines:
            return schema.empty_table()
        return pyarrow.csv.read_csv(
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


def count_lines(content: bytes, start: int, stop: int) -> int:
    """Several times as fast as `bytes.count`."""
    data = np.frombuffer(content, np.uint8)[start : stop - 1]
    blocks = (data[n : n + _BLOCK_BYTES] for n in range(0, len(data), _BLOCK_BYTES))
    return 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim(cells, PADDING)
    return pc.if_else(pc.equal(cells, ""), None, cells)
