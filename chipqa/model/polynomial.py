"""The polynomial feature map: all monomials up to a degree, of centred and scaled scores."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Floats, Indices
from chipqa.core.section import Listed, Positive, check_lengths, stored

MAX_TERMS = 2_000  # theta's covariance, which an artifact holds, is then 32 MB


def term_count(tests: int, degree: int) -> int:
    return comb(tests + degree, degree)


@stored
@dataclass(frozen=True)
class Polynomial:
    tests: Listed[str]  # none, in a model that is only its limits
    degree: Annotated[int, Field(ge=0, le=MAX_TERMS)]
    centres: Listed[float]
    scales: Listed[Positive]

    def __post_init__(self) -> None:
        check_lengths(len(self.tests), self.centres, self.scales)

    @property
    def size(self) -> int:
        return term_count(len(self.tests), self.degree)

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

    def scaled(self, scores: Floats) -> Floats:
        """Centres and scales, from (chips, tests) scores to (tests, chips)."""
        scaled: Floats = np.subtract(scores.T, np.array(self.centres)[:, None], order="C")
        scaled /= np.array(self.scales)[:, None]
        return scaled

    def terms(self, scores: Floats) -> Floats:
        """The design matrix, (chips, terms), with each term contiguous in memory."""
        scaled = self.scaled(scores)
        terms = np.empty((len(self.monomials), len(scores)))
        terms[0] = 1.0
        for term, parent, test in self.recipe:
            np.multiply(terms[parent], scaled[test], out=terms[term])
        return terms.T

    def logits(self, theta: Floats, scores: Floats) -> Floats:
        """theta . terms by Horner's rule: from the top degree down, each term joins its parent.

        A matrix product would round a chip's sum differently in different batches.
        """
        scaled, by_degree = self.scaled(scores), self._terms_by_last_test
        sums = theta[by_degree[-1], None]
        for degree in reversed(range(self.degree)):
            children, sums = sums, np.repeat(theta[by_degree[degree], None], len(scores), axis=1)
            end = len(children)
            for test in reversed(range(len(self.tests))):
                count = comb(test + degree, degree)  # of the parents that have no later test
                sums[:count] += children[end - count : end] * scaled[test]
                end -= count
        logits: Floats = sums[0]
        return logits

    @cached_property
    def _terms_by_last_test(self) -> list[Indices]:
        """Each degree's terms. Those that end in one test are in the order of their parents."""
        order = sorted(range(self.size), key=lambda term: self.monomials[term][::-1])
        degrees = np.array([len(self.monomials[term]) for term in order])
        return [np.array(order)[degrees == degree] for degree in range(self.degree + 1)]

    def contributions(self, theta: Floats, start: Floats, end: Floats) -> Floats:
        """Each test's part of logit(end) - logit(start), by integrated gradients."""
        # The gradient is a polynomial along the path, so Gauss-Legendre nodes integrate it exactly.
        nodes, weights = np.polynomial.legendre.leggauss(self.degree // 2 + 1)
        path = start + np.outer((nodes + 1) / 2, end - start)
        terms, scaled = self.terms(path).T, self.scaled(path)
        sums = np.outer(theta, np.ones(len(nodes)))
        gradient = np.zeros((len(start), len(nodes)))
        for term, parent, test in reversed(self.recipe):
            gradient[test] += sums[term] * terms[parent]
            sums[parent] += sums[term] * scaled[test]
        parts: Floats = gradient @ weights / 2 * (end - start) / self.scales
        return parts
