"""What the search tries: feature maps, each with a prior on its theta."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.model.polynomial import MAX_TERMS, Polynomial, term_count
from chipqa.model.regression import FeatureMap
from chipqa.training.solvers import LogLoss

LAMBDAS = tuple(float(f"{digit}e{power}") for power in range(-6, 4) for digit in (1, 3))
MANY_CHIPS = 20_000  # from which theta is near its limit, and high degrees can be told apart

_TOP_DEGREE, _TOP_DEGREE_FOR_FEW = 10, 6
_MOST_TERMS_A_CHIP = 1.5


@dataclass(frozen=True, eq=False)
class Candidate:
    label: str
    features: FeatureMap
    columns: tuple[int, ...]  # where its tests stand among those offered
    log_prior: float = 0.0  # the charge for what was chosen or tuned on the way to it
    basis: Floats | None = None  # if given, theta = basis @ weights, and lambda shrinks the weights
    lambdas: tuple[float, ...] = LAMBDAS

    def loss(self, scores: Floats, good: Flags) -> LogLoss:
        """The candidate's loss, from the scores of all offered tests."""
        if len(self.columns) < scores.shape[1]:
            scores = scores[:, list(self.columns)]
        return LogLoss(self.features, scores, good, self.basis)

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.features.size if self.basis is None else self.basis.shape[1]


def linear(
    tests: Sequence[str], scores: Floats, columns: Sequence[int], scaled: bool = True
) -> Candidate:
    """Degree 1. Dividing by two standard deviations keeps most scores' powers within -1..1."""
    centres, scales = [0.0] * len(columns), [1.0] * len(columns)
    for at, test in enumerate(columns if scaled else ()):
        column = scores[:, test]
        offsets = column - column[0]  # exactly 0 for a constant test, which its mean may not give
        offsets -= (mean := offsets.mean())
        centres[at] = float(column[0] + mean)
        scales[at] = 2 * float(offsets @ offsets / len(offsets)) ** 0.5 or 1.0
    features = Polynomial(tuple(tests[test] for test in columns), 1, tuple(centres), tuple(scales))
    return Candidate(f"degree 1{share_of(columns, tests)}", features, tuple(columns))


def constant() -> Candidate:
    """The candidate that knows only the yield."""
    return Candidate("no test", Polynomial((), 0, (), ()), (), lambdas=(1.0,))


def of_degree(plane: Candidate, degree: int) -> Candidate:
    """A polynomial, from a `linear` candidate."""
    assert isinstance(plane.features, Polynomial)
    return replace(
        plane,
        label=plane.label.replace("degree 1", f"degree {degree}"),
        features=replace(plane.features, degree=degree),
        log_prior=plane.log_prior - log(degree),
    )


def rising_degrees(plane: Candidate, chips: int, most_work: float) -> list[Candidate]:
    """The degrees that the chips support, and whose Hessian takes at most `most_work` products."""
    top = _TOP_DEGREE if chips >= MANY_CHIPS else _TOP_DEGREE_FOR_FEW
    most_terms = min(MAX_TERMS, _MOST_TERMS_A_CHIP * chips, np.sqrt(most_work / chips))
    degrees = (d for d in range(2, top + 1) if term_count(len(plane.columns), d) <= most_terms)
    return [plane, *(of_degree(plane, degree) for degree in degrees)]


def share_of(columns: Sequence[int], tests: Sequence[str]) -> str:
    return f" on {len(columns):,} of {len(tests):,} tests" if len(columns) < len(tests) else ""
