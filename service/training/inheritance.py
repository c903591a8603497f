"""Training on logged chips, where the version that decided them hid the fate of its rejects.

Those count as bad, and the new version must go on rejecting them.
"""

from dataclasses import dataclass, replace

import numpy as np

from service.model.arrays import Floats
from service.model.decision import Model
from service.model.limits import OVER_RANGE, Limits
from service.tables.chips import TrainingChips


@dataclass(frozen=True)
class Parent:
    """The version that decided the chips, which has the same tests as they do."""

    model: Model
    stopped: Floats  # the scores of chips that it rejects, and that no outcome has shown good

    def passed_on(self, limits: Limits, chips: TrainingChips) -> Limits:
        """Its required tests and its ranges, which widen only as far as good chips have been."""
        old = self.model.guarded_limits
        proven = (np.abs(chips.scores) < OVER_RANGE) & chips.good[:, None]
        lowest = np.min(chips.scores, axis=0, where=proven, initial=np.inf)
        highest = np.max(chips.scores, axis=0, where=proven, initial=-np.inf)
        return replace(
            limits,
            required=old.required,
            range_low=np.minimum(old.range_low, lowest),
            range_high=np.maximum(old.range_high, highest),
            good_over_range={**old.good_over_range, **limits.good_over_range},
        )

    def threshold_for(self, model: Model) -> float:
        """The model's threshold, raised until it accepts none of the stopped chips."""
        probabilities = model.decide(self.stopped).probabilities
        highest = np.fmax.reduce(probabilities, initial=0.0)
        return min(1.0, max(model.threshold, float(np.nextafter(highest, 2.0))))
