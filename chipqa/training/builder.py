"""Puts a model together from some of the chips: from all for the line, from fewer for a fold."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.core.specs import REQUIRED_SHARE
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.model.regression import Regression, sigmoid
from chipqa.training.inheritance import Parent
from chipqa.training.inputs import (
    PartAverage,
    fit_guard,
    limited,
    part_average_tests,
    with_ranges,
)
from chipqa.training.options import Options
from chipqa.training.selection import Fit


@dataclass(frozen=True)
class Builder:
    chips: Chips
    options: Options
    limits: Limits
    in_spec: Flags
    parent: Parent | None = None

    @property
    def has_limits(self) -> bool:
        """Whether it has limits, or anything else that stops chips without a fit."""
        options = self.options
        return bool(limited(self.limits).any() or options.pat or options.screens_wafers)

    @property
    def needs_a_fit(self) -> bool:
        """Whether limits alone would stop nothing, or less than the version before."""
        return not self.has_limits or bool(self.parent and self.parent.model.fitted)

    @cached_property
    def pat_tests(self) -> Flags:
        return part_average_tests(self.chips, self.options.pat_tests)

    @cached_property
    def latent(self) -> Flags | None:
        return self.chips.latent(self.in_spec)

    @property
    def targets(self) -> Flags:
        """The bad chips that the model is there to stop, and that a guarantee is about."""
        return ~self.chips.good if self.latent is None else self.latent

    @property
    def target_name(self) -> str:
        return "bad chip" if self.latent is None else "latent failure"

    def limits_only(self, seen: Flags) -> Model:
        """A model with no fit. No threshold makes it reject a chip in spec, as all look alike."""
        regression = self.constant(seen)
        level = floor(1e6 * sigmoid(regression.theta[0])) / 1e6 or 1e-300
        return replace(
            self.around(regression, seen),
            threshold=min(self.options.stated_threshold, level),
            retest_band=0.0,
        )

    def constant(self, seen: Flags) -> Regression:
        good, bad = self._counts(seen)
        return Regression.constant(log(good / bad))

    def constant_variance(self) -> Floats:
        return np.array([[sum(1 / count for count in self._counts(self.in_spec))]])

    def _counts(self, seen: Flags) -> tuple[float, float]:
        """The good and bad chips in spec, with half a chip more to keep their odds finite."""
        good = self.chips.good[seen & self.in_spec]
        return float(good.sum()) + 0.5, float((~good).sum()) + 0.5

    def fitted(self, fit: Fit, rows: Flags, shift: float) -> Regression:
        """A fit to these chips, with its guard. The `shift` is added to its intercept."""
        theta = (float(fit.theta[0]) + shift, *fit.theta[1:].tolist())
        if not fit.features.tests:
            return Regression.constant(theta[0])
        guard = fit_guard(self.scores(rows, fit.features.tests), self.chips.good[rows])
        return Regression(theta, fit.features, guard)

    def around(self, regression: Regression, seen: Flags) -> Model:
        """The regression, behind the limits and the ranges of the tests that it does not guard."""
        chips, options = self.chips, self.options
        fitted = np.isin(self.limits.tests, regression.tests)
        required = self.limits.required | fitted
        is_open = not (chips.reading.named or self.parent)
        lacking = np.count_nonzero(self._gaps[:, required].any(axis=1))
        if is_open and 1 - lacking / chips.good.sum() < REQUIRED_SHARE:
            required &= fitted | limited(self.limits)
        good, bad = seen & chips.good, seen & self.in_spec & ~chips.good
        limits = with_ranges(self.limits, chips.scores, good, bad, fitted)
        if options.pat is not None and good.any():
            part_average = PartAverage.of(chips.scores, good, self.pat_tests, options.pat)
            limits = part_average.applied_to(limits)
        limits = replace(limits, required=required)
        return Model(limits, regression, options.stated_threshold, options.retest_band)

    def scores(self, rows: Flags, tests: tuple[str, ...]) -> Floats:
        if rows.all() and tests == self.limits.tests:
            return self.chips.scores
        return self.chips.scores[np.ix_(rows, np.isin(self.limits.tests, tests))]

    @cached_property
    def _gaps(self) -> Flags:
        """For each good chip that lacks a score, the tests that it lacks."""
        lacks_any = ~np.isfinite(self.chips.scores).all(axis=1)
        return ~np.isfinite(self.chips.scores[self.chips.good & lacks_any])
