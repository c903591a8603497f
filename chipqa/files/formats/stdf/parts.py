"""A datalog's parts: where each starts and ends, its verdict, its wafer and its place."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Indices
from chipqa.core.errors import InputError
from chipqa.core.identity import NO_COORDINATE, NONE, Coded, numbered
from chipqa.core.same_chip import greatest
from chipqa.core.text import counted
from chipqa.files.formats.stdf.records import Integers, flags, integers, sockets, texts

_NO_BIN, _NO_COUNT, _NO_SITE, _ALL_HEADS = 65_535, 2**32 - 1, 255, 255
_RETESTED_PASSES = 0.2  # of a wafer's dies; a site is retested with its neighbours
_SAME_ID, _SAME_PLACE, _ABNORMAL_END, _FAILED, _NO_VERDICT = 1, 2, 4, 8, 16  # PART_FLG
_POSITION_BITS = 32
_DUMMY_ID = "Test Plan Delimiter"  # of Eagle's testers
_HANDLERS_PLACES = (0, 0), (-1, -1)  # which they write for parts that have none


class Bounds:
    """The records that start and end the parts (PIR and PRR), in order on each head and site."""

    def __init__(self, starts: pa.Table, ends: pa.Table) -> None:
        keys = np.concatenate(
            [_key(sockets(each), integers(each, "sequence_number")) for each in (ends, starts)]
        )
        order = np.argsort(keys)
        self._keys = keys[order]
        self._sockets = np.append(self._keys >> _POSITION_BITS, -1)
        self._parts = np.append(np.where(order < len(ends), order, -1), -1)
        is_start, followed = self._parts[:-1] < 0, self._sockets[:-1] == self._sockets[1:]
        self.lost = int(np.count_nonzero(is_start & ~(followed & (self._parts[1:] >= 0))))
        self.left_open = bool((is_start & ~followed).any())

    def parts_of(self, socket: NDArray[np.uint16], position: NDArray[np.uint32]) -> Integers:
        """Each result's part: the next to end on its head and site, or -1 if one starts first."""
        found = np.searchsorted(self._keys, _key(socket, position))
        return np.where(self._sockets[found] == socket, self._parts[found], -1)

    def leave_out(self, parts: Flags) -> None:
        """The others are numbered anew."""
        self._parts = np.append(np.where(parts, -1, np.cumsum(~parts) - 1), -1)[self._parts]


def dummies(ends: pa.Table, declaring: Flags) -> Flags:
    """The parts that only state the tests, and have no real bin, site or place."""
    is_placed = integers(ends, "X_COORD") != NO_COORDINATE
    # Where no part has a place, a dummy comes first.
    is_apart = ~is_placed & (is_placed.any() | np.logical_and.accumulate(declaring))
    is_apart |= integers(ends, "SITE_NUM") == _NO_SITE
    is_apart &= flags(ends, "PART_FLG") & (_FAILED | _ABNORMAL_END) == 0
    is_named = np.asarray(pc.equal(ends["PART_ID"], _DUMMY_ID).fill_null(False))
    found: Flags = (declaring & (is_apart | (integers(ends, "HARD_BIN") == _NO_BIN))) | is_named
    return found


def _key(socket: NDArray[np.uint16], position: NDArray[np.integer]) -> Integers:
    return socket.astype(np.int64) << _POSITION_BITS | position


@dataclass(frozen=True, eq=False)
class Parts:
    """A file's parts, by part record, retests included."""

    records: pa.Table
    passed: Flags
    failed: Flags
    wafers: Coded  # a name, a number for a wafer with none, or none off a wafer
    places: Indices  # a number for each x and y on each wafer, or NONE
    is_strip_test: bool
    is_named_by_header: bool  # its one wafer has no WIR

    @classmethod
    def of(
        cls, records: Mapping[str, pa.Table], strips: bool | None, wafer: str | None, is_sure: bool
    ) -> Self:
        """`strips` says whether what the file calls wafers are strips, if the user knows.

        With no WIR, the parts that have places are of this `wafer`, if they are like a wafer's.
        That `is_sure` where a layout says so.
        """
        ends, (passed, failed), wafers = records["PRR"], _verdicts(records), _wafers(records)
        x, y = (integers(ends, axis) for axis in ("X_COORD", "Y_COORD"))
        is_placed = (x != NO_COORDINATE) & (y != NO_COORDINATE)
        places = np.where(is_placed, numbered(wafers.codes, x - x.min(), y - y.min()), NONE)
        is_new = flags(ends, "PART_FLG") & (_SAME_ID | _SAME_PLACE) == 0
        is_unnamed = bool(wafer and is_placed.any() and not wafers.given.any())
        own = is_placed & (is_new | ~is_new.any())  # a reprobe may mark every part
        by_header = is_unnamed and _are_dies(places[own], passed[own], x[own], y[own], is_sure)
        if by_header:
            wafers = Coded.repeated(wafer, len(x)).only(is_placed)
        if strips is None:
            on = wafers.given
            strips = _are_strips(places[own & passed & on], x[on] - x.min(), y[on] - y.min())
        wafers = wafers.only(np.full(len(x), not strips))
        return cls(ends, passed, failed, wafers, places, strips, by_header)

    def __len__(self) -> int:
        return len(self.records)

    def as_text(self, lot: str | None) -> dict[str, pa.Array]:
        """The columns that are not tests, with null for what is unknown, less the empty ones."""
        ends, nowhere = self.records, self.places == NONE
        hard_bins, soft_bins = integers(ends, "HARD_BIN"), integers(ends, "SOFT_BIN")
        wafers = self.wafers.map(lambda name: name if isinstance(name, str) else None)
        columns = {
            "part_id": pa.array([text or None for text in texts(ends, "PART_ID")]),
            "lot": pa.repeat(lot, len(self)),
            "wafer": pa.array([*wafers.values, None]).take(
                pa.array(wafers.codes, mask=~wafers.given)
            ),
            "x": pa.array(integers(ends, "X_COORD"), mask=nowhere),
            "y": pa.array(integers(ends, "Y_COORD"), mask=nowhere),
            "site": ends["SITE_NUM"].combine_chunks(),
            "retest": pa.array([None, "id", "place", "id"]).take(self._retest_marks()),
            "hard_bin": pa.array(hard_bins, mask=hard_bins == _NO_BIN),
            "soft_bin": pa.array(soft_bins, mask=soft_bins == _NO_BIN),
            "result": pa.array(["fail", "pass"]).take(
                pa.array(np.where(self.passed, 1, 0), mask=~(self.passed | self.failed))
            ),
        }
        known = (name for name, cells in columns.items() if cells.null_count < len(self))
        return {name: columns[name].cast(pa.string()) for name in known}

    def _retest_marks(self) -> NDArray[np.uint8]:
        """Each part's marks of a retest.

        Only the file's records show where a wafer with no name begins and ends.
        """
        again = self.wafers.where(lambda name: isinstance(name, int)) & (self.places != NONE)
        if again.any():
            again[np.unique(self.places, return_index=True)[1]] = False
        marks = flags(self.records, "PART_FLG") & (_SAME_ID | _SAME_PLACE)
        return np.where(again, marks | _SAME_PLACE, marks)

    def check_counts(self, origin: str, records: Mapping[str, pa.Table], lost: int) -> list[str]:
        """Refuse fewer parts than the file counts (WRR, PCR), and note any other difference.

        It may count the `lost` ones too.
        """
        wafers, sites = records["WRR"], records["PCR"]
        totals = wafers[-1:] if self._are_running_totals(wafers) else wafers
        lot = sites.filter(integers(sites, "HEAD_NUM") == _ALL_HEADS)[-1:] or sites
        notes = []
        for kind, summaries in (("WRR", totals), ("PCR", lot)):
            count, retests, aborts = (
                int(counts[counts != _NO_COUNT].sum())
                for counts in (integers(summaries, f"{n}_CNT") for n in ("PART", "RTST", "ABRT"))
            )
            # Testers differ on whether a retest counts as a part, and whether an abort is logged.
            fitting = {count + r - a for r in (-retests, 0, retests) for a in (0, aborts)}
            if not count or fitting & {len(self), len(self) + lost} or count in self._distinct():
                continue
            said = f"{origin} holds {counted(len(self), 'part')}, but its {kind} counts {count:,}"
            # The file of one wafer may end with the count of the whole lot so far.
            is_of_more = kind == "PCR" and len(wafers) == 1 and integers(wafers, "PART_CNT").any()
            if len(self) + lost < count and not is_of_more:
                raise InputError(
                    f"{said}, so it is damaged; copy it again. If the tester logs only some of its "
                    "parts, or counts on from earlier files, state `sampled = true` in a layout, "
                    "as `chipqa inspect` shows"
                )
            notes.append(f"{said}.")
        return notes[:1]

    def _are_running_totals(self, wafers: pa.Table) -> bool:
        """Whether the counts rise, and are nearer to all the parts so far than to each wafer's."""
        parts, ends = (integers(records, "sequence_number") for records in (self.records, wafers))
        counts, so_far = integers(wafers, "PART_CNT"), np.searchsorted(parts, ends)
        is_nearer = abs(counts - so_far).sum() < abs(counts - np.diff(so_far, prepend=0)).sum()
        return bool(is_nearer and (np.diff(counts) > 0).all())

    def _distinct(self) -> set[int]:
        """The number of parts without their retests: by id, by place, and by the tester's marks."""
        ids = numbered(self.wafers.codes, Coded.of(texts(self.records, "PART_ID")).codes)
        unmarked = len(self) - int(np.count_nonzero(self._retest_marks()))
        return {len(np.unique(ids)), len(np.unique(self.places)), unmarked}


def _verdicts(records: Mapping[str, pa.Table]) -> tuple[Flags, Flags]:
    """The parts that passed, and those that failed: by their flags, and by their bins' marks."""
    ends = records["PRR"]
    flag = flags(ends, "PART_FLG")

    def in_bin_marked(mark: str) -> Flags:
        found = np.zeros(len(ends), np.bool_)
        for kind, field in (("H", "HARD_BIN"), ("S", "SOFT_BIN")):
            bins = records[f"{kind}BR"]
            marked = [text.upper() == mark for text in texts(bins, f"{kind}BIN_PF")]
            found |= np.isin(integers(ends, field), integers(bins, f"{kind}BIN_NUM")[marked])
        return found

    failed = (flag & (_FAILED | _NO_VERDICT) == _FAILED) | (flag & _ABNORMAL_END > 0)
    failed |= in_bin_marked("F")
    return ~failed & ((flag & _NO_VERDICT == 0) | in_bin_marked("P")), failed


class _WaferMark(NamedTuple):
    position: int
    head: int
    kind: str  # WIR opens a wafer, and WRR closes it
    name: str


def _wafers(records: Mapping[str, pa.Table]) -> Coded:
    """Each part's wafer. The name in the closing record (WRR) supersedes the opening one's."""
    marks = sorted(
        _WaferMark(position, head, kind, name)
        for kind in ("WIR", "WRR")
        for position, head, name in zip(
            integers(records[kind], "sequence_number").tolist(),
            integers(records[kind], "HEAD_NUM").tolist(),
            texts(records[kind], "WAFER_ID"),
            strict=True,
        )
    )
    positions, heads = (integers(records["PRR"], name) for name in ("sequence_number", "HEAD_NUM"))
    spans: list[str | int | None] = []  # the wafer between each two marks of each head
    span_of = np.empty(len(heads), np.intp)
    for head in np.unique(heads):
        own = [mark for mark in marks if mark.head == head] or marks
        found = np.searchsorted([mark.position for mark in own], positions[heads == head])
        span_of[heads == head] = len(spans) + found
        for before, after in zip([None, *own], [*own, None], strict=True):
            bounds = ((after, "WRR"), (before, "WIR"))
            names = [mark.name for mark, kind in bounds if mark and mark.kind == kind]
            spans.append(next(filter(None, names), len(spans)) if names else None)
    return Coded.of(spans).take(span_of)


def _are_dies(places: Indices, passed: Flags, x: Integers, y: Integers, is_usual: bool) -> bool:
    """Whether the places are one wafer's. A handler uses its few places again and again.

    Unless that `is_usual` for these files, most records must also have a place of their own.
    """
    is_last = greatest(places, np.arange(len(places))) == np.arange(len(places))
    if np.count_nonzero(passed & ~is_last) > _RETESTED_PASSES * np.count_nonzero(is_last):
        return False
    is_placeholder = any(((x == a) & (y == b)).all() for a, b in _HANDLERS_PLACES)
    return is_usual or not (is_placeholder or is_last.mean() <= 0.5)


def _are_strips(passed_places: Indices, x: Integers, y: Integers) -> bool:
    """Strip test passes new parts at the same places again, and those fill a rectangle.

    So does a second probing of a square block of dies, which is no strip.
    """
    passes = np.bincount(passed_places)
    if 2 * np.count_nonzero(passes > 1) <= np.count_nonzero(passes):
        return False
    narrow, long = sorted((len(np.unique(x)), len(np.unique(y))))
    is_rectangle = numbered(x, y).max() + 1 == narrow * long > 1
    return bool(is_rectangle and (passes.max() > 2 or long >= 2 * narrow > 2))
