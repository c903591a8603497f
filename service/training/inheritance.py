"""Training on logged chips, where the version that decided them hid the fate of its rejects.

Those count as bad, and the new version must go on rejecting them.
"""

from dataclasses import dataclass, replace

import numpy as np

from service.model.arrays import Flags
from service.model.decision import Model
from service.model.limits import OVER_RANGE, Limits
from service.tables.chips import TrainingChips


@dataclass(frozen=True)
class Parent:
    model: Model
    stopped: Flags  # the chips that it rejects, and that no outcome has shown to be good

    def bequeath(self, limits: Limits, chips: TrainingChips) -> Limits:
        """Its required tests and its ranges, which widen only as far as good chips have been."""
        position = {test: at for at, test in enumerate(self.model.tests)}
        old, at = self.model.guarded_limits, [position[test] for test in limits.tests]
        proven = (np.abs(chips.scores) < OVER_RANGE) & chips.good[:, None]
        lowest = np.min(chips.scores, axis=0, where=proven, initial=np.inf)
        highest = np.max(chips.scores, axis=0, where=proven, initial=-np.inf)
        inherited = {
            test: old.good_over_range[was]
            for test, was in enumerate(at)
            if was in old.good_over_range
        }
        return replace(
            limits,
            required=old.required[at],
            range_low=np.minimum(old.range_low[at], lowest),
            range_high=np.maximum(old.range_high[at], highest),
            good_over_range=inherited | dict(limits.good_over_range),
        )

    def threshold_for(self, model: Model, chips: TrainingChips) -> float:
        """The model's threshold, raised until it accepts none of the stopped chips."""
        probabilities = model.decide(chips.scores[self.stopped]).probabilities
        highest = np.fmax.reduce(probabilities, initial=0.0)
        return min(1.0, max(model.threshold, float(np.nextafter(highest, 2.0))))
