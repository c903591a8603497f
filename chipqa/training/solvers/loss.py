"""The mean log loss over a set of chips, a block at a time, so that memory stays flat."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.model.regression import FeatureMap
from chipqa.training.solvers.objective import pointwise

# A design matrix up to this size is built once and kept. One with a basis is dearer to build.
_HELD_NUMBERS, _HELD_WITH_BASIS = 2**22, 2**25
_BLOCK_CHIPS, _FEW_TERMS = 2_048, 32  # a block fits the processor's cache; with few terms, two do


@dataclass(frozen=True)
class Expansion:
    """The log loss near one theta. The Hessian may come from a theta close by."""

    theta: Floats
    loss: float
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True, eq=False)
class LogLoss:
    features: FeatureMap | None  # None where `scores` are the terms themselves
    scores: Floats
    good: Flags
    basis: Floats | None = None  # (terms, weights): if given, theta stands for basis @ theta

    @property
    def chips(self) -> int:
        return len(self.good)

    @property
    def size(self) -> int:
        if self.basis is not None:
            return int(self.basis.shape[1])
        return self.features.size if self.features else int(self.scores.shape[1])

    def every(self, step: int) -> Self:
        return replace(self, scores=self.scores[::step].copy(), good=self.good[::step].copy())

    def base_rate_theta(self) -> Floats:
        """The best theta that ignores the scores."""
        theta, good = np.zeros(self.size), np.count_nonzero(self.good)
        theta[0] = np.log(good / (self.chips - good))
        return theta

    def expand(self, theta: Floats, hessian: Floats | None = None) -> Expansion:
        """Given a Hessian to reuse, this skips the dearest part."""
        with np.errstate(over="ignore", invalid="ignore"):  # solvers refuse what is not finite
            loss, gradient, curvature = self._sums(theta, hessian is None)
        hessian = curvature / self.chips if hessian is None else hessian
        return Expansion(theta, loss / self.chips, gradient / self.chips, hessian)

    def largest_logit(self, theta: Floats) -> float:
        return max(float(np.abs(terms @ theta).max()) for terms, _ in self.blocks())

    def blocks(self) -> Iterable[tuple[Floats, Flags]]:
        """Rows of the design matrix, with their labels."""
        return self._held or self._built()

    def _sums(self, theta: Floats, with_hessian: bool) -> tuple[float, Floats, Floats]:
        loss, gradient = 0.0, np.zeros(self.size)
        hessian = np.zeros((self.size, self.size) if with_hessian else (0, 0))
        for terms, good in self.blocks():
            chips = pointwise(terms @ theta, good)
            loss += chips.loss
            gradient += chips.residuals @ terms
            if with_hessian:
                weighted = terms * np.sqrt(chips.curvatures)[:, None]
                hessian += weighted.T @ weighted  # NumPy sees the symmetry, and does half
        return loss, gradient, hessian

    def _built(self) -> Iterator[tuple[Floats, Flags]]:
        step = _BLOCK_CHIPS if self.size > _FEW_TERMS else 2 * _BLOCK_CHIPS
        for start in range(0, self.chips, step):
            terms = self.scores[start : start + step]
            if self.features:
                terms = self.features.terms(terms)
            if self.basis is not None:
                terms = (self.basis.T @ terms.T).T
            yield terms, self.good[start : start + step]

    @cached_property
    def _held(self) -> list[tuple[Floats, Flags]]:
        most = _HELD_NUMBERS if self.basis is None else _HELD_WITH_BASIS
        return list(self._built()) if self.chips * self.size <= most else []
