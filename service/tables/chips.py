"""What reading files gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from service.model.arrays import Flags, Floats, Indices
from service.store.artifact import Source

if TYPE_CHECKING:
    import pyarrow as pa

# By field, a value or null for each chip; a field that no chip has is left out. `chip_id`, `lot`,
# `wafer`, `site` and `file` are text, and `x` and `y` are whole numbers.
Identity = dict[str, "pa.ChunkedArray"]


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
    """Every chip that has a label and any score. At least one is good."""

    tests: list[TestSpec]  # all that the model is to know, in the file's order
    scores: Floats  # NaN for missing
    good: Flags
    label: str  # the column that gave `good`
    accept: str  # its value that means good
    sources: list[Source] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # choices made for the user, as sentences
    identity: Identity = field(default_factory=dict)
    named: tuple[str, ...] = ()  # by --tests, as `tests` spells them: to be fitted and required
    given_limits: frozenset[tuple[str, str]] = frozenset()  # (test, "low" or "high"), by --limits
    unmeasured: int = 0  # chips with no score at all, which are not among these
    label_position: int | None = None  # in a file with no header, from 0
    objections: list[str] = field(default_factory=list)  # to follow "Held back because"
    joined: dict[str, int] | None = None  # rows of --labels: matched, unmatched and conflicting

    def numbered_by(self, *fields: str) -> Indices:
        """A number for each chip, from 0, shared by the chips that agree in these fields."""
        numbers = np.zeros(len(self.good), np.intp)
        for name in (name for name in fields if name in self.identity):
            encoded = (
                self.identity[name].cast("string").combine_chunks().dictionary_encode("encode")
            )
            pairs = numbers * len(encoded.dictionary) + np.asarray(encoded.indices)
            numbers = np.unique(pairs, return_inverse=True)[1]
        return numbers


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
    identity: Identity = field(default_factory=dict)


@dataclass(frozen=True)
class OutcomeFile:
    """A file of later verdicts, as from final test, burn-in or returns."""

    path: Path
    label: str | None = None
    accept: str | None = None
    unlisted_good: bool = False  # then a file with no label is a list of bad chips


@dataclass(frozen=True)
class Outcomes:
    """The rows of an OutcomeFile that give a verdict. Each has a `chip_id`, or `x` and `y`."""

    identity: Identity  # as the file spells it
    good: Flags
    stage: "pa.ChunkedArray | None"  # text or null, where the file has such a column
    label: str
    accept: str
    id_name: str | None  # the column that gave `chip_id`
    unlisted_good: bool
    notes: list[str]


def has_any_score(scores: Floats) -> Flags:
    found: Flags = ~np.isnan(scores[:, 0])
    doubtful = np.flatnonzero(~found)  # nearly every chip has the first
    found[doubtful] = ~np.isnan(scores[doubtful]).all(axis=1)
    return found
