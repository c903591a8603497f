"""The search when all is left open: which tests, and a polynomial, splines or radial terms."""

from collections.abc import Sequence
from dataclasses import replace

from chipqa.core.arrays import Flags, Floats
from chipqa.model.polynomial import MAX_TERMS
from chipqa.model.splines import SplineMap
from chipqa.training.options import Options
from chipqa.training.selection.candidates import (
    MANY_CHIPS,
    Candidate,
    constant,
    linear,
    rising_degrees,
)
from chipqa.training.selection.fitting import CaseControl, Fit, case_control, fit
from chipqa.training.selection.relevance import MOST_INPUTS, Relevance, find_relevant
from chipqa.training.selection.search import LambdaPath, Progress, Search
from chipqa.training.selection.spline_candidate import (
    MOST_CENTRES,
    MOST_RADIAL_TESTS,
    radial_candidate,
    spline_candidate,
)

_FEW_TESTS = 4  # are all fitted: there is little to gain by dropping one
_SOME_TESTS = 12  # are tried all together, whatever the tests of each say
# Nats. On few tests, splines must be clearly better than a polynomial, which is the plainer.
_SPLINE_HANDICAP = 2.0
_FEWEST_FOR_SPLINES = 5  # chips of the rarer class
_SCREENED_CHIPS = 6_000
# Candidates are compared on a sample. Past 20 to 1, more of the common class add under 5%.
_FEWEST_COMPARED, _COMPARED_A_RARE_CHIP = 6_000, 20
# In chips x weights^2, the products in one Hessian, of which a core does some 3e10 a second:
_POLYNOMIAL_WORK, _PLANE_WORK, _FINAL_WORK = 1.5e8, 2e9, 1e10
_FINAL_SPLINE_CHIPS = 100_000


def search_all(
    tests: Sequence[str], scores: Floats, good: Flags, options: Options, progress: Progress
) -> tuple[Search, CaseControl]:
    rarer = int(min(good.sum(), (~good).sum()))
    size = min(max(_FEWEST_COMPARED, _COMPARED_A_RARE_CHIP * rarer), MANY_CHIPS)
    sample = case_control(scores, good, size)
    scores, good = sample.scores, sample.good
    progress("finding the tests that matter")
    screened = case_control(scores, good, _SCREENED_CHIPS)
    relevant = find_relevant(screened.scores, screened.good)

    search, every = Search(scores, good, options, progress), tuple(range(len(tests)))
    if len(tests) > _FEW_TESTS and not options.fits_all_tests:
        search.add(constant())
    for columns, log_prior in _test_sets(every, len(good), relevant, options):
        if columns == every or not options.fits_all_tests:
            plane = replace(linear(tests, scores, columns), log_prior=log_prior)
            search.climb(rising_degrees(plane, len(good), _POLYNOMIAL_WORK))
        if len(columns) <= MOST_INPUTS and rarer >= _FEWEST_FOR_SPLINES:
            progress("tuning splines")
            if len(columns) <= _FEW_TESTS:
                log_prior -= _SPLINE_HANDICAP
            splines = spline_candidate(
                tests, scores, good, columns, relevant.combinations, log_prior
            )
            search.add(_on_all_tests(splines, tests) if options.fits_all_tests else splines)
    is_affordable = len(good) * (len(tests) + MOST_CENTRES) ** 2 <= _PLANE_WORK
    is_wide = _SOME_TESTS < len(tests) <= MOST_RADIAL_TESTS and relevant.is_diffuse
    if is_wide and is_affordable and rarer >= _FEWEST_FOR_SPLINES:
        progress("tuning radial terms")
        search.add(radial_candidate(tests, scores, good))
    return search, sample


def _test_sets(
    every: tuple[int, ...], chips: int, relevant: Relevance, options: Options
) -> list[tuple[tuple[int, ...], float]]:
    """The sets of tests to try, each with its log prior."""
    if len(every) <= _FEW_TESTS or relevant.tests == every:
        return [(every, 0.0)]
    sets = [(relevant.tests, relevant.log_prior)] if relevant.tests else []
    is_promising = len(every) <= _SOME_TESTS or relevant.is_diffuse
    is_affordable = len(every) < MAX_TERMS and chips * len(every) ** 2 <= _PLANE_WORK
    if options.fits_all_tests or (is_promising and is_affordable):
        sets.append((every, 0.0))
    return sets


def _on_all_tests(splines: Candidate, tests: Sequence[str]) -> Candidate:
    """The same terms, in a map that names every test."""
    features = splines.features
    assert isinstance(features, SplineMap)
    moved = tuple(
        each if each.test is None else replace(each, test=splines.columns[each.test])
        for each in features.splines
    )
    features = replace(features, tests=tuple(tests), splines=moved)
    return replace(splines, features=features, columns=tuple(range(len(tests))))


def final_fit(leader: LambdaPath, sample: CaseControl, scores: Floats, good: Flags) -> Fit:
    """Refits the leader on as many chips as can be afforded."""
    candidate = leader.candidate
    size = int(_FINAL_WORK / candidate.size**2)
    if candidate.features.degree is None:
        size = min(size, _FINAL_SPLINE_CHIPS)
    final = case_control(scores, good, max(size, len(sample.good)))
    start = leader.best_weights.copy()
    start[0] += sample.shift - final.shift
    best = fit(candidate, final.scores, final.good, leader.best_lambda, start=start)
    best.theta[0] += final.shift
    return best
