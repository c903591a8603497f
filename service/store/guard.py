"""The guard as an artifact holds it."""

import numpy as np
from pydantic import Field, NonNegativeInt

from service.model.guard import Guard
from service.model.neighbourhood import Gap, Neighbourhood
from service.store.section import Positive, Section, pack, unpack


class NeighbourhoodConfig(Section):
    middle: list[float]
    widths: list[Positive]
    anchors: bytes = Field(min_length=1)
    radius: Positive


class GapConfig(Section):
    tests: list[NonNegativeInt] = Field(min_length=1)  # positions among the fitted tests
    weights: list[float]
    low: float
    high: float


class GuardConfig(Section):
    low: list[float]
    high: list[float]
    centre: list[float]
    whitening: bytes
    radius: Positive
    neighbourhood: NeighbourhoodConfig | None = None  # None in format 1
    gaps: list[GapConfig] = []  # noqa: RUF012 (pydantic copies it)


def load_guard(config: GuardConfig, tests: int) -> Guard:
    """Raises ValueError where the parts do not fit together."""
    check_one_each(tests, config.low, config.high, config.centre)
    return Guard(
        tuple(config.low),
        tuple(config.high),
        tuple(config.centre),
        unpack(config.whitening, tests, tests),
        config.radius,
        _load_neighbourhood(config.neighbourhood, tests) if config.neighbourhood else None,
        tuple(_load_gap(gap, tests) for gap in config.gaps),
    )


def guard_config(guard: Guard) -> GuardConfig:
    return GuardConfig(
        low=list(guard.low),
        high=list(guard.high),
        centre=list(guard.centre),
        whitening=pack(guard.whitening),
        radius=guard.radius,
        neighbourhood=_neighbourhood_config(guard.neighbourhood) if guard.neighbourhood else None,
        gaps=[_gap_config(gap) for gap in guard.gaps],
    )


def check_one_each(tests: int, *lists: list[float]) -> None:
    if any(len(values) != tests for values in lists):
        raise ValueError("a list does not have one value for each fitted test")


def _load_neighbourhood(config: NeighbourhoodConfig, tests: int) -> Neighbourhood:
    check_one_each(tests, config.middle, config.widths)
    anchors = unpack(config.anchors, -1, tests)
    return Neighbourhood(np.array(config.middle), np.array(config.widths), anchors, config.radius)


def _neighbourhood_config(near: Neighbourhood) -> NeighbourhoodConfig:
    return NeighbourhoodConfig(
        middle=near.middle.tolist(),
        widths=near.widths.tolist(),
        anchors=pack(near.anchors),
        radius=near.radius,
    )


def _load_gap(config: GapConfig, tests: int) -> Gap:
    if max(config.tests) >= tests:
        raise ValueError("a gap is not in the fitted tests")
    return Gap(tuple(zip(config.tests, config.weights, strict=True)), config.low, config.high)


def _gap_config(gap: Gap) -> GapConfig:
    tests, weights = zip(*gap.weights, strict=True)
    return GapConfig(tests=list(tests), weights=list(weights), low=gap.low, high=gap.high)
