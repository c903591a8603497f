"""What decides how files are read: the user's options, and what a model knows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, Protocol, Self

import pydantic.dataclasses

from chipqa.core.errors import InputError, parameter
from chipqa.core.options import Checked, Names, Text, Values
from chipqa.core.specs import TestSpec
from chipqa.model.decision import Model
from chipqa.store.artifact import Artifact, Training


class Frame(Protocol):
    """A table of pandas, polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


FilePath = str | PathLike[str]
GivenBounds = Mapping[str, tuple[float | None, float | None]]
Source = FilePath | Frame | Sequence[FilePath | Frame]


@pydantic.dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions(Checked):
    label: Text = None
    accept: Values = None  # the values that mean good, between commas
    tests: Names = field(default_factory=list)
    exclude: Names = field(default_factory=list)
    limits: Any = None  # files, or `GivenBounds`
    encoding: str | None = None
    labels: Any = None  # a `Source` of later verdicts
    outcome_label: Text = None
    outcome_accept: Values = None
    unlisted: Literal["good"] | None = None  # then later verdicts with no label list bad chips
    layout: FilePath | None = None
    step: Text = None  # which of the files' test steps to train on, or a name for theirs

    def __post_init__(self) -> None:
        if self.step is not None and not self.step.strip():
            raise InputError(f"{parameter('step')} is empty; give the step's name")
        of_labels = self.outcome_label, self.outcome_accept, self.unlisted
        if self.labels is None and of_labels != (None, None, None):
            raise InputError(
                f"{parameter('outcome_label')}, {parameter('outcome_accept')} and "
                f"{parameter('unlisted')} need {parameter('labels', 'FILE')}"
            )


@dataclass(frozen=True, eq=False)
class Expected:
    """What a model looks for in a file that it is to decide."""

    tests: Sequence[TestSpec] = ()
    required: Collection[str] = ()
    training: Training | None = None  # whose label and good value hold in a file that has them
    bin_column: str | None = None
    excluded: Collection[str] = ()
    model: Model | None = None

    @classmethod
    def by(cls, artifact: Artifact) -> Self:
        model = artifact.model
        bins, settled = model.tester.bins, model.tester.settled or ()
        excluded = sorted({test for test, _ in settled} - model.positions.keys())
        required = frozenset(model.required)
        bin_column = bins.column if bins else None
        return cls(artifact.tests, required, artifact.training, bin_column, excluded, model)
