"""The quick way through delimited text in which every line below the heading is a chip."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from service.tables.cells import MISSING, PADDING
from service.tables.layout.rows import Row, is_footer
from service.tables.layout.text_table import TextTable
from service.tables.names import Role, role_of
from service.tables.size_limits import MAX_LINE_CHARACTERS, check_shape
from service.tables.table import Table

_ARROW_MISSING = [spelling for word in MISSING for spelling in (word, word.upper())]


def read_regular(content: bytes, grid: TextTable, delimiter: str) -> Table | None:
    """What `grid.read` would give, or None if any row needs its closer look."""
    chips = grid.head[grid.layout.start :]
    mark = "," if grid.decimal_marks == "," else "."
    types = {
        str(n): _arrow_type(grid, chips[:100], n, mark)
        for n in range(max(grid.width, grid.layout.length))
    }
    quoted = b'"' in content
    tail = content[-MAX_LINE_CHARACTERS:]
    end = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    if _ends_oddly(tail, delimiter) or (quoted and b' "' in content):
        return None
    try:
        arrow = pyarrow.csv.read_csv(
            pa.py_buffer(content).slice(0, end),
            pyarrow.csv.ReadOptions(skip_rows=chips[0].line - 1, column_names=list(types)),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=_ARROW_MISSING,
                decimal_point=mark,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [arrow[str(n)] for n in range(grid.width)]
    if not _has_only_chips(columns, grid.layout.numeric) or (quoted and _has_line_breaks(columns)):
        return None
    check_shape(grid.origin, len(arrow), grid.width)
    return grid.table(columns, range(chips[0].line, chips[0].line + len(arrow)))


def _cells(chips: Sequence[Row], position: int) -> list[str]:
    return [row.cells[position] for row in chips if position < len(row.cells)]


def _arrow_type(grid: TextTable, chips: Sequence[Row], position: int, mark: str) -> pa.DataType:
    """Only fractions are parsed at once: ids and labels must keep their spelling."""
    if position >= grid.width:
        return pa.null()
    name = grid.layout.header.cells[position] if grid.layout.header else ""
    if role_of(name) is Role.label and position not in grid.layout.numeric:
        return pa.dictionary(pa.int32(), pa.string())
    fractional = any(mark in cell for cell in _cells(chips, position))
    scores = position in grid.layout.numeric and fractional and not role_of(name)
    return pa.float64() if scores and mark in grid.decimal_marks else pa.string()


def _ends_oddly(tail: bytes, delimiter: str) -> bool:
    line = tail.rstrip(b"\r\n").rpartition(b"\n")[2].rpartition(b"\r")[2].decode(errors="replace")
    cells = [cell.strip(PADDING + '"') for cell in line.split(delimiter)]
    return not any(cells) or is_footer(cells) or line.count('"') % 2 == 1


def _has_only_chips(columns: Sequence[pa.ChunkedArray], numeric: set[int]) -> bool:
    """A blank row or a repeat of the header has no number where the chips have theirs."""
    floats = [column for column in columns if column.type == pa.float64()]
    if any(column.null_count == 0 for column in floats):
        return True
    found = [column.is_valid() for column in floats]
    for position in numeric:
        if position < len(columns) and columns[position].type == pa.string():
            found.append(pc.match_substring_regex(columns[position], r"^\s*[+-]?[0-9]"))
    return bool(found) and bool(pc.all(reduce(pc.or_, found)).as_py())


def _has_line_breaks(columns: Sequence[pa.ChunkedArray]) -> bool:
    texts = (column.cast(pa.string()) for column in columns if column.type != pa.float64())
    return any(pc.any(pc.match_substring_regex(text, "[\r\n]")).as_py() for text in texts)
