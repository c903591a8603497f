"""The wafer step and the limits of holds, as an artifact holds them."""

from dataclasses import asdict
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from chipqa.core.identity import Geometry
from chipqa.core.section import Positive, Section, pack, unpack
from chipqa.store.model_config import (
    FeatureMapConfig,
    GuardConfig,
    load_regression,
    regression_sections,
)
from chipqa.wafer.hold_limits import HoldLimits
from chipqa.wafer.measures.departures import Measure, Scales
from chipqa.wafer.product import TrainedOn
from chipqa.wafer.step import RULE_OF, Screens, WaferStep


class ScaleConfig(Section):
    test: NonNegativeInt
    knee: float
    unit: Positive
    joint: bool


class MeasureConfig(Section):
    """A value for each row. A cut of None rejects nothing."""

    floors: list[Positive]
    tails: list[Positive]
    below: list[Positive | None]
    above: list[Positive | None]


class RegressionConfig(Section):
    theta: list[float]
    feature_map: FeatureMapConfig
    guard: GuardConfig


class ScreensConfig(Section):
    scales: list[ScaleConfig]
    rank: NonNegativeInt
    basis: bytes
    measures: dict[Measure, MeasureConfig]
    regression: RegressionConfig | None


Place = Annotated[list[int], Field(min_length=2, max_length=2)]


class GeometryConfig(Section):
    x_grows: Literal["left", "right"] | None
    y_grows: Literal["up", "down"] | None
    flat: Literal["up", "down", "left", "right"] | None
    die_width: float | None
    die_height: float | None
    reference: Place | None = None
    centre: Place | None = None
    fnloc_zero: Literal["top", "bottom"] | None = None


class WaferConfig(Section):
    screens: ScreensConfig | None
    dpat: Positive | None
    dpat_tests: list[NonNegativeInt]
    holds: HoldLimits | None
    geometry: GeometryConfig
    trained_on: TrainedOn = TrainedOn()


def load_wafer_step(config: WaferConfig | None, tests: int) -> WaferStep:
    """Raises ValueError where the parts do not fit together."""
    if config is None:
        return WaferStep()
    screens = _load_screens(config.screens) if config.screens else None
    levels = config.holds.levels.values() if config.holds else ()
    used = [*config.dpat_tests, *(level.test for own in levels for level in own)]
    if max([*used, *(screens.scales.tests if screens else ())], default=0) >= tests:
        raise ValueError("a screened test is not among the model's")
    dpat_tests, geometry = np.array(config.dpat_tests, np.intp), Geometry.of(dict(config.geometry))
    return WaferStep(screens, config.dpat, dpat_tests, config.holds, geometry, config.trained_on)


def wafer_config(step: WaferStep) -> WaferConfig:
    return WaferConfig(
        screens=_screens_config(step.screens) if step.screens else None,
        dpat=step.dpat,
        dpat_tests=step.dpat_tests.tolist(),
        holds=step.holds,
        geometry=GeometryConfig.model_validate(asdict(step.geometry), strict=False),
        trained_on=step.trained_on,
    )


def _load_screens(config: ScreensConfig) -> Screens:
    rows = np.array([(s.test, s.knee, s.unit, s.joint) for s in config.scales]).reshape(-1, 4)
    scales = Scales(rows[:, 0].astype(np.intp), rows[:, 1], rows[:, 2], rows[:, 3] > 0)
    joint = int(scales.joint.sum())
    floors, tails, cuts = {}, {}, {}
    for measure, size in zip(RULE_OF, (len(rows), len(rows), joint, 1, 2), strict=True):
        own = config.measures.get(measure)
        if own is None or {len(values) for _, values in own} != {size}:
            raise ValueError("a screen does not have one cut for each of its tests")
        floors[measure], tails[measure] = np.array(own.floors), np.array(own.tails)
        sides = np.array([own.below, own.above], float).T
        if not np.isnan(sides).all():
            cuts[measure] = np.nan_to_num(sides, nan=np.inf)
    regression = None
    if fit := config.regression:
        regression = load_regression(fit.theta, fit.feature_map, fit.guard)
        if not all(0 <= int(name) < 2 * len(rows) + joint + 7 for name in regression.tests):
            raise ValueError("the wafer's regression has an unknown feature")
    return Screens(
        scales, unpack(config.basis, joint, config.rank), floors, tails, cuts, regression
    )


def _screens_config(screens: Screens) -> ScreensConfig:
    scales, fit, measures = screens.scales, screens.regression, {}
    for measure, floors in screens.floors.items():
        cuts = screens.cuts.get(measure, np.full((len(floors), 2), np.inf))
        below, above = ([cut if cut < np.inf else None for cut in side] for side in cuts.T.tolist())
        measures[measure] = MeasureConfig(
            floors=floors.tolist(), tails=screens.tails[measure].tolist(), below=below, above=above
        )
    columns = (each.tolist() for each in (scales.tests, scales.knees, scales.units, scales.joint))
    return ScreensConfig(
        scales=[
            ScaleConfig(test=test, knee=knee, unit=unit, joint=joint)
            for test, knee, unit, joint in zip(*columns, strict=True)
        ],
        rank=screens.basis.shape[1],
        basis=pack(screens.basis),
        measures=measures,
        regression=RegressionConfig(**regression_sections(fit)) if fit else None,
    )
