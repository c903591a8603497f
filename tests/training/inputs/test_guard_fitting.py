import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.model.decision import Reason
from chipqa.training.inputs.guard_fitting import fit_guard
from chipqa.training.inputs.outliers import find_outliers
from tests.artifacts import decide_one
from tests.training.chips import ring, trained

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "leakage": lambda random, shape: random.lognormal(size=shape),
    "heavy": lambda random, shape: random.standard_t(3, shape),
    "code": lambda random, shape: random.poisson(0.05, shape) * 1.0,
    "two modes": lambda random, shape: (
        random.normal(size=shape) + 99 * (random.random(shape) < 0.03)
    ),
}


def guard_of(scores, good):
    usual = ~find_outliers(scores, good, np.ones_like(good))[0]
    return fit_guard(scores[usual], good[usual])


def test_the_course_chips_are_inside_and_far_ones_are_not(public_data):
    rows = np.loadtxt(public_data / "ex2data2.txt", delimiter=",")
    options = {"degree": 6, "regularization": 0.01, "scale": "none"}
    model = trained(rows[:, :2], rows[:, 2], **options).artifact.model
    assert np.isfinite(model.decide(rows[:, :2]).probabilities).all()
    far = np.array([[-1.5, 2.75], [250, 500], [1e200, 0], [0, -1.5]])
    assert (model.decide(far).reasons == Reason.out_of_range).all()


@pytest.mark.parametrize("tests", [1, 2, 20])
@pytest.mark.parametrize("shape", SHAPES)
def test_fresh_good_chips_are_inside(shape, tests):
    random = np.random.default_rng(0)
    guard = guard_of(SHAPES[shape](random, (1_000, tests)), random.random(1_000) < 0.8)
    assert guard.contains(SHAPES[shape](random, (20_000, tests))).mean() > 0.995


@pytest.mark.parametrize("tests", [2, 5, 40])
def test_an_unseen_combination_of_ordinary_scores_is_outside(tests):
    random = np.random.default_rng(0)
    scores = random.lognormal(size=(1_000, tests))
    scores[:, :2] = random.normal(size=(1_000, 1)) + 0.1 * random.normal(size=(1_000, 2))
    guard, others = guard_of(scores, scores[:, 0] < 1.5), [1.0] * (tests - 2)
    assert guard.contains(np.array([[1.0, 1.0, *others]]))
    assert not guard.contains(np.array([[1.0, -1.0, *others]]))


@settings(max_examples=5)
@given(st.lists(st.sampled_from([9.91e37, -9.9e37, 1e200, 1e9, -999.0]), min_size=1, max_size=6))
def test_failed_outliers_change_nothing(readings):
    scores, good, _ = ring(80)
    far = np.zeros((len(readings), 2))
    far[np.arange(len(far)), np.arange(len(far)) % 2] = readings
    clean = trained(scores, good).artifact
    outcome = trained(np.vstack([far, scores]), np.append(np.zeros(len(far)), good))
    for part in ("theta", "feature_map", "guard", "sample"):
        assert outcome.artifact.model_dump()[part] == clean.model_dump()[part]
    for found, expected in zip(outcome.artifact.profiles, clean.profiles, strict=True):
        assert found.model_dump(exclude={"histogram"}) == expected.model_dump(exclude={"histogram"})
    assert outcome.artifact.training.notes[0].startswith(f"{len(far)} outlier")


def test_good_chips_in_the_wrong_unit_are_outliers():
    scores, good, _ = ring()
    scores = 1.2 + 0.01 * scores
    mistaken = np.flatnonzero(good)[:5]
    scores[mistaken, 0] *= 1_000
    outcome = trained(scores, good)
    assert np.flatnonzero(outcome.outliers).tolist() == mistaken.tolist()
    assert outcome.artifact.guard.high[0] < 1.3


def test_outliers_are_found_among_very_many():
    scores, good, _ = ring(450_000)
    scores[[1, 200_002], 1], good[[1, 200_002]] = (-80, 1e4), (False, True)
    far, tests = find_outliers(scores, good, np.ones_like(good))
    assert (np.flatnonzero(far).tolist(), tests.tolist()) == ([1, 200_002], [False, True])


def test_a_thousand_heavy_tails_cost_few_chips_and_hide_no_gross_error():
    scores, good = np.random.default_rng(0).standard_cauchy((2_000, 1_000)), np.arange(2_000) > 99
    scores[500, 7] = 1e12
    far = find_outliers(scores, good, np.ones_like(good))[0]
    assert far[500]
    assert far.mean() < 0.01


def test_a_pair_of_outliers_cannot_hide_each_other():
    scores, good, _ = ring(60)
    pair = np.flatnonzero(good)[:2]
    scores[pair, 0] = -1e6, 1e6
    assert (
        np.flatnonzero(find_outliers(scores, good, np.ones_like(good))[0]).tolist() == pair.tolist()
    )


@pytest.mark.parametrize("distance", [9, 14, 40, 1e4])
def test_failed_chips_far_out_open_no_gap(distance):
    scores, _, _ = ring(1_000)
    good = scores[:, 0] > -1  # the fit is sure of anything to the right
    scores = np.vstack([scores, [[distance, 0], [distance + 0.1, 0.5]]])
    model = trained(scores, np.append(good, [False, False]), degree=1).artifact.model
    between = np.column_stack([np.linspace(6, distance, 50), np.zeros(50)])
    assert not model.decide(between).accepted.any()


def test_failed_chips_that_all_lie_far_out_are_learned_from():
    scores, good = ring(100)[0], np.arange(100) >= 20
    scores[~good, 0] += 500
    outcome = trained(scores, good)
    assert not outcome.outliers.any()
    assert outcome.objection is None
    assert outcome.artifact.evaluation.escape_rate.value == 0
    assert decide_one(outcome.artifact.model, [100.0, 0.0])[0] == Reason.out_of_range


def test_failed_chips_that_all_lack_a_reading_are_an_error():
    scores, good, _ = ring()
    scores[~good, 1] = 9.91e37
    with pytest.raises(InputError, match=r"every bad chip .* test2"):
        trained(scores, good)


def test_a_constant_test_admits_only_its_value():
    scores, good, _ = ring(tests=3)
    scores[:, 2] = 3.3
    guard = guard_of(scores, good)
    assert guard.contains(np.array([[0.0, 0.0, float(np.float32(3.3))]]))
    assert not guard.contains(np.array([[0.0, 0.0, 3.31]]))
