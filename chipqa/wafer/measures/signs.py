"""Whether a die left a trace: the measures on which it stands out as few ordinary dies do on any.

Among hundreds of tests every die is extreme on one. So a die's distance is set against the
greatest that each ordinary die has, once each row's long tail is allowed for.
"""

from collections.abc import Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.wafer.measures.departures import Measure, Sigmas
from chipqa.wafer.measures.scales import tail_ratios

CHANCE = 0.025  # the share of ordinary dies that may seem to have left a trace
_LEAST_SIZE = 2.0  # however rare: one step of a coarse test is no trace
_CLEAR_SIZE = 3.5  # once a die has left a trace, any row on which it has this size counts too


class Sign(NamedTuple):
    """Where a die is on one row of a measure."""

    measure: Measure
    row: int
    distance: float  # in sigmas, negative for a low score
    size: float  # the same with no sign, and less the row's long tail
    loss: float  # the share of the ordinary dies that a cut there would reject
    chance: float  # that an ordinary die has such a size on any row

    def cost(self) -> tuple[float, float]:
        """The key to sort by. Of two that lose as much, the clearer comes first."""
        return self.loss, -self.size


def cuttable(measure: Measure, sigmas: Floats) -> Floats:
    """The sigmas, with 0 where no screen cuts: nearer than usual, and on the second ring."""
    own = np.nan_to_num(sigmas[:1] if measure == "failures" else sigmas)
    return own.clip(0) if measure == "distance" else own


class Ordinary:
    """The good dies that a return is compared with."""

    def __init__(self, sigmas: Sigmas, among: Flags) -> None:
        self._sigmas, self._among = sigmas, among
        # A defect that is rare enough to leave a trace does not lengthen its own row's tail.
        self.tails = {m: tail_ratios(own, among, CHANCE) for m, own in sigmas.items()}
        self._ends = dict[tuple[Measure, int, bool], tuple[Indices, Floats]]()
        self.count = int(among.sum())

    def signs(self, die: Sigmas, elsewhere: Sequence["Ordinary"] = ()) -> list[Sign]:
        """The cheapest first, and none if the die left no trace. Each of `die` is (rows,).

        A die has further chances to stand out at the other steps, which are `elsewhere`.
        """
        if self.farthest(die, elsewhere).chance > CHANCE:
            return []
        found = list[Sign]()
        for measure, own in die.items():
            sizes = self._sizes(measure, own)
            counts = (sizes > _CLEAR_SIZE) | (self._chances(sizes, elsewhere) <= CHANCE)
            counts &= sizes > _LEAST_SIZE
            found += (self._sign(measure, row, die, elsewhere) for row in np.flatnonzero(counts))
        return sorted(found, key=Sign.cost)

    def farthest(self, die: Sigmas, elsewhere: Sequence["Ordinary"] = ()) -> Sign:
        """The row on which the die is farthest out, whether that is a trace or not."""
        sizes = {measure: self._sizes(measure, own) for measure, own in die.items()}
        measure = max(sizes, key=lambda each: sizes[each].max(initial=-1))
        return self._sign(measure, sizes[measure].argmax(), die, elsewhere)

    def beyond(self, measure: Measure, row: int, distance: float) -> Indices:
        """The dies that are at least so far out on that side, the farthest first.

        Only each row's ends are kept, as no sign is nearer, and there may be thousands of returns.
        """
        if (end := (measure, row, distance < 0)) not in self._ends:
            inward = np.nan_to_num(self._sigmas[measure][row]) * (1 if distance < 0 else -1)
            dies = np.flatnonzero(self._among & (inward < -1))
            dies = dies[np.argsort(inward[dies])[: ceil(2 * CHANCE * self.count)]]
            self._ends[end] = dies, inward[dies]
        dies, inward = self._ends[end]
        return dies[: np.searchsorted(inward, -abs(distance), "right")]

    def _chances(self, sizes: Floats, elsewhere: Sequence["Ordinary"]) -> Floats:
        """The die itself counts among those that are as far, so no chance is 0."""
        as_far = [
            1 - np.searchsorted(each.greatest, sizes) / (each.count + 1)
            for each in (self, *elsewhere)
        ]
        chances: Floats = np.sum(as_far, axis=0).clip(max=1)
        return chances

    def _sign(
        self, measure: Measure, row: np.intp, die: Sigmas, elsewhere: Sequence["Ordinary"]
    ) -> Sign:
        distance, size = float(die[measure][row]), float(self._sizes(measure, die[measure])[row])
        beyond = len(self.beyond(measure, int(row), distance))
        chance = self._chances(np.array([size]), elsewhere).item()
        return Sign(measure, int(row), distance, size, beyond / max(self.count, 1), chance)

    def _sizes(self, measure: Measure, sigmas: Floats) -> Floats:
        own = cuttable(measure, sigmas)
        sizes: Floats = np.abs(own) / self.tails[measure][: len(own)]
        return sizes

    @cached_property
    def greatest(self) -> Floats:
        """Each die's greatest size, rising. Row by row, as all at once may take gigabytes."""
        greatest = np.zeros(len(self._among))
        for measure, sigmas in self._sigmas.items():
            for row in range(1 if measure == "failures" else len(sigmas)):
                own = np.abs(cuttable(measure, sigmas[row : row + 1])[0])
                np.maximum(greatest, own / self.tails[measure][row], out=greatest)
        return np.sort(greatest[self._among])
