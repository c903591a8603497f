"""The records of an STDF V4 datalog that bear on chips, as arrays. stdf-convert parses them."""

import tempfile
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.errors import InputError
from service.tables.cells import tidy
from service.tables.chips import TestSpec
from service.tables.numbers import widened
from service.tables.units import same_unit
from service.text import printable

_UNUSABLE_TEST = 0b0011_1111  # TEST_FLG: alarm, invalid, unreliable, timeout, not run, aborted
_UNUSABLE_READING = 0b0000_0111  # PARM_FLG: scale error, drift, oscillation
_NO_LOW_LIMIT, _NO_HIGH_LIMIT = 0b0101_0000, 0b1010_0000  # OPT_FLAG: invalid, or none
_NO_LOW_SPEC, _NO_HIGH_SPEC = 0b0000_0100, 0b0000_1000
_DESCRIPTION = ["TEST_NUM", "TEST_TXT", "UNITS", "OPT_FLAG"]
_DESCRIPTION += ["LO_LIMIT", "HI_LIMIT", "LO_SPEC", "HI_SPEC"]

# A test is its number, times this, plus the place of one of its several results, if it has them.
PINS = 2**16


@dataclass
class Records:
    others: dict[str, pa.Table] = field(default_factory=dict)  # by record type
    results: list[pa.Table] = field(default_factory=list)  # position, socket, test, value
    specs: dict[int, TestSpec] = field(default_factory=dict)  # by test number


def read_records(origin: str, content: bytes) -> Records:
    try:
        import stdf_convert
    except ImportError as error:
        raise InputError(
            f"{origin} is an STDF file, which needs the stdf extra: in a clone of chipqa, run "
            'pip install ".[stdf]"'
        ) from error

    records = Records()
    others: dict[str, list[pa.RecordBatch]] = {k: [] for k in ("MIR", "MRR", "WIR", "PIR", "PRR")}
    # The library reads only named files, and takes the compression from the name.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "datalog.stdf")
        path.write_bytes(content)
        try:
            for kind, batch in stdf_convert.batches(path, [*others, "PTR", "MPR"]):
                if kind in others:
                    others[kind].append(batch)
                else:
                    _describe(origin, batch, records.specs)
                    records.results.append(_results(kind, batch))
        except stdf_convert.StdfError as error:
            cause = printable(str(error).replace(str(path), origin))
            raise InputError(f"{origin} is a damaged STDF file ({cause}); copy it again") from error
    for kind, batches in others.items():
        records.others[kind] = pa.Table.from_batches(batches, stdf_convert.schema(kind))
    return records


def integers(records: pa.Table, name: str, default: int = 0) -> NDArray[np.int64]:
    return np.asarray(records[name].cast(pa.int64()).fill_null(default))


def flags(records: pa.Table, name: str) -> NDArray[np.uint8]:
    """A one-byte field, with every flag raised where the record ends before it."""
    packed = records[name].fill_null(b"\xff").cast(pa.binary(1))
    return np.asarray(packed).astype("S1").view(np.uint8)


def sockets(records: pa.Table) -> NDArray[np.int64]:
    return integers(records, "HEAD_NUM") * 256 + integers(records, "SITE_NUM")


def _results(kind: str, batch: pa.RecordBatch) -> pa.Table:
    tests = integers(batch, "TEST_NUM") * PINS
    if kind == "PTR":
        values, record = batch["RESULT"], np.arange(len(batch))
    else:
        values = batch["RTN_RSLT"].flatten()
        record = np.asarray(pc.list_parent_indices(batch["RTN_RSLT"]))
        tests = tests[record] + np.arange(len(record)) - np.searchsorted(record, record) + 1
    faults = (
        flags(batch, "TEST_FLG") & _UNUSABLE_TEST | flags(batch, "PARM_FLG") & _UNUSABLE_READING
    )
    return pa.table(
        {
            "position": integers(batch, "sequence_number")[record],
            "socket": sockets(batch)[record],
            "test": tests,
            "value": np.where(faults[record], np.nan, np.asarray(widened(values))),
        }
    )


def _describe(origin: str, batch: pa.RecordBatch, specs: dict[int, TestSpec]) -> None:
    """A test's first record sets its name, unit and limits; later ones may leave them out."""
    distinct = pa.table(batch).group_by(_DESCRIPTION).aggregate([("sequence_number", "min")])
    for record in distinct.sort_by("sequence_number_min").to_pylist():
        number = record["TEST_NUM"]
        title, unit = (tidy(record[name] or "") or None for name in ("TEST_TXT", "UNITS"))
        low = _limit(record, "LO_LIMIT", _NO_LOW_LIMIT, "LO_SPEC", _NO_LOW_SPEC)
        high = _limit(record, "HI_LIMIT", _NO_HIGH_LIMIT, "HI_SPEC", _NO_HIGH_SPEC)
        known = specs.setdefault(number, TestSpec(str(number), unit, low, high, title))
        if unit and known.unit and not same_unit(unit, known.unit):
            raise InputError(
                f"{origin} gives test {number} in both {known.unit} and {unit}; "
                "give each test its own number in the test program"
            )
        specs[number] = replace(known, unit=known.unit or unit, title=known.title or title)


def _limit(
    record: dict[str, Any], test_limit: str, no_test_limit: int, spec: str, no_spec: int
) -> float | None:
    """The limit that the tester applied, or else the data sheet's."""
    options = (record["OPT_FLAG"] or b"\xff")[0]
    for name, absent in ((test_limit, no_test_limit), (spec, no_spec)):
        if not options & absent and record[name] is not None and isfinite(record[name]):
            return float(str(np.float32(record[name])))
    return None
