"""Test results (PTR, MPR and FTR), gathered batch by batch while the file is still being parsed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Floats
from chipqa.core.errors import InputError
from chipqa.files.cells import tidy
from chipqa.files.formats.stdf.limits import StatedLimits
from chipqa.files.formats.stdf.records import Integers, flags, integers, sockets
from chipqa.files.numbers import widened
from chipqa.files.size_limits import MAX_COLUMNS

_UNUSABLE_TEST = 0b0010_1111  # TEST_FLG: alarm, invalid, unreliable, timeout, aborted
_NOT_RUN, _NO_VERDICT, _FAILED = 0b0001_0000, 0b0100_0000, 0b1000_0000
_UNUSABLE_READING = 0b0000_0111  # PARM_FLG: scale error, drift, oscillation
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
    socket: NDArray[np.uint16]
    slot: NDArray[np.int32]
    value: Floats  # NaN where it must not be used
    failed: Flags  # by the tester's flag, or by the record's own limits


class Results:
    def __init__(self, origin: str) -> None:
        self.logged: dict[tuple[str, int, str], Logged] = {}
        self.limits = StatedLimits()
        self.batches: list[Batch] = []
        self.slot_count = 0
        self._origin = origin
        self._known: dict[str, pa.Table] = {}  # by type, the variants seen so far
        self._default_pins: dict[Hashable, tuple[int, ...]] = {}

    def add(self, kind: str, records: pa.RecordBatch) -> None:
        test_flags = flags(records, "TEST_FLG", _NOT_RUN)
        run, failed = test_flags & _NOT_RUN == 0, test_flags & (_NO_VERDICT | _FAILED) == _FAILED
        unusable = test_flags & _UNUSABLE_TEST > 0
        socket, position = sockets(records), integers(records, "sequence_number")
        keys = [records["TEST_NUM"], pa.array(socket), records["TEST_TXT"]]
        record: Integers | slice = slice(None)  # of each result
        if kind == "FTR":
            test, slot = self._slots(kind, keys, position)
            unknown = ~failed & (unusable | (test_flags & _NO_VERDICT > 0))
            value = np.where(unknown, np.nan, ~failed)
        else:
            keys.append(records["UNITS"])
            if kind == "PTR":
                single = np.asarray(records["RESULT"])
            else:
                counts = np.asarray(pc.list_value_length(records["RTN_RSLT"]).fill_null(0))
                # A failure that was logged with no values is a lone result, which cannot be used.
                sizes = np.where(failed & run & (counts == 0), -1, counts)
                keys += [pa.array(sizes), _packed(records["RTN_INDX"])]
                record = np.repeat(np.arange(len(records)), np.abs(sizes))
                single = np.full(len(record), np.nan, np.float32)
                single[counts[record] > 0] = np.asarray(records["RTN_RSLT"].flatten())
            test, slot = self._slots(kind, keys, position)
            low, high = self.limits.add(records, test, run)
            unusable |= flags(records, "PARM_FLG", 0) & _UNUSABLE_READING > 0
            single = np.where(unusable[record], np.float32(np.nan), single)
            failed = failed[record] | (single < low[record]) | (single > high[record])
            value = widened(single)
        places = position.astype(np.uint32)[record], socket.astype(np.uint16)[record]
        kept = slice(None) if run.all() else run[record]
        self.batches.append(Batch._make(each[kept] for each in (*places, slot, value, failed)))

    def _slots(
        self, kind: str, keys: list[pa.Array], position: Integers
    ) -> tuple[Integers, NDArray[np.int32]]:
        """Each record's `Logged.index`, and each result's slot."""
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
        if len(new):
            described = zip(*(key.take(new).to_pylist() for key in keys), strict=True)
            found = map(partial(self._register, kind), described, position[first[new]].tolist())
            more = pa.table([names.take(new), *zip(*found, strict=True)], schema=_KNOWN)
            known = self._known[kind] = pa.concat_tables([known, more]).combine_chunks()
        rows = pc.index_in(names, known["name"]).take(variant)
        slots = pc.list_flatten(known["slots"].take(rows) if kind == "MPR" else known["slots"])
        return np.asarray(known["index"].take(rows)), np.asarray(
            slots if kind == "MPR" else slots.take(rows)
        )

    def _register(self, kind: str, about: tuple[Any, ...], record: int) -> tuple[int, list[int]]:
        variant = _Variant(*about)
        text, unit = tidy(variant.text or ""), tidy(variant.unit or "")
        new = Logged(len(self.logged), kind, variant.number, text, record)
        test = self.logged.setdefault((kind, variant.number, text), new)
        if unit and unit not in test.units:
            test.units.append(unit)
        pins, slots = self._pins(variant, text), test.slots.setdefault(variant.socket, {})
        for pin in pins:
            if pin not in slots:
                slots[pin] = self.slot_count
                self.slot_count += 1
        if self.slot_count > _MOST_SLOTS:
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
    variant, count = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        if key.null_count == len(key):
            continue
        encoded = key.dictionary_encode("encode")
        own = np.asarray(encoded.indices)
        # Most keys say nothing new: a test's number settles its text and its unit.
        by_variant = np.empty(count, own.dtype)
        by_variant[variant] = own
        if (by_variant[variant] != own).any():
            if count > 1:
                encoded = pa.array(variant * len(encoded.dictionary) + own).dictionary_encode()
            variant, count = np.asarray(encoded.indices).astype(np.int64), len(encoded.dictionary)
    # Arrow numbers them in the order of their first records.
    return variant, np.searchsorted(np.maximum.accumulate(variant), np.arange(count))
