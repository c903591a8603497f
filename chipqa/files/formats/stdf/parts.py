"""A datalog's parts: where each starts and ends, its verdict, its wafer and its place."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chipqa.core.arrays import Flags
from chipqa.core.identity import NO_COORDINATE
from chipqa.files.formats.stdf.records import Integers, flags, integers, sockets, texts

_NO_SOFT_BIN = 65_535
_SAME_ID, _SAME_PLACE, _FAILED, _NO_VERDICT = 0b1, 0b10, 0b1000, 0b1_0000  # PART_FLG
_POSITION_BITS = 32


class Bounds:
    """The records that start and end the parts (PIR and PRR), in order on each head and site."""

    def __init__(self, starts: pa.Table, ends: pa.Table) -> None:
        keys = np.concatenate(
            [
                sockets(each) << _POSITION_BITS | integers(each, "sequence_number")
                for each in (ends, starts)
            ]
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
        found = np.searchsorted(self._keys, socket.astype(np.int64) << _POSITION_BITS | position)
        return np.where(self._sockets[found] == socket, self._parts[found], -1)


@dataclass(frozen=True, eq=False)
class Parts:
    """By part record, retests included."""

    records: pa.Table
    ids: list[str]
    passed: Flags
    failed: Flags
    retests: list[str | None]  # `id` or `place`, for a record that replaces the last one so named
    wafers: list[Hashable]  # a name, an object for a wafer with none, or None off a wafer
    places: list[tuple[int, int] | None]

    @classmethod
    def of(cls, records: dict[str, pa.Table]) -> Self:
        ends = records["PRR"]
        flag = flags(ends, "PART_FLG", _NO_VERDICT)
        passed, failed = (flag & (_FAILED | _NO_VERDICT) == bit for bit in (0, _FAILED))
        wafers = _wafers(records)
        places = _places(ends)
        same_place = (flag & _SAME_PLACE > 0) | _again_on_unnamed_wafer(wafers, places)
        retests = np.where(flag & _SAME_ID, "id", np.where(same_place, "place", np.array(None)))
        return cls(ends, texts(ends, "PART_ID"), passed, failed, retests.tolist(), wafers, places)

    def __len__(self) -> int:
        return len(self.records)

    def as_text(self, lot: str) -> dict[str, pa.Array]:
        """The columns that are not tests, with null for what is unknown, less the empty ones."""
        soft_bins = integers(self.records, "SOFT_BIN", _NO_SOFT_BIN)
        columns = {
            "part_id": pa.array([text or None for text in self.ids]),
            "lot": pa.repeat(lot or None, len(self)),
            "wafer": pa.array([name if isinstance(name, str) else None for name in self.wafers]),
            "x": pa.array([place and place[0] for place in self.places]),
            "y": pa.array([place and place[1] for place in self.places]),
            "site": self.records["SITE_NUM"].combine_chunks(),
            "retest": pa.array(self.retests),
            "hard_bin": self.records["HARD_BIN"].combine_chunks(),
            "soft_bin": pa.array(soft_bins, mask=soft_bins == _NO_SOFT_BIN),
            "result": pa.array([None, "fail", "pass"]).take(self.failed + 2 * self.passed),
        }
        known = (name for name, cells in columns.items() if cells.null_count < len(self))
        return {name: columns[name].cast(pa.string()) for name in known}


def _wafers(records: dict[str, pa.Table]) -> list[Hashable]:
    """Each part's wafer. The name in the closing record (WRR) supersedes the opening one's."""
    marks = sorted(
        (position, head, kind, name)
        for kind in ("WIR", "WRR")
        for position, head, name in zip(
            integers(records[kind], "sequence_number").tolist(),
            integers(records[kind], "HEAD_NUM").tolist(),
            texts(records[kind], "WAFER_ID"),
            strict=True,
        )
    )
    positions, heads = (integers(records["PRR"], name) for name in ("sequence_number", "HEAD_NUM"))
    wafers = np.full(len(heads), None, object)
    for head in np.unique(heads):
        own = [mark for mark in marks if mark[1] == head] or marks
        between: list[Hashable] = []
        for before, after in zip([None, *own], [*own, None], strict=True):
            bounds = ((after, "WRR"), (before, "WIR"))
            names = [mark[3] for mark, kind in bounds if mark and mark[2] == kind]
            between.append(next(filter(None, names), object()) if names else None)
        found = np.searchsorted([mark[0] for mark in own], positions[heads == head])
        wafers[heads == head] = np.array(between, object)[found]
    return list(wafers)


def _places(ends: pa.Table) -> list[tuple[int, int] | None]:
    xs, ys = (integers(ends, name, NO_COORDINATE).tolist() for name in ("X_COORD", "Y_COORD"))
    return [None if NO_COORDINATE in place else place for place in zip(xs, ys, strict=True)]


def _again_on_unnamed_wafer(wafers: list[Hashable], places: list[tuple[int, int] | None]) -> Flags:
    """Only the file's records show where a wafer with no name begins and ends."""
    again, seen = np.zeros(len(wafers), np.bool_), set()
    for part, (wafer, place) in enumerate(zip(wafers, places, strict=True)):
        if wafer and place and not isinstance(wafer, str):
            again[part] = (wafer, place) in seen
            seen.add((wafer, place))
    return again
