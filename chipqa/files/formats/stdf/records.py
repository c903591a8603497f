"""A datalog's records, as Arrow batches. stdf-convert parses them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files.cells import tidy

Integers = NDArray[np.int64]

_RESULTS = ("PTR", "MPR", "FTR")
_OTHERS = ("MIR", "MRR", "RDR", "PMR", "WCR", "WIR", "WRR", "PIR", "PRR")


def read_records(
    origin: str, content: bytes, add_results: Callable[[str, pa.RecordBatch], None]
) -> dict[str, pa.Table]:
    """By type, the records about the lot and its parts. Test results are handed on as they come."""
    try:
        import stdf_convert
    except ImportError as error:
        raise InputError(
            f"{origin} is an STDF file, which needs the stdf extra: in a clone of chipqa, run "
            'pip install ".[stdf]"'
        ) from error

    others: dict[str, list[pa.RecordBatch]] = {kind: [] for kind in _OTHERS}
    # The library reads only named files, and takes the compression from the name.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "datalog.stdf")
        try:
            path.write_bytes(content)
            for kind, batch in stdf_convert.batches(path, [*_OTHERS, *_RESULTS]):
                if kind in others:
                    others[kind].append(batch)
                else:
                    add_results(kind, batch)
        except stdf_convert.StdfError as error:
            cause = printable(str(error).replace(str(path), origin))
            raise InputError(f"{origin} is a damaged STDF file ({cause}); copy it again") from error
        except OSError as error:
            raise InputError(
                f"cannot copy {origin} into the temporary folder: {error.strerror}; "
                "set TMPDIR to one with room"
            ) from error
    return {
        kind: pa.Table.from_batches(batches, stdf_convert.schema(kind))
        for kind, batches in others.items()
    }


def integers(records: pa.Table, name: str, default: int = 0) -> Integers:
    return np.asarray(records[name].cast(pa.int64()).fill_null(default))


def texts(records: pa.Table, name: str) -> list[str]:
    return [tidy(text) if text else "" for text in records[name].to_pylist()]


def flags(records: pa.Table, name: str, default: int) -> NDArray[np.uint8]:
    """A one-byte field of flags, or the default where the record ends before it."""
    field = records[name]
    field = field.combine_chunks() if isinstance(field, pa.ChunkedArray) else field
    if field.null_count == len(field):
        return np.full(len(field), default, np.uint8)
    # Each value that is there is one byte, and Arrow keeps them back to back.
    field = field.fill_null(bytes([default])) if field.null_count else field
    _, offsets, data = field.buffers()
    first = int(np.frombuffer(offsets, np.int32)[field.offset])
    return np.frombuffer(data, np.uint8, len(field), first)


def sockets(records: pa.Table) -> Integers:
    """The head and the site, as one number."""
    return integers(records, "HEAD_NUM") << 8 | integers(records, "SITE_NUM")
