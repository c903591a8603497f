"""Logged chips: how one is told from another, and the blocks that they are read in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Codes, Flags, Floats
from chipqa.core.identity import canonical_id
from chipqa.log.stored import Found, StoredRecord, to_datetime
from chipqa.model.decision import Reason

NO_COORDINATE = None, -32768  # the second is STDF's
NO_STAGE = "unstated"  # the stage of an outcome that names none
MAX_STAGE = 64  # characters


class Chip(NamedTuple):
    """Ids and coordinates often start afresh in each lot and wafer, so those are part of them."""

    lot: str | None = None
    wafer: str | None = None
    chip_id: str | None = None
    x: int | None = None
    y: int | None = None

    @property
    def is_placed(self) -> bool:
        on_wafer = bool(self.lot or self.wafer)
        return on_wafer and self.x not in NO_COORDINATE and self.y not in NO_COORDINATE

    @property
    def key(self) -> "Chip | None":
        """What all decisions on this chip share. None if nothing tells it from other chips."""
        if self.chip_id:
            return Chip(self.lot, self.wafer, self.chip_id)
        return self._replace(chip_id=None) if self.is_placed else None

    def canonical(self) -> "Chip":
        """The same, however a tool has spelt it."""
        x, y = (self.x, self.y) if self.is_placed else (None, None)
        chip_id = (canonical_id(self.chip_id) or self.chip_id) if self.chip_id else None
        return Chip(*canonical_wafer(self.lot, self.wafer), chip_id, x, y)

    def __str__(self) -> str:
        given = self._asdict().items()
        return ", ".join(f"{field} {value!r}" for field, value in given if value is not None)


@lru_cache(maxsize=1_024)
def canonical_wafer(lot: str | None, wafer: str | None) -> tuple[str | None, str | None]:
    return canonical_id(lot or "") or None, canonical_id(wafer or "") or None


def chips_of(record: StoredRecord) -> list[Chip]:
    return list(map(Chip, *map(record.identity, Chip._fields)))


@dataclass(frozen=True)
class LoggedChips:
    """Some chips, newest first, each by its last decision."""

    found: Sequence[Found]
    good: Flags  # by the chip's outcomes; a chip that has none is neither good nor bad
    bad: Flags

    def __len__(self) -> int:
        return len(self.good)

    def scores(self, tests: Sequence[str]) -> Floats:
        """(chips, tests), with NaN where no number was sent."""
        parts = [record.scores_for(tests).take(at, axis=0) for record, at in self.found]
        return np.concatenate(parts)

    def identity(self, field: str) -> list[Any]:
        """A value or None for each chip: text for all but x and y."""
        return column_in(self.found, field)

    @cached_property
    def reasons(self) -> Codes:
        """As numbered by `Reason`: 0 was accepted."""
        codes = b"".join(bytes(map(record.reasons.__getitem__, at)) for record, at in self.found)
        return np.frombuffer(codes, np.uint8)

    @cached_property
    def failed_tests(self) -> list[str | None]:
        return [record.failed_tests[at] for record, positions in self.found for at in positions]

    @cached_property
    def unmeasured(self) -> Flags:
        """The chips with no score at all, such as dies that were not datalogged."""
        if not (self.reasons == Reason.no_measurement).any():
            return np.zeros(len(self), np.bool_)
        parts = [np.isnan(record.scores).all(axis=1).take(at) for record, at in self.found]
        return np.concatenate(parts)

    @cached_property
    def versions(self) -> NDArray[np.str_]:
        """The version that decided each chip."""
        return self._for_each_chip([record.version for record, _ in self.found])

    @cached_property
    def times(self) -> NDArray[np.int64]:
        return self._for_each_chip([record.time for record, _ in self.found])

    @cached_property
    def names(self) -> list[str]:
        """What to call each chip: its id, or else when it was decided."""
        places = ((record.time, at) for record, positions in self.found for at in positions)
        return [
            chip_id or f"{to_datetime(time).isoformat()}#{at}"
            for chip_id, (time, at) in zip(self.identity("chip_id"), places, strict=True)
        ]

    def _for_each_chip(self, by_record: list[Any]) -> NDArray[Any]:
        return np.repeat(by_record, [len(positions) for _, positions in self.found])


def column_in(found: Sequence[Found], field: str) -> list[Any]:
    values: list[Any] = []
    for record, positions in found:
        values += map(record.identity(field).__getitem__, positions)
    return values
