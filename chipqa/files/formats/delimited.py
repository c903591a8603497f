"""Text whose cells are set apart by a delimiter, or by spaces."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Literal

import chardet
import numpy as np

from chipqa.core.errors import InputError, parameter
from chipqa.files import size_limits
from chipqa.files.cells import PADDING, is_number, is_verdict, is_word
from chipqa.files.formats.arrow_csv import ArrowReader
from chipqa.files.table import Body, Row

_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "gb18030",
    "cp932",
]
_DELIMITERS = "\t;|,"  # the comma comes last, since it also marks decimals
_SETTING = re.compile(r"\W*[^\W\d][^\t;|,]*(?::\s|:$|=)")  # as in `Bin 2: 53`
# A quoted text, or a word with the unit that follows it.
_CELL = re.compile(r'"[^"]*"|\S+(?: [\[(][^\s\])]+[\])](?!\S))?')
_LINE_END = re.compile(rb"\r\n?|\n")
_SAMPLE_LINES, _COUNTED_BYTES = 20, 2**20
_BLANK, _BLANK_TAIL = b" \t\r\n,;|", 2**12
_LONGEST_FOOTER = 30_000  # lines: one for each test's statistics, and more


class Text:
    line_word = "line"

    def __init__(
        self, origin: str, content: bytes, encoding: str | None, delimiter: str | None = None
    ) -> None:
        """A space as the `delimiter` stands for any run of them."""
        self.origin = self.name = origin
        self.encoding, content = _as_utf8(origin, content, encoding)
        content = content if b"\n" in content else content.replace(b"\r", b"\n")
        if not content[-_BLANK_TAIL:].strip(_BLANK):  # a spreadsheet may save all its empty rows
            content = content[: content.find(b"\n", len(content.rstrip(_BLANK))) + 1 or None]
        self._content = content
        filled = (line for line in self._lines() if line.strip(PADDING))
        lines = list(islice(filled, size_limits.MAX_HEADING_LINES))
        first = lines[0] if lines else ""
        lines = [line for line in lines if re.search(r"\d", line)] or lines
        lines = [line for line in lines if not _SETTING.match(line)] or lines
        self._sample = lines[-_SAMPLE_LINES:]
        delimiter = delimiter or _find_delimiter(self._sample, first)
        self.delimiter = None if delimiter == " " else delimiter  # None stands for spaces
        self.empty_rows: set[int] = set()  # the lines read so far that hold only separators

    def rows(self) -> Iterator[Row]:
        lines = self._lines()
        if self.delimiter:
            rows = self._delimited_rows(lines, self.delimiter)
        else:
            rows = _aligned_rows(lines, _Alignment(self._sample))
        filled = 0
        for row in rows:
            if row.cells:
                filled += 1
                yield row
            elif row.line - 3 * filled > size_limits.MAX_BLANK_LINES:
                raise InputError(
                    f"{self.origin} has more than the limit of {size_limits.MAX_BLANK_LINES:,} "
                    "blank lines; remove them"
                )

    def last_rows(self) -> Iterator[Row]:
        """The lines of delimited text from the last one up, each taken for a row."""
        for line, start, stop in islice(self._lines_upwards(), _LONGEST_FOOTER):
            text = self._content[start : min(stop, start + csv.field_size_limit())]
            text = text.replace(b"\r", b"")
            lines, delimiter = [text.decode(errors="replace")], self.delimiter or ","
            cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            if cells := _stripped(cells):
                yield Row(line, cells)

    def body(
        self, first: int, last: int, numeric: Sequence[bool], length: int, decimal_mark: str
    ) -> Body | None:
        """Reads these lines quickly, less repeats of the heading. None if that is unsafe.

        `numeric` says which columns to parse, and `length` is how many cells a line usually has.
        """
        if last < first or first > size_limits.MAX_BLANK_LINES:
            return None
        ends = [end.end() for end in islice(_LINE_END.finditer(self._content), first - 1)]
        start = ends[-1] if ends else 0
        stop = next((stop for line, _, stop in self._lines_upwards() if line == last), 0)
        above = self._content[:start]
        if not self.delimiter or stop <= start or above.count(b"\n") != first - 1:
            return None
        heading = set(filter(None, above.splitlines()))
        reader = ArrowReader(self._content, self.delimiter, decimal_mark, numeric, length, heading)
        found = reader.read(start, stop, first)
        if found:
            self.empty_rows.update(found[1])
        return found[0] if found else None

    @property
    def cut_within(self) -> Literal["cell", "word"] | None:
        """Where a last line with no line break may be cut, as a `Datalog` has it."""
        if self._content.endswith((b"\n", b"\r")):
            return None
        last = re.split(r"[\s,;|]", self._content[-_BLANK_TAIL:].decode(errors="replace"))[-1]
        return "word" if is_word(last) and not is_verdict(last) else "cell"

    @cached_property
    def height(self) -> int:
        """Several times as fast as `bytes.count`."""
        data = np.frombuffer(self._content, np.uint8)[:-1]
        blocks = np.split(data, range(_COUNTED_BYTES, len(data), _COUNTED_BYTES))
        return 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(io.BytesIO(self._content), "utf-8") as text:
            while line := text.readline(size_limits.MAX_LINE_CHARACTERS + 1):
                if len(line) > size_limits.MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{self.origin} has a line longer than the limit of "
                        f"{size_limits.MAX_LINE_CHARACTERS:,} characters; each chip should have one"
                    )
                yield line

    def _lines_upwards(self) -> Iterator[tuple[int, int, int]]:
        """Each line's number, and the offsets of its start and of the next one's."""
        stop = len(self._content)
        for line in range(self.height, 0, -1):
            start = self._content.rfind(b"\n", 0, stop - 1) + 1
            yield line, start, stop
            stop = start

    def _delimited_rows(self, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        line = 1
        unclosed = "a quotation mark is not closed; close or remove it"
        try:
            for cells in reader:
                spans_lines = reader.line_num > line
                if spans_lines and any(_swallows_a_row(c, delimiter, len(cells)) for c in cells):
                    raise InputError(f"{self.origin}, line {line}: {unclosed}")
                stripped = cells and _stripped(cells)
                if len(cells) > 1 and not stripped:
                    self.empty_rows.add(line)
                yield Row(line, stripped)
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.origin}, line {line}: {unclosed} ({error})") from error


def _as_utf8(origin: str, content: bytes, encoding: str | None) -> tuple[str, bytes]:
    encoding = encoding or chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{origin} is not text, xlsx, Parquet or STDF; save it as CSV in UTF-8")
    try:
        if codecs.lookup(encoding).name == "utf-8" and content.isascii():
            return encoding, content  # a large file would be copied twice for nothing
        return encoding, content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise InputError(
            f"{origin} is not in {encoding}; name its encoding with {parameter('encoding')}, as in "
            f"{parameter('encoding', 'big5')}"
        ) from error


def _find_delimiter(lines: Sequence[str], first_line: str) -> str | None:
    """The first that sets numbers apart in these lines. None stands for spaces."""
    for delimiter in _DELIMITERS:
        rows = [[cell.strip(PADDING + '"') for cell in line.split(delimiter)] for line in lines]
        splits = [len(cells) > 1 and any(map(is_number, cells)) for cells in rows]
        if splits and (splits[-1] or 2 * sum(splits) > len(splits)):
            spaced = [line.split() for line in lines]
            # In `1,19 331,5` the commas are decimal, and in `1 2<tab>3` the tab is just a gap.
            if delimiter in ",\t" and all(map(_has_spaced_numbers, rows[-3:], spaced[-3:])):
                return None
            return delimiter
    # A list of ids and verdicts has no numbers, but for those in a date or a remark.
    last = lines[-1] if lines else ""
    numbers = "".join(filter(is_number, last.split()))
    for delimiter in _DELIMITERS:
        as_header = last.count(delimiter) == first_line.count(delimiter)
        if delimiter in last and (not numbers or (as_header and delimiter not in numbers)):
            return delimiter
    return None


def _has_spaced_numbers(cells: Sequence[str], spaced: Sequence[str]) -> bool:
    joined = any(" " in cell and all(map(is_number, cell.split())) for cell in cells)
    return joined and sum(map(is_number, spaced)) > 1


def _stripped(cells: Sequence[str]) -> list[str]:
    """A row's cells, stripped. No cells for a row that is blank."""
    cells = [cell.strip(PADDING) for cell in cells]
    return cells if any(cells) and not (len(cells) == 1 and _is_rule(cells[0])) else []


def _swallows_a_row(cell: str, delimiter: str, length: int) -> bool:
    return "\n" in cell and cell.count(delimiter) >= max(1, length - 1)


def _aligned_rows(lines: Iterable[str], alignment: "_Alignment") -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        cells = []
        if line.strip(PADDING) and not _is_rule(line):
            cells = alignment.split(line.removeprefix("# ") if number == 1 else line)
        yield Row(number, cells if any(cells) else [])


def _is_rule(line: str) -> bool:
    """A line drawn across the page."""
    return not line.strip("-=_+|*" + PADDING) and re.search(r"\S{4}", line) is not None


class _Alignment:
    """Where the columns stand, so that a blank among aligned values shifts nothing."""

    def __init__(self, lines: Sequence[str]) -> None:
        rows = [[cell.span() for cell in _CELL.finditer(line.expandtabs())] for line in lines]
        common = [count for count, times in Counter(map(len, rows)).most_common(2) if times > 1]
        self._count = max(common, default=len(rows[-1]) if rows else 0)
        columns = zip(*(row for row in rows if len(row) == self._count), strict=True)
        spans = [(min(s for s, _ in cells), max(e for _, e in cells)) for cells in columns]
        apart = all(left[1] < right[0] for left, right in pairwise(spans))
        self._spans = spans if apart else []

    def split(self, line: str) -> list[str]:
        if '"' not in line and "[" not in line and "(" not in line:
            cells = line.split()
            if len(cells) == self._count:
                return cells
        line = line.rstrip("\r\n").expandtabs()
        found = list(_CELL.finditer(line))
        cells = [cell[0].strip('"') for cell in found]
        phrases = re.split(r"\s{2,}", line.strip())
        if len(cells) > len(phrases) == self._count:
            return phrases
        if len(cells) == self._count or not self._spans:
            return cells
        # A line that ends before a column has no blank there: it is cut short.
        placed = ["" for start, _ in self._spans if start < len(line)]
        for cell, text in zip(found, cells, strict=True):
            column = self._nearest(*cell.span())
            placed += [""] * (column + 1 - len(placed))
            if placed[column] and text[-1:].isdigit() and placed[column][-1].isdigit():
                return cells
            placed[column] = f"{placed[column]} {text}".strip()
        return placed

    def _nearest(self, start: int, end: int) -> int:
        overlaps = [min(end, right) - max(start, left) for left, right in self._spans]
        return overlaps.index(max(overlaps))
