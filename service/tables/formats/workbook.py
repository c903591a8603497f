"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from service.errors import InputError
from service.tables import size_limits
from service.tables.cells import PADDING
from service.tables.layout.header import find_layout
from service.tables.layout.rows import Row, first_rows
from service.tables.layout.text_table import TextTable
from service.tables.names import key
from service.tables.table import Table
from service.tables.units import split_unit
from service.text import listed, printable

_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')


def read_workbook(origin: str, content: bytes) -> list[Table]:
    """The sheet with the most numbers, and the other visible ones that share its columns."""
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
            "unpack it if it is a zip archive"
        ) from error

    found = {sheet: grid for sheet in sheets if (grid := _grid(origin, sheet))}
    if not found:
        raise InputError(f"{origin} has no chips: no visible sheet has a row of scores")
    main = max(found, key=lambda sheet: sheet.height * len(found[sheet].layout.numeric))
    chosen = [sheet for sheet in found if _alike(found[sheet], found[main])]
    tables = [found[sheet].read(_chip_rows(sheet, found[sheet])) for sheet in chosen]
    if len(found) > 1:
        read = listed(repr(sheet.name) for sheet in chosen)
        skipped = listed(repr(sheet.name) for sheet in found if sheet not in chosen)
        others = f" Skipped, for their other columns: {skipped}." if skipped else ""
        tables[0].notes.append(f"Sheets read from {origin}: {read}.{others}")
    return tables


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


def _grid(origin: str, sheet: CalamineSheet) -> TextTable | None:
    head = first_rows(_rows(sheet))
    layout = find_layout(head)
    if layout is None or not layout.numeric:
        return None
    return TextTable(f"{origin}, sheet {sheet.name!r}", "row", head, layout, ".")


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, values in enumerate(rows, 1):
        cells = list(map(_text, values))
        if any(cells):
            yield Row(number, cells)


def _chip_rows(sheet: CalamineSheet, grid: TextTable) -> Iterator[Row]:
    """Less any remarks beside the table: in a sheet they cannot be cells that slipped."""
    for number, cells in islice(_rows(sheet), grid.layout.start, None):
        if any(cells[: grid.width]):
            yield Row(number, cells[: grid.width] + [""] * (len(cells) - grid.width))


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.value if isinstance(value, CellError) else str(value).strip(PADDING)


def _alike(one: TextTable, other: TextTable) -> bool:
    if not (one.layout.header and other.layout.header):
        return one.layout.header is other.layout.header and one.width == other.width
    ours, theirs = (
        {key(split_unit(cell)[0]) for cell in header.cells if cell}
        for header in (one.layout.header, other.layout.header)
    )
    return 2 * len(ours & theirs) > len(theirs)
