"""Parquet files."""

import pyarrow as pa
import pyarrow.parquet

from service.errors import InputError
from service.tables import size_limits
from service.tables.cells import tidy
from service.tables.chips import TestSpec
from service.tables.numbers import widened
from service.tables.table import Column, Table, unnamed
from service.tables.units import split_unit
from service.text import printable


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15")


def read_parquet(origin: str, content: bytes) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(content))
        about = file.metadata
        size_limits.check_shape(origin, about.num_rows, about.num_columns)
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
        arrow = file.read([f.name for f in file.schema_arrow if not pa.types.is_nested(f.type)])
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{origin} is not a whole Parquet file ({printable(str(error))}); export it again"
        ) from error
    columns = [
        Column(TestSpec(*split_unit(tidy(name) or unnamed(n))), _plain(cells))
        for n, (name, cells) in enumerate(zip(arrow.column_names, arrow.columns, strict=True))
    ]
    return Table(origin, columns, range(1, len(arrow) + 1), "row")


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats or text. Whole numbers become text, since a long id does not fit in a float."""
    if cells.type == pa.float32():
        return pa.chunked_array([pa.array(widened(cells.to_numpy()), from_pandas=True)])
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float64())
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # bytes that are not text
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
