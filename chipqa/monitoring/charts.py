"""A test's histogram, and every test's Cpk, from the log."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from chipqa.core.arrays import Floats
from chipqa.core.capability import capability
from chipqa.core.errors import InputError
from chipqa.core.specs import OVER_RANGE
from chipqa.core.text import listed
from chipqa.model.decision import ACCEPTS
from chipqa.model.limits import Limits
from chipqa.store.artifact import Artifact, Histogram

Scored = Iterable[tuple[Floats, list[list[Any]]]]  # as `Chosen.scored` gives them

_TAIL = 0.1  # of the readings, at each end: fewer are failures, and more are a shift
_MOST_SCORES = 2**24  # in memory at once
_SAMPLE_BINS = 30  # for a sample of at most 600 chips


class Shifted(BaseModel):
    low: float
    high: float
    accepted: list[int]
    rejected: list[int]


class Counts(Histogram):
    """`good` and `bad` are training's chips; `accepted` and `rejected` are the line's."""

    accepted: list[int]
    rejected: list[int]
    unmeasured: int = Field(description="The line's chips that have no score on the test.")
    shifted: Shifted | None = Field(
        description="The line's in bins of their own, if over a tenth lie beyond `low` or `high`."
    )


class Capabilities(BaseModel):
    chips: int = Field(description="That `cpk` is of: all, or the newest of very many.")
    cpk: dict[str, float | None] = Field(description="By test; null with no limit or no spread.")


def position_of(artifact: Artifact, test: str) -> int:
    if test not in artifact.model.tests:
        raise InputError(f"the model's tests are {listed(artifact.model.tests)}")
    return artifact.model.tests.index(test)


def histogram(artifact: Artifact, test: str, chips: Scored) -> Counts:
    """The chips come with their reasons. They get bins of their own if they left training's."""
    trained = _training_histogram(artifact, position_of(artifact, test))
    parts = [(np.empty(0), np.empty(0, np.bool_))]
    parts += ((scores[:, 0], ACCEPTS[reasons]) for scores, (_, reasons) in chips)
    scores, accepted = map(np.concatenate, zip(*parts, strict=True))

    def counts(low: float, high: float) -> Shifted:
        kinds = scores[accepted], scores[~accepted]
        own, others = (binned(some, low, high, len(trained.good) - 2) for some in kinds)
        return Shifted(low=low, high=high, accepted=own, rejected=others)

    own = _own_range(scores, trained)
    return Counts(
        **dict(trained) | dict(counts(trained.low, trained.high)),
        unmeasured=int(np.isnan(scores).sum()),
        shifted=counts(*own) if own else None,
    )


def _training_histogram(artifact: Artifact, test: int) -> Histogram:
    """An artifact of format 1 has none, and its sample of chips stands in."""
    profile = artifact.profiles[test]
    if profile.histogram:
        return profile.histogram
    margin = (profile.max - profile.min) / 10 or abs(profile.min) / 10 or 1.0
    low, high = profile.min - margin, profile.max + margin
    scores, is_good = artifact.sample_scores[:, test], np.array(artifact.sample.good)
    good, bad = (binned(scores[of], low, high, _SAMPLE_BINS) for of in (is_good, ~is_good))
    return Histogram(low=low, high=high, good=good, bad=bad)


def binned(scores: Floats, low: float, high: float, bins: int) -> list[int]:
    """Equal bins, after one for all lower scores and before one for all higher.

    A score on an edge belongs to the bin above it.
    """
    edges = [-np.inf, *np.linspace(low, high, bins + 1), np.inf]
    counts: list[int] = np.histogram(scores, edges)[0].tolist()
    return counts


def _own_range(scores: Floats, trained: Histogram) -> tuple[float, float] | None:
    readings = scores[np.abs(scores) < OVER_RANGE]
    if not len(readings):
        return None
    low, high = np.quantile(readings, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    if trained.low <= low and high < trained.high:
        return None
    usual = (trained.high - trained.low) / 2
    margin = max(min(high - low, usual) or usual, (high - low) / 10, abs(high) * 1e-9)
    return low - margin, high + margin


def capabilities(limits: Limits, chips: Scored) -> Capabilities:
    parts, room = [np.empty((0, len(limits.tests)))], _MOST_SCORES // len(limits.tests)
    for part, _ in chips:
        parts.append(part[:room])
        if (room := room - len(part)) <= 0:
            break
    scores = (np.concatenate([part[:, at] for part in parts]) for at in range(len(limits.tests)))
    found = map(capability, scores, limits.low.tolist(), limits.high.tolist())
    cpk = {test: each and each.cpk for test, each in zip(limits.tests, found, strict=True)}
    return Capabilities(chips=sum(map(len, parts)), cpk=cpk)
