"""Tables whose columns have types: Parquet files, and frames of pandas, polars or Arrow."""

import pyarrow as pa
import pyarrow.parquet

from chipqa.core.errors import InputError
from chipqa.core.identity import Datalog
from chipqa.core.specs import TestSpec
from chipqa.core.text import printable
from chipqa.files import size_limits
from chipqa.files.cells import tidy
from chipqa.files.numbers import widened
from chipqa.files.table import Column, Table, unnamed
from chipqa.files.units import split_unit

_MEASURED_ROWS = 1_024


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15")


def read_parquet(origin: str, content: bytes) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(content))
        about = file.metadata
        size_limits.check_shape(origin, about.num_rows, about.num_columns)
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
        arrow = _decoded(origin, file)
        arrow.validate(full=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{origin} is not a whole Parquet file ({printable(str(error))}); export it again"
        ) from error
    return _table(origin, arrow)


def _decoded(origin: str, file: pyarrow.parquet.ParquetFile) -> pa.Table:
    """The flat columns. A long text is stored once however often it stands, so it is measured."""
    fields = [field for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    size = 8 * file.metadata.num_rows * len(fields)
    size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
    for name in {field.name for field in fields if not pa.types.is_primitive(field.type)}:
        for batch in file.iter_batches(_MEASURED_ROWS, columns=[name], use_threads=False):
            size += sum(map(_text_bytes, batch.columns))
            size_limits.check_bytes(origin, size, size_limits.MAX_BYTES)
    return file.read(list(dict.fromkeys(field.name for field in fields)))


def _text_bytes(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return int(cells.nbytes)


def read_frame(origin: str, frame: object) -> Table:
    try:
        arrow = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{origin} is neither a path nor a table that Arrow can take ({printable(str(error))})"
        ) from error
    size_limits.check_shape(origin, *arrow.shape)
    flat = [at for at, field in enumerate(arrow.schema) if not pa.types.is_nested(field.type)]
    return _table(origin, arrow.select(flat))


def _table(origin: str, arrow: pa.Table) -> Table:
    columns = [
        Column(TestSpec(*split_unit(tidy(name) or unnamed(n))), _plain(cells))
        for n, (name, cells) in enumerate(zip(arrow.column_names, arrow.columns, strict=True))
    ]
    return Table(origin, columns, range(1, len(arrow) + 1), "row", datalog=Datalog(origin))


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats or text. Whole numbers become text, since a long id does not fit in a float."""
    if cells.type == pa.float32():
        return pa.chunked_array([pa.array(widened(cells.to_numpy()), from_pandas=True)])
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float64())
    if pa.types.is_dictionary(cells.type):  # Arrow cannot decode polars' categories directly
        cells = cells.cast(pa.dictionary(pa.int32(), pa.string()))
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # bytes that are not text
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
