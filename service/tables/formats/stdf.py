"""STDF V4 datalogs: a row for each part, a column for each parametric test."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from service.errors import InputError
from service.tables.chips import TestSpec
from service.tables.formats.stdf_records import (
    PINS,
    Records,
    flags,
    integers,
    read_records,
    sockets,
)
from service.tables.size_limits import check_shape
from service.tables.table import Column, Table
from service.text import counted, listed

_NO_COORDINATE = -32768
_REPLACES_SAME_ID, _FAILED, _NO_VERDICT = 0b0_0001, 0b0_1000, 0b1_0000  # PART_FLG


@dataclass(frozen=True, eq=False)
class Datalog:
    table: Table  # every part record, retests included
    dies: list[Hashable]  # equal for the records of one die
    started: int


def is_stdf(content: bytes) -> bool:
    """Every datalog starts with a two-byte record of type 0, subtype 10."""
    return content[:4] in (b"\x02\x00\x00\x0a", b"\x00\x02\x00\x0a")


def read_stdf(origin: str, content: bytes) -> Datalog:
    if content[5:6] != b"\x04":
        raise InputError(f"{origin} is not in version 4 of STDF; convert it to V4 or to CSV")
    records = read_records(origin, content)
    parts = records.others["PRR"]
    if len(records.others["PIR"]) > len(parts):
        raise InputError(
            f"{origin} is cut short: it starts {counted(len(records.others['PIR']), 'part')} "
            f"but ends {len(parts):,}; copy it again once the lot is finished"
        )
    if not (len(parts) and records.results):
        raise InputError(f"{origin} has no parametric results; turn on the tester's datalog")

    part_flags = flags(parts, "PART_FLG")
    verdicts = np.select([part_flags & _NO_VERDICT > 0, part_flags & _FAILED > 0], [0, 1], 2)
    about = {
        "part_id": parts["PART_ID"],
        "hard_bin": parts["HARD_BIN"],
        "soft_bin": parts["SOFT_BIN"],
        "result": pa.chunked_array([pa.array(["", "fail", "pass"]).take(verdicts)]),
    }
    columns = [Column(TestSpec(name), cells.cast(pa.string())) for name, cells in about.items()]
    tests, notes = _tests(origin, records)
    if not len(records.others["MRR"]):
        notes.append(f"{origin} has no closing record, so it may not hold the whole lot.")
    table = Table(origin, columns + tests, range(1, len(parts) + 1), "part", notes=notes)
    lot: dict[str, Any] = next(iter(records.others["MIR"].to_pylist()), {})
    return Datalog(table, _dies(records, lot.get("LOT_ID")), lot.get("START_T") or 0)


def datalog_tables(datalogs: Sequence[Datalog]) -> list[Table]:
    """Each die once, by its last result, whichever datalog holds it."""
    last = {
        die: (log, part)
        for log in sorted(datalogs, key=lambda log: log.started)
        for part, die in enumerate(log.dies)
    }
    tables = []
    for log in datalogs:
        table = log.table
        kept = np.flatnonzero([last[die] == (log, part) for part, die in enumerate(log.dies)])
        if len(kept) < len(table):
            note = (
                f"A retested die counts once, by its last result: the {len(table):,} part records "
                f"of {table.origin} leave {counted(len(kept), 'die')}."
            )
            columns = [replace(column, cells=column.cells.take(kept)) for column in table.columns]
            table = replace(table, columns=columns, lines=kept + 1, notes=[*table.notes, note])
        tables.append(table)
    return tables


def _tests(origin: str, records: Records) -> tuple[list[Column], list[str]]:
    results = pa.concat_tables(records.results)
    records.results.clear()
    parts = len(records.others["PRR"])
    tests = np.sort(np.asarray(results["test"].unique()))
    check_shape(origin, parts, len(tests))
    scores = np.full((len(tests), parts), np.nan)
    seen = np.zeros(scores.shape, np.bool_)
    repeated = np.zeros(len(tests), np.bool_)
    ends, starts = (_Marks(records.others[kind]) for kind in ("PRR", "PIR"))
    for batch in results.to_batches():
        position, socket, test, value = map(np.asarray, batch.columns)
        part = ends.next_after(socket, position)
        # A result outside any part, as when a part starts before the next ends, only sets defaults.
        start = starts.next_after(socket, position)
        inside = (part >= 0) & ~((start >= 0) & (starts.at(start) < ends.at(part)))
        cell = (np.searchsorted(tests, test) * parts + part)[inside][::-1]
        cell, last, counts = np.unique(cell, return_index=True, return_counts=True)
        repeated[cell[(counts > 1) | seen.flat[cell]] // parts] = True
        scores.flat[cell], seen.flat[cell] = value[inside][::-1][last], True

    columns = []
    for test, values in zip(tests.tolist(), scores, strict=True):
        number, pin = divmod(test, PINS)
        spec = replace(records.specs[number], name=f"{number}.{pin}" if pin else str(number))
        columns.append(Column(spec, pa.chunked_array([values])))
    twice = listed(columns[n].name for n in np.flatnonzero(repeated))
    note = f"Where a part of {origin} ran a test more than once, the last result stands: {twice}."
    return columns, [note] if twice else []


class _Marks:
    """Where the records of one type stand in the file, for each head and site."""

    def __init__(self, records: pa.Table) -> None:
        self._positions = np.append(integers(records, "sequence_number"), 0)
        keys = sockets(records) << 40 | self._positions[:-1]
        self._order = np.append(np.argsort(keys), -1)
        self._keys = np.append(np.sort(keys), -1)

    def next_after(self, socket: NDArray[np.int64], at: NDArray[np.int64]) -> NDArray[np.int64]:
        """The next record on the same head and site, or -1."""
        found = np.searchsorted(self._keys[:-1], socket << 40 | at)
        return np.where(self._keys[found] >> 40 == socket, self._order[found], -1)

    def at(self, record: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._positions[record]


def _dies(records: Records, lot: str | None) -> list[Hashable]:
    parts, wafers = records.others["PRR"], records.others["WIR"]
    xs, ys = (integers(parts, name, _NO_COORDINATE).tolist() for name in ("X_COORD", "Y_COORD"))
    # Handlers of packaged parts often write 0, 0 where they should write "no coordinate".
    placed = len(wafers) > 0 or any(xs) or any(ys)
    upcoming = wafers.to_pylist()[::-1]
    unnamed_wafer = object()
    wafer_on: dict[int, Hashable] = {}
    latest: dict[str, Hashable] = {}
    dies: list[Hashable] = []
    names = ("sequence_number", "HEAD_NUM", "PART_ID")
    for position, head, part_id, flag, x, y in zip(
        *(parts[name].to_pylist() for name in names),
        flags(parts, "PART_FLG").tolist(),
        xs,
        ys,
        strict=True,
    ):
        while upcoming and upcoming[-1]["sequence_number"] < position:
            wafer = upcoming.pop()
            wafer_on[wafer["HEAD_NUM"]] = (lot, wafer["WAFER_ID"] or object())
        die: Hashable = object()
        if placed and _NO_COORDINATE not in (x, y):
            die = (wafer_on.get(head, (unnamed_wafer, head)), x, y)
        elif flag & _REPLACES_SAME_ID and part_id:
            die = latest.get(part_id, die)
        latest[part_id] = die
        dies.append(die)
    return dies
