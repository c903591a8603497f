"""What reading files gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from service.model.arrays import Flags, Floats
from service.store.artifact import Source


@dataclass(frozen=True)
class TestSpec:
    """A test, as the file describes it."""

    __test__ = False  # pytest would take it for a class of tests

    name: str
    unit: str | None = None
    low_limit: float | None = None
    high_limit: float | None = None
    title: str | None = None  # what an STDF file calls the test, whose name is its number


@dataclass(frozen=True)
class LeftOut:
    cause: str
    good: int
    bad: int


@dataclass(frozen=True)
class TrainingChips:
    """Labelled chips of both classes, with a finite score for every test."""

    tests: list[TestSpec]
    scores: Floats
    good: Flags
    label: str  # the column that gave `good`
    accept: str  # its value that means good
    sources: list[Source] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # choices made for the user, as sentences


@dataclass(frozen=True)
class Labels:
    """What the files say of each chip. An unlabelled chip is neither good nor bad."""

    column: str
    accept: str
    good: Flags
    bad: Flags


@dataclass(frozen=True)
class ScoringChips:
    """Every chip in the files, in order."""

    ids: Sequence[str]
    scores: Floats  # NaN for missing
    labels: Labels | None = None  # None where the files have no clear label
    notes: list[str] = field(default_factory=list)
