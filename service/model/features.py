"""The feature map: centre and scale the scores, then take all monomials up to a degree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from service.model.arrays import Column, Floats

MAX_TERMS = 2_000


def term_count(tests: int, degree: int) -> int:
    return comb(tests + degree, degree)


@dataclass(frozen=True)
class FeatureMap:
    tests: tuple[str, ...]
    degree: int
    centres: tuple[float, ...]
    scales: tuple[float, ...]

    @cached_property
    def monomials(self) -> list[tuple[int, ...]]:
        """Each term as the tests it multiplies, in graded order: (), (0,), (1,), (0, 0), ..."""
        return [
            monomial
            for degree in range(self.degree + 1)
            for monomial in combinations_with_replacement(range(len(self.tests)), degree)
        ]

    @cached_property
    def recipe(self) -> list[tuple[int, int, int]]:
        """(term, parent, test) for all but the intercept: the term is its parent times the test."""
        position = {monomial: term for term, monomial in enumerate(self.monomials)}
        return [(term, position[m[:-1]], m[-1]) for m, term in position.items() if m]

    @cached_property
    def _horner_steps(self) -> list[tuple[int, int, int]]:
        # Children before parents, depth first, so that only `degree` partial sums are alive.
        return sorted(self.recipe, key=lambda step: self.monomials[step[0]], reverse=True)

    def scaled(self, columns: Sequence[Column]) -> list[Column]:
        return [(x - c) / s for x, c, s in zip(columns, self.centres, self.scales, strict=True)]

    def terms(self, scores: Floats) -> Floats:
        """The design matrix, (chips, terms), with each term contiguous in memory."""
        scaled = self.scaled(list(scores.T))
        terms = np.empty((len(self.monomials), len(scores)))
        terms[0] = 1.0
        for term, parent, test in self.recipe:
            np.multiply(terms[parent], scaled[test], out=terms[term])
        return terms.T

    def polynomial(self, theta: Sequence[float], columns: Sequence[Column]) -> Column:
        """theta . terms by Horner's rule, which never builds the terms."""
        scaled = self.scaled(columns)
        sums: list[Any] = list(theta)
        for term, parent, test in self._horner_steps:
            part, sums[term] = sums[term], None
            part *= scaled[test]  # in place, once it is an array
            part += sums[parent]
            sums[parent] = part
        total: Column = sums[0]
        return total
