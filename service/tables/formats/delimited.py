"""Delimited text. Arrow reads a regular table at speed; any other is read row by row."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import chardet

from service.errors import InputError
from service.tables import size_limits
from service.tables.cells import PADDING, decimal_mark, is_number
from service.tables.formats.aligned import Alignment
from service.tables.formats.arrow_csv import read_regular
from service.tables.layout.header import find_layout
from service.tables.layout.rows import Row, first_rows, is_footer
from service.tables.layout.text_table import TextTable
from service.tables.table import Table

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


def read_delimited(origin: str, content: bytes, encoding: str | None) -> Table:
    content = _as_utf8(origin, content, encoding)
    sample = [line for line in islice(_lines(origin, content), 1_000) if line.strip(PADDING)]
    sample = [line for line in sample if re.search(r"\d", line)] or sample
    last_lines = [line for line in sample[-60:] if not is_footer(re.split("[\t;|,]", line))]
    last_lines = (last_lines or sample)[-20:]
    delimiter = _find_delimiter(last_lines)
    empty_rows: list[int] = []
    if delimiter:
        rows = _delimited_rows(origin, _lines(origin, content), delimiter, empty_rows)
    else:
        rows = _aligned_rows(_lines(origin, content), Alignment(last_lines))
    head = first_rows(rows)
    layout = find_layout(head)
    if layout is None:
        raise InputError(
            f"{origin} has no chips: no row of scores is among its first 1,000. It should be a "
            "table with a row for each chip and a column for each test"
        )
    grid = TextTable(origin, "line", head, layout, _decimal_marks(head[layout.start :], delimiter))
    size_limits.check_shape(origin, _most_rows(content, grid.width), grid.width)
    regular = read_regular(content, grid, delimiter) if delimiter else None
    table = regular or grid.read(chain(head[layout.start :], rows))
    first = head[layout.start - 1].line if layout.start else 0
    last = table.lines[-1] if table else 0
    return replace(table, empty_rows=[line for line in empty_rows if first < line < last])


def delimited_rows(origin: str, content: bytes, encoding: str | None) -> Iterator[Row]:
    lines = list(_lines(origin, _as_utf8(origin, content, encoding)))
    return _delimited_rows(origin, lines, _find_delimiter(lines[-20:]) or ",", [])


def _as_utf8(origin: str, content: bytes, encoding: str | None) -> bytes:
    encoding = encoding or chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{origin} is not text, xlsx, Parquet or STDF; save it as CSV in UTF-8")
    try:
        return content.decode(encoding).encode()
    except LookupError as error:
        raise InputError(f"{encoding!r} is not an encoding; try utf-8, big5 or cp949") from error
    except UnicodeError as error:
        raise InputError(
            f"{origin} is not in {encoding}; name its encoding with --encoding"
        ) from error


def _lines(origin: str, content: bytes) -> Iterator[str]:
    with io.TextIOWrapper(io.BytesIO(content), "utf-8-sig") as text:
        while line := text.readline(size_limits.MAX_LINE_CHARACTERS + 1):
            if len(line) > size_limits.MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{origin} has a line longer than the limit of "
                    f"{size_limits.MAX_LINE_CHARACTERS:,} characters; each chip should have one"
                )
            yield line


def _most_rows(content: bytes, width: int) -> int:
    """The count of lines, unless the file is too small for that to reach a limit."""
    if len(content) <= min(size_limits.MAX_CHIPS * width, size_limits.MAX_CELLS):
        return 0
    return (content.count(b"\n") or content.count(b"\r")) - 1_000  # less any preamble


def _find_delimiter(lines: Sequence[str]) -> str | None:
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
    if not lines or any(map(is_number, lines[-1].split())):
        return None
    return next((delimiter for delimiter in _DELIMITERS if delimiter in lines[-1]), None)


def _has_spaced_numbers(cells: Sequence[str], spaced: Sequence[str]) -> bool:
    joined = any(" " in cell and all(map(is_number, cell.split())) for cell in cells)
    return joined and sum(map(is_number, spaced)) > 1


def _delimited_rows(
    origin: str, lines: Iterable[str], delimiter: str, empty_rows: list[int]
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    unclosed = "a quotation mark is not closed; close or remove it"
    try:
        for cells in reader:
            spans_lines = reader.line_num > line
            if spans_lines and any(_swallows_a_row(cell, delimiter, len(cells)) for cell in cells):
                raise InputError(f"{origin}, line {line}: {unclosed}")
            cells = [cell.strip(PADDING) for cell in cells]
            if any(cells) and not (len(cells) == 1 and _is_rule(cells[0])):
                yield Row(line, cells)
            elif len(cells) > 1:
                empty_rows.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{origin}, line {line}: {unclosed} ({error})") from error


def _swallows_a_row(cell: str, delimiter: str, length: int) -> bool:
    return "\n" in cell and cell.count(delimiter) >= max(1, length - 1)


def _aligned_rows(lines: Iterable[str], alignment: Alignment) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip(PADDING) and not _is_rule(line):
            cells = alignment.split(line.removeprefix("# ") if number == 1 else line)
            if any(cells):
                yield Row(number, cells)


def _is_rule(line: str) -> bool:
    """A line drawn across the page."""
    return not line.strip("-=_+|*" + PADDING) and re.search(r"\S{4}", line) is not None


def _decimal_marks(chips: Sequence[Row], delimiter: str | None) -> str:
    proven = {mark for row in chips[:100] for mark in map(decimal_mark, row.cells) if mark}
    if proven:
        return proven.pop() if len(proven) == 1 else ""
    return ".," if delimiter == ";" else "."
