"""One request's decisions, as the API hands them to the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from service.model.arrays import Floats
from service.model.decision import Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")


@dataclass(frozen=True, slots=True)
class Decider:
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]


@dataclass(slots=True)
class ChipAnswer:
    decider: Decider
    chip: Mapping[str, Any]  # {"scores": {...}} as sent, and any of IDENTITY
    reason: int
    probability: float  # NaN for none


@dataclass(slots=True)
class BatchAnswer:
    decider: Decider
    scores: Floats  # (chips, the decider's tests); NaN for null
    # What was sent beside the decider's tests, and IDENTITY: by name, one value or None a chip.
    other_scores: Mapping[str, Floats | Sequence[Any]]
    identity: Mapping[str, Sequence[str | int | None]]
    decisions: Decisions
