"""A product, and the test steps that its wafers go through."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from chipqa.core.arrays import Indices
from chipqa.core.section import Section
from chipqa.core.steps import is_same_step
from chipqa.wafer.groups import places_of, union_of


def _whole_pairs(packed: bytes) -> bytes:
    if len(packed) % 8:
        raise ValueError("the places are not pairs of x and y")
    return packed


class Step(Section):
    """One insertion, such as hot sort, as training saw it."""

    name: str | None  # the user's
    stated: str | None  # the datalogs'
    programs: list[str]
    on_wafers: bool
    places: Annotated[bytes, AfterValidator(_whole_pairs)]  # each x and y, as 32-bit integers
    most_untested: int = Field(ge=0)  # of those places, on an ordinary wafer
    datalogged: float = Field(ge=0, le=1)  # the usual share of the passing dies that have scores

    @property
    def called(self) -> str | None:
        return self.name or self.stated

    def is_called(self, stated: str | None) -> bool:
        names = filter(None, (self.stated, self.name))
        return any(stated and is_same_step(stated.casefold(), name.casefold()) for name in names)

    def is_met_by(self, other: "Step") -> bool:
        """Whether two models are of one step: by the user, the datalogs or the programs."""
        if self.name and other.name:
            return _folded(self.name) == _folded(other.name)
        if self.stated and other.stated:
            return other.is_called(self.stated)
        if self.programs and other.programs:
            return not set(self.programs).isdisjoint(other.programs)
        return self is other or not self.called


def _folded(name: str | None) -> str | None:
    return name and name.casefold()


class TrainedOn(Section):
    """What a model is of. One of an earlier format does not know."""

    product: str | None = None  # None leaves it to the model's name
    part_types: list[str] = []  # noqa: RUF012 (pydantic copies it)
    steps: list[Step] = []  # noqa: RUF012

    def step_of(self, stated: str | None) -> Step | None:
        """A model of one step takes chips for that step's, unless both state it, and differ."""
        if len(self.steps) == 1 and None in (stated, self.steps[0].stated):
            return self.steps[0]
        return next((s for s in self.steps if s.stated == stated or s.is_called(stated)), None)

    def has_step(self, stated: str | None) -> bool | None:
        """Whether the model is of this step. None where the datalog or the model does not say."""
        if any(step.is_called(stated) for step in self.steps):
            return True
        return False if stated and self.steps and all(s.stated for s in self.steps) else None

    def has_steps_of(self, other: "TrainedOn") -> bool:
        return all(any(map(step.is_met_by, self.steps)) for step in other.steps)

    def step_name(self, stated: str | None) -> str | None:
        step = self.step_of(stated)
        return step.name if step and step.name else stated

    def has_part(self, part_type: str | None) -> bool | None:
        """Whether it is of this part type; None where the datalog or the model does not say."""
        known = {name.casefold() for name in (*self.part_types, self.product) if name}
        if part_type and part_type.casefold() in known:
            return True
        return False if part_type and self.part_types else None


@dataclass(frozen=True)
class Product:
    """What is sold, by all its live models."""

    name: str
    models: Mapping[str, TrainedOn]  # by name
    good_bins: Collection[str] = ()
    titles: Mapping[str, str] = field(default_factory=dict)  # by test, as messages call it

    @cached_property
    def steps(self) -> list[tuple[str, Step]]:
        """The steps that its wafers need, each with its model's name."""
        every = ((name, step) for name, model in self.models.items() for step in model.steps)
        return [(name, step) for name, step in every if step.on_wafers]

    @cached_property
    def places(self) -> Indices:
        """The places of a whole wafer, or none if training did not learn them."""
        packed = b"".join(step.places for _, step in self.steps)
        return union_of([places_of(*np.frombuffer(packed, "<i4").reshape(-1, 2).T)])

    @property
    def most_untested(self) -> int:
        """A step may skip what an earlier one failed, so the fullest step sets the limit."""
        return min((step.most_untested for _, step in self.steps if step.places), default=0)
