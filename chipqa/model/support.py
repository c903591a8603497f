"""The scores that are near a training chip. Unlike an ellipsoid, it can have holes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import NonNegativeInt

from chipqa.core.arrays import Flags, Floats
from chipqa.core.section import (
    Listed,
    Numbers,
    Positive,
    Positives,
    as_bytes,
    check_lengths,
    stored,
)

_FARTHEST = 4.0  # widths; `compressed` draws a long tail in to this
_FIRST_ANCHORS = 16  # among many tests, most chips are near one of these
_CELLS = 128  # along each side of the lookup table for two tests
_ROUNDING = 1e-9
_BLOCK_CHIPS = 512  # their distances stay in the processor's cache


def compressed(scores: Floats, middle: Floats, widths: Floats) -> Floats:
    """Scores in widths from the middle, with the tails drawn in, as chips there lie far apart."""
    offsets = np.subtract(scores, middle, order="C") / widths
    points: Floats = offsets / np.sqrt(1 + offsets * offsets / _FARTHEST**2)
    return points


@stored
@dataclass(frozen=True)
class Gap:
    """An empty range between two populations, of one test or of a weighted sum of tests."""

    tests: Listed[NonNegativeInt]  # positions among the fitted tests
    weights: Listed[float]
    low: float
    high: float

    def __post_init__(self) -> None:
        check_lengths(len(self.tests), self.weights)

    def excludes(self, scores: Floats) -> Any:
        """Whether the chips lie outside the gap."""
        total: Any = 0.0
        for test, weight in zip(self.tests, self.weights, strict=True):
            total = total + weight * scores[:, test]
        return (total <= self.low) | (total >= self.high)


@stored
@dataclass(frozen=True, eq=False)
class Support:
    """A chip is inside when its compressed scores are within `radius` of an anchor's."""

    middle: Numbers
    widths: Positives
    # Compressed: training chips that stand for all the rest.
    anchors: Annotated[Floats, as_bytes(lambda own: (-1, len(own["middle"])))]
    radius: Positive

    def contains(self, scores: Floats, among: Flags) -> Flags:
        """Which of the (chips, tests) scores are inside, and `among` those asked about."""
        inside = among & (self._surely_contains(scores) if scores.shape[1] <= 2 else False)
        unsure = (among ^ inside).nonzero()[0]
        for start in range(0, len(unsure), _BLOCK_CHIPS):
            chips = unsure[start : start + _BLOCK_CHIPS]
            points = compressed(scores[chips], self.middle, self.widths)
            for group in self._groups:
                inside[chips] = near = _is_near(points, *group)
                if near.all():
                    break
                chips, points = chips[~near], points[~near]
        return inside

    @cached_property
    def _groups(self) -> list[tuple[Floats, Floats]]:
        """|point - anchor| <= radius is the same as 2 anchor . point + room >= |point|^2."""
        first = _FIRST_ANCHORS if len(self.middle) > 2 else 0  # else the lookup has seen to most
        return [
            (np.asfortranarray(2 * group), self.radius**2 - np.vecdot(group, group))
            for group in np.split(self.anchors, [first])
            if len(group)
        ]

    def _surely_contains(self, scores: Floats) -> Flags:
        starts, rates, sure = self._lookup
        x, y = (
            np.fmin(np.fmax((scores[:, test] - start) * rate, 0), _CELLS - 1).astype(np.intp)
            for test, start, rate in zip((0, -1), starts, rates, strict=True)
        )
        return sure.take(x * _CELLS + y)

    @cached_property
    def _lookup(self) -> tuple[list[float], list[float], Flags]:
        """A grid over the first and last tests: its start, cells a unit, and those all inside."""
        anchors = self.anchors.clip(-0.8 * _FARTHEST, 0.8 * _FARTHEST)
        offsets = anchors / np.sqrt(1 - (anchors / _FARTHEST) ** 2)  # undoes the compression
        low, high = offsets.min(axis=0) - self.radius, offsets.max(axis=0) + self.radius
        edges = self.middle + self.widths * np.linspace(low, high, _CELLS + 1)
        corners = compressed(edges, self.middle, self.widths)
        away = np.square(corners.T[:, :, None] - self.anchors.T[:, None, :])
        farthest = np.maximum(away[:, 1:], away[:, :-1])  # (tests, cells, anchors)
        across = farthest[1] if len(farthest) == 2 else np.zeros_like(farthest[0])
        sure = np.zeros((_CELLS, _CELLS), bool)
        for cell in range(1, _CELLS - 1):  # the border stands for all that lies beyond
            near = farthest[0, cell] < (room := self.radius**2 - _ROUNDING)
            sure[cell, 1:-1] = (farthest[0, cell, near] + across[1:-1, near] < room).any(axis=1)
        starts, rates = edges[0, [0, -1]], (_CELLS / (edges[-1] - edges[0]))[[0, -1]]
        return starts.tolist(), rates.tolist(), sure.ravel()


def _is_near(points: Floats, doubled_anchors: Floats, room: Floats) -> Any:
    # matvec and vecdot work chip by chip, so they round alike in any batch.
    return (np.matvec(doubled_anchors, points) + room).max(axis=-1) >= np.vecdot(points, points)
