"""The polynomial feature map: all monomials up to a degree, of centred and scaled scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from math import comb
from operator import sub, truediv
from typing import Any

import numpy as np

from chipqa.core.arrays import Column, Floats, Indices

_FEW_TERMS = 64  # up to here, one chip's sum is quicker in plain arithmetic than in arrays


def term_count(tests: int, degree: int) -> int:
    return comb(tests + degree, degree)


@dataclass(frozen=True)
class Polynomial:
    tests: tuple[str, ...]
    degree: int
    centres: tuple[float, ...]
    scales: tuple[float, ...]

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

    @cached_property
    def _horner_steps(self) -> list[tuple[int, int, int]]:
        # Children before parents, depth first, so that only `degree` partial sums are alive.
        return sorted(self.recipe, key=lambda step: self.monomials[step[0]], reverse=True)

    def scaled(self, columns: Sequence[Column]) -> list[Column]:
        return list(map(truediv, map(sub, columns, self.centres), self.scales))

    def terms(self, scores: Floats) -> Floats:
        """The design matrix, (chips, terms), with each term contiguous in memory."""
        scaled = self.scaled(list(scores.T))
        terms = np.empty((len(self.monomials), len(scores)))
        terms[0] = 1.0
        for term, parent, test in self.recipe:
            np.multiply(terms[parent], scaled[test], out=terms[term])
        return terms.T

    def logit_function(self, theta: Sequence[float]) -> Callable[[Any], Any]:
        """theta . terms, of one chip or of (tests, chips) scores, to the same last bit."""
        centres, scales = np.array(self.centres), np.array(self.scales)
        is_small, weights = self.size <= _FEW_TERMS, np.array([*theta, 0.0])

        def logit(scores: Any) -> Any:
            if isinstance(scores, list):
                if is_small:
                    return self._horner(theta, self.scaled(scores))
                scores = np.array(scores)
            if scores.ndim == 2:
                scaled = (scores - centres[:, None]) / scales[:, None]
                if self.degree <= 2 and not is_small:
                    return self._horner_by_test(weights, scaled)
                return self._horner(theta, list(scaled))
            scaled = (scores - centres) / scales
            if is_small:
                return self._horner(theta, scaled.tolist())
            return self._horner_by_degree(weights.copy(), scaled)

        return logit

    def _horner_by_degree(self, sums: Floats, scaled: Floats) -> float:
        """The same sums as `_horner` in the same order, for one chip, a whole degree at a time."""
        with np.errstate(over="ignore", invalid="ignore"):
            for parents, children in self._children:
                parts = sums[children] * scaled[::-1]
                parts[:, 0] += sums[parents]
                sums[parents] = np.add.accumulate(parts, axis=1)[:, -1]
        return sums.item(0)

    def _horner_by_test(self, theta: Floats, scaled: Floats) -> Floats:
        """The same sums again, for many chips and up to degree 2, a whole test at a time."""
        sums = np.repeat(theta[1 : 1 + len(scaled), None], scaled.shape[1], axis=1)
        if self.degree == 2:
            products = theta[self._children[0][1]][:, ::-1]
            for test in reversed(range(len(scaled))):
                sums[: test + 1] += products[: test + 1, test, None] * scaled[test]
        sums *= scaled
        total: Floats = sums[-1] + theta[0]
        for part in sums[-2::-1]:
            total += part
        return total

    @cached_property
    def _children(self) -> list[tuple[slice, Indices]]:
        """By falling degree, its terms and each one's child by falling test, or else `size`."""
        tests = len(self.tests)
        ends = [0, *(term_count(tests, degree) for degree in range(self.degree))]
        table = np.full((ends[-1], tests), self.size)
        for term, parent, test in self.recipe:
            table[parent, -1 - test] = term
        return [(slice(start, end), table[start:end]) for start, end in pairwise(ends)][::-1]

    def _horner(self, theta: Sequence[float], scaled: Sequence[Column]) -> Column:
        """theta . terms by Horner's rule, which never builds the terms."""
        sums: list[Any] = list(theta)
        for term, parent, test in self._horner_steps:
            part, sums[term] = sums[term], None
            part *= scaled[test]  # in place, once it is an array
            part += sums[parent]
            sums[parent] = part
        total: Column = sums[0]
        return total

    def contributions(self, theta: Floats, start: Floats, end: Floats) -> Floats:
        """Each test's part of logit(end) - logit(start), by integrated gradients."""
        # The gradient is a polynomial along the path, so Gauss-Legendre nodes integrate it exactly.
        nodes, weights = np.polynomial.legendre.leggauss(self.degree // 2 + 1)
        path = start + np.outer((nodes + 1) / 2, end - start)
        terms, scaled = self.terms(path).T, self.scaled(list(path.T))
        sums = np.outer(theta, np.ones(len(nodes)))
        gradient = np.zeros((len(start), len(nodes)))
        for term, parent, test in reversed(self.recipe):
            gradient[test] += sums[term] * terms[parent]
            sums[parent] += sums[term] * scaled[test]
        parts: Floats = gradient @ weights / 2 * (end - start) / self.scales
        return parts
