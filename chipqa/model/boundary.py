"""Decisions over a grid of two tests, and the line between accept and reject."""

from dataclasses import dataclass

import contourpy
import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.model.decision import Model


@dataclass(frozen=True)
class Boundary:
    probability: Floats  # rows by y; NaN outside the guard
    accept: Flags
    contours: list[Floats]  # each (points, 2)


def boundary(
    model: Model, fixed: Floats, x: int, xs: Floats, y: int | None, ys: Floats
) -> Boundary:
    """Vary tests number `x` and `y` (None for a model of one test); hold the rest at `fixed`."""
    probability = np.empty((len(ys), len(xs)))
    accept = np.empty(probability.shape, dtype=bool)
    rows_at_once = max(1, 2**20 // (len(xs) * len(fixed)))
    for start in range(0, len(ys), rows_at_once):
        rows = slice(start, start + rows_at_once)
        scores = np.tile(fixed, (len(ys[rows]), len(xs), 1))
        scores[:, :, x] = xs
        if y is not None:
            scores[:, :, y] = ys[rows, None]
        decisions = model.decide(scores.reshape(-1, len(fixed)))
        probability[rows] = decisions.probabilities.reshape(-1, len(xs))
        accept[rows] = decisions.accepted.reshape(-1, len(xs))
    return Boundary(probability, accept, _outline(model, xs, ys, probability))


def _outline(model: Model, xs: Floats, ys: Floats, probability: Floats) -> list[Floats]:
    """The edge of the accepted region, which follows the guard where the guard cuts it."""
    if min(probability.shape) < 2:
        return []
    generator = contourpy.contour_generator(xs, ys, np.nan_to_num(probability, nan=0.0))
    return [np.asarray(line) for line in generator.lines(model.threshold + model.retest_band)]
