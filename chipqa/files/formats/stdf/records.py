"""A datalog's records, as Arrow batches. stdf-convert parses them, but finds little damage."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import clear_frames
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files import size_limits
from chipqa.files.cells import tidy

Integers = NDArray[np.int64]

_RESULTS = ("PTR", "MPR", "FTR", "STR")
_OTHERS = ("MIR", "MRR", "PCR", "HBR", "SBR", "RDR", "PMR", "WCR", "WIR", "WRR", "PIR", "PRR")
# The bytes up to the last field that a record cannot leave out.
_SHORTEST = {"PIR": 2, "PRR": 7, "PTR": 7, "MPR": 7, "FTR": 7, "STR": 10}
_BATCH_RECORDS, _BATCH_SCAN_RECORDS = 2**15, 2**11  # a scan record may hold 64 KiB
_MOST_PADDING = 2**22  # bytes of zeros after the last record


def read_records(
    origin: str, path: Path, add_results: Callable[[str, pa.RecordBatch], None]
) -> dict[str, pa.Table]:
    """Reads the records of the lot and its parts, by type. Results are handed on as they come."""
    try:
        import stdf_convert
    except ImportError as error:
        raise InputError(
            f"{origin} is an STDF file, which needs the stdf extra: in a clone of chipqa, run "
            'pip install ".[stdf]"'
        ) from error

    with path.open("rb") as file:
        size = _BATCH_SCAN_RECORDS if b"V4-2007" in file.read(4_096) else _BATCH_RECORDS
    others: dict[str, list[pa.RecordBatch]] = {kind: [] for kind in _OTHERS}
    blanks = np.empty(0, np.int64)
    with _plainly_named(path) as plain:
        try:
            kinds = [*_OTHERS, *_RESULTS, "UNKNOWN"]
            for kind, batch in stdf_convert.batches(plain, kinds, batch_size=size):
                if kind == "UNKNOWN":  # a tester may have types of its own, but not these two
                    is_blank = np.isin(integers(batch, "rec_typ"), (0, 255)) & (
                        integers(batch, "rec_sub") == integers(batch, "rec_typ")
                    )
                    blanks = np.append(blanks, integers(batch, "byte_offset")[is_blank])
                    if 4 * len(blanks) > _MOST_PADDING:
                        break
                    continue
                _check_lengths(origin, kind, batch)
                if kind in _RESULTS:
                    add_results(kind, batch)
                else:
                    others[kind].append(batch)
                    size_limits.check_shape(origin, size * (len(others[kind]) - 1), 1)
        except stdf_convert.StdfError as error:
            clear_frames(error.__traceback__)  # the parser must be freed by this thread
            raise damaged(origin, str(error).replace(str(plain), origin)) from error
    records = {
        kind: pa.Table.from_batches(batches, stdf_convert.schema(kind))
        for kind, batches in others.items()
    }
    ends = integers(records["MRR"], "byte_offset")
    if len(blanks) and not (len(ends) and ends[-1] < blanks[0]):
        raise damaged(origin, f"it is blank from byte {blanks[0]:,}, where a record should be")
    return records


def names_before_damage(path: Path) -> tuple[str | None, list[str], int]:
    """The lot, the wafers and the start time of a datalog, as far as it can be parsed."""
    import stdf_convert

    lot, wafers, started = None, list[str](), 0
    with _plainly_named(path) as plain:
        try:
            for kind, batch in stdf_convert.batches(plain, ["MIR", "WIR"], batch_size=1):
                if kind == "MIR":
                    lot = lot or texts(batch, "LOT_ID")[0]
                    started = started or batch["START_T"][0].as_py() or 0
                else:
                    wafers += texts(batch, "WAFER_ID")
        except stdf_convert.StdfError as error:
            clear_frames(error.__traceback__)
    return lot, wafers, started


def damaged(origin: str, cause: str) -> InputError:
    return InputError(f"{origin} is a damaged STDF file ({printable(cause)}); copy it again")


def _check_lengths(origin: str, kind: str, records: pa.RecordBatch) -> None:
    if (short := np.asarray(records["rec_len"]) < _SHORTEST.get(kind, 0)).any():
        at = records["byte_offset"][int(short.argmax())].as_py()
        raise damaged(origin, f"the {kind} at byte {at:,} is cut short")


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """The library takes the compression from a file's name, which must be Unicode."""
    if path.suffix.lower() not in (".gz", ".bz2", ".zip") and os.fspath(path).isprintable():
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield shutil.copyfile(path, Path(folder, "file"))


def first_fields(records: pa.Table) -> dict[str, Any]:
    """The fields of the first record, with None for what is blank."""
    first = records[:1].to_pylist()[0] if len(records) else dict.fromkeys(records.column_names)
    return {name: tidy(v) or None if isinstance(v, str) else v for name, v in first.items()}


def integers(records: pa.Table, name: str) -> Integers:
    """A field that is never null."""
    return np.asarray(records[name]).astype(np.int64)


def texts(records: pa.Table, name: str) -> list[str]:
    return [tidy(text) if text else "" for text in records[name].to_pylist()]


def flags(records: pa.Table, name: str, default: int = 0) -> NDArray[np.uint8]:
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


def sockets(records: pa.Table) -> NDArray[np.uint16]:
    """The head and the site, as one number."""
    head, site = (np.asarray(records[name]) for name in ("HEAD_NUM", "SITE_NUM"))
    return np.asarray(head.astype(np.uint16) << 8 | site)
