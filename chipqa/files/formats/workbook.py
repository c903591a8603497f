"""Excel workbooks."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, ClassVar

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files import size_limits
from chipqa.files.cells import PADDING
from chipqa.files.formats.archives import ZIP_ERRORS
from chipqa.files.table import Row

_BLOCK_BYTES = 2**22
_ROW, _CELL, _STRING = (re.compile(rb"<(?:\w+:)?%s[\s>/]" % tag) for tag in (b"row", b"c", b"si"))
# These two pass over the rows and cells that are only formatted.
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,10})[^<>]{0,99}(?<!/)>""")
_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,7})[^<>]{0,99}(?<!/)>""")
_UNPLACED_CELL = re.compile(rb"<(?:\w+:)?c(?:>|\s(?!r=))")
_SHARED_STRING = re.compile(rb"""["']s["'][^<>]{0,99}>\s*<(?:\w+:)?v>\s*(\d{1,10})""")


@dataclass(frozen=True, eq=False)
class Sheet:
    line_word: ClassVar[str] = "row"

    origin: str
    name: str
    height: int
    _cells: CalamineSheet

    def rows(self) -> Iterator[Row]:
        if self._cells.start is None:
            return
        rows: Iterator[Sequence[object]] = self._cells.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows, 1):
            cells = list(map(_text, values))
            if any(cells):
                yield Row(number, cells)


def visible_sheets(origin: str, content: bytes) -> list[Sheet]:
    try:
        _check_size(origin, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    except (CalamineError, *ZIP_ERRORS) as error:
        raise InputError(
            f"{origin} is not a whole xlsx workbook ({printable(str(error))}); save it again, or "
            "unpack it if it is a zip inside a zip"
        ) from error
    return [Sheet(f"{origin}, sheet {s.name!r}", s.name, s.height, s) for s in sheets]


def _check_size(origin: str, content: bytes) -> None:
    """A sheet is loaded as one rectangle, however empty, with a copy of each cell's string."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        size_limits.check_bytes(origin, size, size_limits.MAX_WORKBOOK_BYTES)
        lengths: dict[int, int] = {}
        uses: Counter[bytes] = Counter()
        cells = 0
        for part in archive.infolist():
            with archive.open(part) as file:
                if part.filename.lower().endswith("sharedstrings.xml"):
                    lengths = dict(enumerate(map(len, _STRING.split(file.read())[1:])))
                    continue
                rows, columns = _extent(file, uses)
            if (cells := cells + rows * columns) > size_limits.MAX_SHEET_CELLS:
                raise InputError(
                    f"{origin} has a sheet that reaches row {rows:,} and column {columns:,}, past "
                    f"the limit of {size_limits.MAX_SHEET_CELLS:,} cells; delete the unused rows "
                    "and columns, or save it as CSV"
                )
    size = sum(lengths.get(int(string), 0) * count for string, count in uses.items())
    size_limits.check_bytes(origin, size, size_limits.MAX_WORKBOOK_BYTES)


def _extent(sheet: IO[bytes], uses: Counter[bytes]) -> tuple[int, int]:
    """A sheet's last row and column. The uses of each shared string are added to the count."""
    rows = columns = 0
    while block := sheet.read(_BLOCK_BYTES):
        uses.update(_SHARED_STRING.findall(block))
        for name in set(_COLUMN.findall(block)):
            number = sum((c - 64) * 26**n for n, c in enumerate(reversed(name.upper())))
            columns = max(columns, number)
        if _UNPLACED_CELL.search(block):
            columns = max(columns, *(len(_CELL.findall(row)) for row in _ROW.split(block)))
        numbers = set(_ROW_NUMBER.findall(block))
        rows = max(rows, *map(int, numbers)) if numbers else rows + len(_ROW.findall(block))
    return rows, columns


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.value if isinstance(value, CellError) else str(value).strip(PADDING)
