"""Training on logged chips, where the version that decided them hid the fate of its rejects.

Those count as bad, and the new version must go on rejecting them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST, OVER_RANGE
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.training.options import Options
from chipqa.training.wafer import WaferFit
from chipqa.wafer.step import WaferStep

_SET_THE_THRESHOLD = "threshold", "escape_cost", "max_escape_rate"


def inherited_options(options: Options, parents: Mapping[str, Any]) -> Options:
    """The options, with the parent's threshold and retest band unless others are given."""
    if all(getattr(options, name) is None for name in _SET_THE_THRESHOLD):
        stated: dict[str, Any] = {name: parents.get(name) for name in _SET_THE_THRESHOLD}
        options = replace(options, **stated)
    return replace(options, retest_band=options.retest_band or parents.get("retest_band") or 0.0)


@dataclass(frozen=True)
class Parent:
    """The version that decided the chips, which has the same tests as they do."""

    model: Model
    wafer_step: WaferStep
    stopped: Floats  # the scores of chips that it rejects, and that no outcome has shown good
    others: Floats  # those of them that are not among the training chips

    def passed_on(self, limits: Limits, chips: Chips) -> Limits:
        """Limits with the parent's required tests and ranges, widened to where good chips were."""
        old = self.model.guarded_limits
        proven = (np.abs(chips.scores) < OVER_RANGE) & chips.good[:, None]
        lowest = np.min(chips.scores, axis=0, where=proven, initial=np.inf)
        highest = np.max(chips.scores, axis=0, where=proven, initial=-np.inf)
        if not self.model.fitted:  # then no threshold can stand in for a range
            stopped, high, low = self.stopped, old.range_high, old.range_low
            above = np.min(stopped, axis=0, where=stopped > high, initial=np.inf)
            below = np.max(stopped, axis=0, where=stopped < low, initial=-np.inf)
            highest = np.minimum(highest, np.nextafter(above, -np.inf))
            lowest = np.maximum(lowest, np.nextafter(below, np.inf))
        return replace(
            limits,
            required=old.required,
            range_low=np.minimum(old.range_low, lowest),
            range_high=np.maximum(old.range_high, highest),
            good_over_range=tuple(
                own or earlier
                for own, earlier in zip(limits.good_over_range, old.good_over_range, strict=True)
            ),
        )

    def wafer_fit(self, chips: Chips) -> WaferFit:
        """The parent's screens and holds: the chips that have outcomes are seldom whole wafers."""
        text = "the deciding version's screens and holds, which the figures below leave out"
        rejected = np.zeros(len(chips), np.bool_)
        return WaferFit(self.wafer_step, rejected, facts=[("Wafer step", text)])

    def of_its_product(self, fit: WaferFit, product: str | None) -> WaferFit:
        """Logged chips show too little of the part, its steps and its wafers to learn them anew."""
        old = self.wafer_step
        trained_on = old.trained_on.model_copy(
            update={"product": product or old.trained_on.product}
        )
        return replace(fit, step=replace(fit.step, trained_on=trained_on, geometry=old.geometry))

    def examples(self, tests: tuple[str, ...]) -> Floats:
        """The scores on these tests of the other stopped chips that no limit or range stops.

        Unless the fit learns that they are bad, only a very high threshold would reject them.
        """
        by_the_fit = self.model.decide(self.others).failed_tests == NO_TEST
        scores = self.others[np.ix_(by_the_fit, np.isin(self.model.tests, tests))]
        examples: Floats = scores[(np.abs(scores) < OVER_RANGE).all(axis=1)]
        return examples

    def threshold_for(self, model: Model) -> float:
        """The model's threshold, raised until it accepts none of the stopped chips."""
        probabilities = model.decide(self.stopped).probabilities
        highest = np.fmax.reduce(probabilities, initial=0.0)
        return min(1.0, max(model.threshold, float(np.nextafter(highest, 2.0))))
