"""Test results (PTR, MPR, FTR and STR), gathered batch by batch while the file is being parsed."""

import pickle
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from os import SEEK_END
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chipqa.core.arrays import Indices
from chipqa.core.errors import InputError
from chipqa.files import size_limits
from chipqa.files.cells import tidy
from chipqa.files.formats.stdf.limits import StatedLimits
from chipqa.files.formats.stdf.records import Integers, flags, integers, sockets
from chipqa.files.size_limits import MAX_COLUMNS

_UNUSABLE_TEST = 0b0010_1110  # TEST_FLG: invalid, unreliable, timeout, aborted
_ALARM, _INVALID, _NOT_RUN, _NO_VERDICT, _FAILED = 0x01, 0x02, 0x10, 0x40, 0x80
_UNUSABLE_READING = 0b0000_0111  # PARM_FLG: scale error, drift, oscillation
_RESULT_ENDS = 12  # bytes into a PTR; the arrays of an MPR start there
_MOST_SLOTS = 64 * MAX_COLUMNS  # a test has one on each site
_APART = b"\xff"  # between the parts of a key: UTF-8 never has it
_KNOWN = pa.schema({"name": pa.binary(), "index": pa.int64(), "slots": pa.list_(pa.int32())})

Pin = int | str | None  # a PMR index, a position from 1 as text, or None for a lone result


@dataclass(eq=False)
class Logged:
    """The records of one type, number and text."""

    index: int
    kind: str
    number: int
    text: str
    first_record: int
    passes_at_limits: int = 0  # the two bits of its first record's PARM_FLG that say so
    units: list[str] = field(default_factory=list)
    # By socket and pin, a number that stands for those results until their column is known.
    slots: dict[int, dict[Pin, int]] = field(default_factory=dict)


class _Variant(NamedTuple):
    """All that a record says of which results it holds."""

    number: int
    socket: int
    text: str | None
    unit: str | None = None
    size: int = -1  # of the array of results, if it has one
    pins: bytes = b""  # PMR indexes, of two bytes each


class Batch(NamedTuple):
    position: NDArray[np.uint32]  # of the record
    slot: NDArray[np.int32]
    value: NDArray[np.float32]  # NaN where it must not be used
    failed: Indices  # the results that failed, by the tester's flag or by the record's own limits
    alarms: Indices  # the results in alarm that are not flagged as failed
    declared: tuple[
        NDArray[np.uint16], NDArray[np.uint32]
    ]  # sockets and positions of tests not run


class Results:
    def __init__(self, origin: str, spool: IO[bytes]) -> None:
        """Until their parts are known, the results wait in the `spool`, and not in memory."""
        self.logged: dict[tuple[str, int, str], Logged] = {}
        self.limits = StatedLimits()
        self.sockets: list[int] = []  # by slot
        self._origin, self._spool = origin, spool
        self.has_declarations = False  # records of tests that were not run, or are invalid
        self._count = 0
        self._known: dict[str, pa.Table] = {}  # by type, the variants seen so far
        self._default_pins: dict[Hashable, tuple[int, ...]] = {}
        self._scan_goes_on = False

    def add(self, kind: str, records: pa.RecordBatch) -> None:
        if kind == "STR":
            kind, records = "FTR", self._first_of_each_scan(records)
        if not len(records):
            return
        test_flags = flags(records, "TEST_FLG")
        run, failed = test_flags & _NOT_RUN == 0, test_flags & (_NO_VERDICT | _FAILED) == _FAILED
        alarm = (test_flags & _ALARM > 0) & ~failed
        unusable = (test_flags & _UNUSABLE_TEST > 0) | (failed & (test_flags & _ALARM > 0))
        position = np.asarray(records["sequence_number"]).astype(np.uint32)
        socket = sockets(records)
        keys = [records["TEST_NUM"], pa.array(socket), records["TEST_TXT"]]
        record: Integers | slice = slice(None)  # of each result
        if kind == "FTR":
            _, slot, _ = self._slots(kind, keys, position)
            unknown = ~failed & (unusable | (test_flags & _NO_VERDICT > 0))
            value = np.where(unknown, np.float32(np.nan), ~failed)
        else:
            keys.append(records["UNITS"])
            needed: int | Integers = _RESULT_ENDS
            if kind == "PTR":
                value = np.asarray(records["RESULT"])
            else:
                counts = np.asarray(pc.list_value_length(records["RTN_RSLT"]).fill_null(0))
                needed += (integers(records, "RTN_ICNT") + 1) // 2 + 4 * counts
                # A failure that was logged with no values is a lone result, which cannot be used.
                sizes = np.where(failed & run & (counts == 0), -1, counts)
                keys += [pa.array(sizes), _packed(records["RTN_INDX"])]
                record = np.repeat(np.arange(len(records)), np.abs(sizes))
                value = np.full(len(record), np.nan, np.float32)
                value[counts[record] > 0] = np.asarray(records["RTN_RSLT"].flatten())
            test, slot, firsts = self._slots(kind, keys, position)
            low, high = self.limits.add(records, test, run, np.array(list(firsts), np.int64))
            reading_flags = flags(records, "PARM_FLG")
            for first, logged in firsts.items():
                logged.passes_at_limits = int(reading_flags[first]) >> 6
            is_cut = np.asarray(records["rec_len"]) < needed  # the library reads zeros there
            unusable |= is_cut | (reading_flags & _UNUSABLE_READING > 0)
            value = np.where(unusable[record], np.float32(np.nan), value)
            failed = failed[record] | (value < low[record]) | (value > high[record])
        is_void = test_flags & (_NOT_RUN | _INVALID) > 0
        kept = slice(None) if run.all() else run[record]
        batch = Batch(
            position[record][kept],
            slot[kept],
            value[kept],
            failed=np.flatnonzero(failed[kept]),
            alarms=np.flatnonzero(alarm[record][kept]),
            declared=(socket[is_void], position[is_void]),
        )
        self.has_declarations |= bool(is_void.any())
        pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
        self._count += len(batch.slot)
        size_limits.check_results(self._origin, self._count)

    def batches(self) -> Iterator[Batch]:
        end = self._spool.seek(0, SEEK_END)
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pickle.load(self._spool)

    def _first_of_each_scan(self, records: pa.RecordBatch) -> pa.RecordBatch:
        """A scan test's failing cycles may go on in further records."""
        goes_on = flags(records, "CONT_FLG") > 0
        is_first = ~np.append(self._scan_goes_on, goes_on[:-1])
        self._scan_goes_on = bool(goes_on[-1])
        fields = ["sequence_number", "TEST_NUM", "HEAD_NUM", "SITE_NUM", "TEST_FLG", "TEST_TXT"]
        return records.select(fields).filter(is_first)

    def _slots(
        self, kind: str, keys: list[pa.Array], position: NDArray[np.uint32]
    ) -> tuple[Integers, NDArray[np.int32], dict[int, Logged]]:
        """Each record's `Logged.index`, each result's slot, and by first record the new tests."""
        variant, first = _variants(keys)
        keys = [key.take(first) for key in keys]
        # Many tests on many sites make nearly every record a variant, so Arrow looks them up.
        parts = [
            key if key.type == pa.binary() else key.cast(pa.string()).cast(pa.binary())
            for key in keys
        ]
        names = pc.binary_join_element_wise(*parts, _APART, null_handling="replace")
        known = self._known.get(kind, _KNOWN.empty_table())
        new = np.flatnonzero(pc.index_in(names, known["name"]).is_null())
        old = len(self.logged)
        if len(new):
            described = zip(*(key.take(new).to_pylist() for key in keys), strict=True)
            found = map(partial(self._register, kind), described, position[first[new]].tolist())
            more = pa.table([names.take(new), *zip(*found, strict=True)], schema=_KNOWN)
            known = self._known[kind] = pa.concat_tables([known, more]).combine_chunks()
        own = known.take(pc.index_in(names, known["name"]))
        if kind == "MPR":
            slots = np.asarray(pc.list_flatten(own["slots"].take(variant)))
        else:
            slots = np.asarray(pc.list_flatten(own["slots"])).take(variant)
        added = islice(reversed(self.logged.values()), len(self.logged) - old)
        firsts = {int(position.searchsorted(np.uint32(t.first_record))): t for t in added}
        return np.asarray(own["index"]).take(variant), slots, firsts

    def _register(self, kind: str, about: tuple[Any, ...], record: int) -> tuple[int, list[int]]:
        variant = _Variant(*about)
        text, unit = tidy(variant.text or ""), tidy(variant.unit or "")
        new = Logged(len(self.logged), kind, variant.number, text, record)
        test = self.logged.setdefault((kind, variant.number, text), new)
        # One zero byte stands for no unit, as against the default one.
        if variant.unit and unit not in test.units:
            test.units.append(unit)
        pins, slots = self._pins(variant, text), test.slots.setdefault(variant.socket, {})
        for pin in pins:
            if pin not in slots:
                slots[pin] = len(self.sockets)
                self.sockets.append(variant.socket)
        if len(self.sockets) > _MOST_SLOTS:
            raise InputError(
                f"{self._origin} holds more than the limit of {MAX_COLUMNS:,} tests; a test's "
                "number and text should be the same for every part"
            )
        return test.index, [slots[pin] for pin in pins]

    def _pins(self, variant: _Variant, text: str) -> Sequence[Pin]:
        """A record that leaves its pins out has those of the first on its site, or of the first."""
        if variant.size < 0:
            return [None]
        scopes = [(variant.number, t, s) for t in (text, "") for s in (variant.socket, None)]
        if indexes := tuple(np.frombuffer(variant.pins, np.uint16).tolist()):
            for scope in scopes:
                self._default_pins.setdefault(scope, indexes)
        else:
            indexes = next(filter(None, map(self._default_pins.get, scopes)), ())
        return (
            indexes if len(indexes) == variant.size else [str(n + 1) for n in range(variant.size)]
        )


def _packed(lists: pa.ListArray) -> pa.Array:
    """Lists of two-byte numbers as strings of bytes, which Arrow can compare."""
    buffers = [pa.py_buffer(2 * np.asarray(lists.offsets)), pa.py_buffer(np.asarray(lists.values))]
    return pa.Array.from_buffers(pa.binary(), len(lists), [None, *buffers])


def _variants(keys: list[pa.Array]) -> tuple[Integers, Integers]:
    """A number for each record, shared by those alike in every key; and each number's first."""
    number, socket, *others = keys
    variant, first = _numbered(np.asarray(number).astype(np.int64) << 16 | np.asarray(socket))
    for key in others:
        # Most keys say nothing new: a test's number settles its text and its unit.
        is_blank = key.type == pa.string() and not key.buffers()[2]
        if not (is_blank or key.take(first.take(variant)).equals(key)):
            own = np.asarray(key.dictionary_encode("encode").indices)
            variant, first = _numbered(variant * len(key) + own)
    return variant, first


def _numbered(keys: Integers) -> tuple[Integers, Integers]:
    encoded = pa.array(keys).dictionary_encode()  # which numbers them in order of appearance
    numbers = np.asarray(encoded.indices).astype(np.int64)
    first = np.empty(len(encoded.dictionary), np.int64)
    first[numbers[::-1]] = np.arange(len(keys))[::-1]
    return numbers, first
