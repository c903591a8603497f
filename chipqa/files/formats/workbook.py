"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
from chipqa.files.formats.rows import Row

_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')


@dataclass(frozen=True, eq=False)
class Sheet:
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
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(
            f"{origin} is not a whole xlsx workbook ({printable(str(error))}); save it again, or "
            "unpack it if it is a zip inside a zip"
        ) from error

    return [Sheet(sheet.name, sheet.height, sheet) for sheet in sheets]


def _check_size(origin: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        size = sum(part.file_size for part in parts)
        size_limits.check_bytes(origin, size, size_limits.MAX_WORKBOOK_BYTES)
        for part in parts:
            # A sheet is loaded as one rectangle, however empty.
            with archive.open(part) as file:
                last = _LAST_CELL.search(file.read(4_096))
            if last:
                columns = sum((c - 64) * 26**n for n, c in enumerate(reversed(last[1])))
                if columns * int(last[2]) > size_limits.MAX_SHEET_CELLS:
                    raise InputError(
                        f"{origin} has a sheet that reaches cell {(last[1] + last[2]).decode()}, "
                        f"past the limit of {size_limits.MAX_SHEET_CELLS:,} cells; delete the "
                        "unused rows and columns, or save it as CSV"
                    )


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.value if isinstance(value, CellError) else str(value).strip(PADDING)
