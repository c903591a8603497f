"""What a person decided about a wafer's dies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.wafer.groups import Unit, places_of


@dataclass(frozen=True)
class Ink:
    """Dies that must not ship, whatever their results are or will be."""

    lot: str | None
    wafer: str | None
    file: str | None  # where the lot and the wafer do not say which it is
    dies: Sequence[Sequence[int]]  # each its x and y
    message: str

    def is_on(self, unit: Unit) -> bool:
        return (self.lot, self.wafer) == (unit.lot, unit.wafer) and self.file in (None, unit.file)

    @cached_property
    def places(self) -> Indices:
        return places_of(*np.array(self.dies).T)
