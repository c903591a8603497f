"""The spline feature map: a curve for each input, and radial terms for how inputs act together.

An input is a test, or a combination of tests. Its knots are quantiles of the training chips, and
its level is its score warped, between the knots, to a spread like a bell curve's. The terms are:

- the intercept;
- for each input, one term a knot, which is 1 there and falls straight to 0 at the next knots;
- for each centre, 1 / (1 + d^2), where d is the distance from it in levels, each by its length.

Beyond its outer knots, an input counts as being at them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from chipqa.core.arrays import Floats
from chipqa.core.section import Listed, Positive, as_bytes, check_lengths, stored

_BLOCK_CHIPS = 512  # their radial terms stay in the processor's cache
_PATH_NODES = 32  # for the integral of the radial terms' gradient


@stored
@dataclass(frozen=True)
class Spline:
    """One input: the score of `test`, or else the sum of earlier inputs' levels by `weights`."""

    test: NonNegativeInt | None
    inputs: Listed[NonNegativeInt]
    weights: Listed[float]  # one for each of those
    knots: Listed[float]
    levels: Listed[float]  # at the knots
    length: Positive = 1.0  # in levels, for the radial terms

    def __post_init__(self) -> None:
        check_lengths(len(self.inputs), self.weights)
        if not 0 < len(self.knots) == len(self.levels) or (np.diff(self.knots) <= 0).any():
            raise ValueError("a spline's knots do not rise, each with its level")

    def value(self, columns: Sequence[Floats], levels: Sequence[Floats]) -> Any:
        if self.test is not None:
            return columns[self.test]
        total: Any = 0.0
        for earlier, weight in zip(self.inputs, self.weights, strict=True):
            total = total + weight * levels[earlier]
        return total


def spline_inputs(splines: Sequence[Spline], scores: Floats) -> tuple[list[Floats], Floats]:
    """Each input's values, and the levels as (chips, inputs)."""
    columns, values, levels = list(scores.T), [], list[Floats]()
    for spline in splines:
        values.append(spline.value(columns, levels))
        levels.append(np.interp(values[-1], spline.knots, spline.levels))
    return values, np.array(levels).T


@stored
@dataclass(frozen=True, eq=False, kw_only=True)
class SplineMap:
    tests: Listed[str]
    degree: None = None
    splines: Annotated[Listed[Spline], Field(min_length=1)]
    centres: Annotated[Floats, as_bytes(lambda own: (-1, len(own["splines"])))]  # in levels

    def __post_init__(self) -> None:
        for at, spline in enumerate(self.splines):
            has_source = spline.inputs if spline.test is None else spline.test < len(self.tests)
            if not has_source or any(earlier >= at for earlier in spline.inputs):
                raise ValueError("a spline is neither of a fitted test nor of earlier inputs")

    @cached_property
    def lengths(self) -> list[float]:
        return [spline.length for spline in self.splines]

    @property
    def size(self) -> int:
        return self._starts[-1] + len(self.centres)

    def terms(self, scores: Floats) -> Floats:
        """The design matrix, (chips, terms)."""
        values, levels = spline_inputs(self.splines, scores)
        terms, chips = np.zeros((self.size, len(scores))), np.arange(len(scores))
        terms[0] = 1.0
        for spline, value, start in zip(self.splines, values, self._starts, strict=False):
            place = np.interp(value, spline.knots, np.arange(len(spline.knots)))
            below = np.floor(place).astype(np.intp)
            terms[start + np.ceil(place).astype(np.intp), chips] = place - below
            terms[start + below, chips] = 1 - (place - below)
        terms[self._starts[-1] :] = self._radial(levels).T
        return terms.T

    def logits(self, theta: Floats, scores: Floats) -> Floats:
        """theta . terms, without building the terms."""
        values, levels = spline_inputs(self.splines, scores)
        logits, norms = np.full(len(scores), theta[0]), np.zeros(len(scores))
        for at, heights in enumerate(self._heights(theta)):
            logits += np.interp(values[at], self.splines[at].knots, heights)
            norms += levels[:, at] ** 2 * (1 / self.lengths[at] ** 2)
        points = np.ascontiguousarray(np.column_stack([levels, norms, np.ones(len(scores))]))
        for start in range(0, len(scores), _BLOCK_CHIPS):
            block = slice(start, start + _BLOCK_CHIPS)
            # matvec and vecdot work chip by chip, so they round alike in any batch.
            radial = np.reciprocal(np.matvec(self._expansion, points[block]))
            logits[block] += np.vecdot(radial, theta[self._starts[-1] :])
        return logits

    def contributions(self, theta: Floats, start: Floats, end: Floats) -> Floats:
        """Each test's part of logit(end) - logit(start), by integrated gradients over levels."""
        values, levels = spline_inputs(self.splines, np.array([start, end]))
        step = levels[1] - levels[0]
        parts = self._radial_parts(theta[self._starts[-1] :], levels)
        by_test, heights = np.zeros(len(self.tests)), self._heights(theta)
        for at, spline in reversed(list(enumerate(self.splines))):
            before, after = np.interp(values[at], spline.knots, heights[at])
            part = parts[at] + after - before
            if spline.test is not None:
                by_test[spline.test] += part
            elif (moves := step[list(spline.inputs)] * spline.weights).sum():
                parts[list(spline.inputs)] += part * moves / moves.sum()
        return by_test

    def _radial_parts(self, weights: Floats, ends: Floats) -> Floats:
        nodes, shares = _path_nodes()
        step = ends[1] - ends[0]
        path = ends[0] + np.outer(nodes, step)
        pulls = self._radial(path) ** 2 * weights * shares[:, None]
        slopes = pulls.sum(axis=0) @ self.centres - pulls.sum(axis=1) @ path
        parts: Floats = 2 * slopes * step / np.square(self.lengths)
        # What the quadrature misses is shared out, so that the parts add up exactly.
        before, after = self._radial(ends) @ weights
        if size := np.abs(parts).sum():
            parts += (after - before - parts.sum()) * np.abs(parts) / size
        return parts

    def _radial(self, levels: Floats) -> Floats:
        norms = np.square(levels / self.lengths).sum(axis=1)
        return 1 / (np.column_stack([levels, norms, np.ones(len(levels))]) @ self._expansion.T)

    def _heights(self, theta: Floats) -> list[Floats]:
        return [theta[start:end] for start, end in pairwise(self._starts)]

    @cached_property
    def _starts(self) -> list[int]:
        """Where each input's terms start, and then the radial ones."""
        return list(accumulate((len(spline.knots) for spline in self.splines), initial=1))

    @cached_property
    def _expansion(self) -> Floats:
        """Rows whose product with (levels, their squared norm, 1) is 1 + d^2 for each centre."""
        scaled = self.centres / self.lengths
        norms = np.square(scaled).sum(axis=1)
        rows = np.column_stack([-2 * scaled / self.lengths, np.ones(len(scaled)), 1 + norms])
        return np.asfortranarray(rows)


@cache
def _path_nodes() -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes from 0 to 1, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(_PATH_NODES)
    return (nodes + 1) / 2, weights / 2
