import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.spatial.distance import cdist

from chipqa.model.regression import explain
from chipqa.model.splines import Spline, SplineMap
from chipqa.store.codec import decode, encode
from tests.artifacts import artifact_of, decide_one, random_model


def spline_model(tests, seed=0):
    """A spline for each test, and one for the first level less twice the last."""
    random, model = np.random.default_rng(seed), random_model(tests, 1)

    def spline(test, inputs=(), weights=()):
        knots, levels = np.sort(random.normal(size=(2, random.integers(1, 6))))
        return Spline(test, inputs, weights, tuple(knots), tuple(levels), random.uniform(0.3, 3))

    splines = (*map(spline, range(tests)), spline(None, (0, tests - 1), (1.0, -2.0)))
    features = SplineMap(
        tests=model.tests, splines=splines, centres=random.normal(size=(37, tests + 1))
    )
    theta = tuple((0.3 * random.normal(size=features.size)).tolist())
    return replace(model, regression=replace(model.regression, features=features, theta=theta))


def by_the_book(features, scores):
    levels = [
        np.interp(x, s.knots, s.levels)
        for x, s in zip(scores.T, features.splines[:-1], strict=True)
    ]
    values, last = [*scores.T, levels[0] - 2 * levels[-1]], features.splines[-1]
    levels.append(np.interp(values[-1], last.knots, last.levels))
    hats = [
        np.interp(value, spline.knots, one_knot)
        for value, spline in zip(values, features.splines, strict=True)
        for one_knot in np.eye(len(spline.knots))
    ]
    distances = cdist(
        np.transpose(levels), features.centres, "seuclidean", V=np.square(features.lengths)
    )
    return np.column_stack([np.ones(len(scores)), *hats, 1 / (1 + distances**2)])


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(0, 999))
def test_terms_and_logits_follow_the_definition(tests, seed):
    regression = spline_model(tests, seed).regression
    scores = np.random.default_rng(seed).normal(size=(30, tests))
    scores[0] = [spline.knots[-1] for spline in regression.features.splines[:-1]]
    expected = by_the_book(regression.features, scores)
    np.testing.assert_allclose(regression.features.terms(scores), expected, atol=1e-10)
    np.testing.assert_allclose(regression.logits(scores), expected @ regression.theta, atol=1e-9)


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(0, 999))
def test_one_chip_and_a_batch_agree_to_the_last_bit(tests, seed):
    model = spline_model(tests, seed)
    scores = np.random.default_rng(seed).normal(0, 0.7, (600, tests))
    scores[0, 0] = np.nan
    batch = model.decide(scores).probabilities[::20]
    np.testing.assert_array_equal([decide_one(model, chip)[1] for chip in scores[::20]], batch)


@settings(max_examples=25)
@given(st.integers(2, 6), st.integers(0, 999))
def test_contributions_add_up_and_an_unchanged_test_has_none(tests, seed):
    regression = spline_model(tests, seed).regression
    typical, chip = points = np.random.default_rng(seed).uniform(-2, 2, (2, tests))
    chip[1] = typical[1]
    start, end = by_the_book(regression.features, points) @ regression.theta
    why = explain(regression, np.eye(len(regression.theta)), typical, chip)
    assert sum(why.contributions.values()) == pytest.approx(end - start)
    assert why.contributions["test2"] == 0


def test_radial_contributions_are_the_integrals_of_the_gradient():
    straight = tuple(
        Spline(test, (), (), (-9.0, 9.0), (-9.0, 9.0), 1.0 + test) for test in range(2)
    )
    features = SplineMap(tests=("a", "b"), splines=straight, centres=np.zeros((1, 2)))
    parts = features.contributions(
        np.array([0, 0, 0, 0, 0, 1.0]), np.zeros(2), np.array([2.0, 2.0])
    )
    # From the centre, each test has its share of the squared distance, 4 and 1.
    assert parts == pytest.approx((1 / 6 - 1) * np.array([0.8, 0.2]))


def test_it_survives_the_artifact_and_a_child_process():
    model, scores = spline_model(3), np.random.default_rng(0).normal(size=(50, 3))
    expected = model.decide(scores).probabilities
    for copy in (decode(encode(artifact_of(model))).model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.decide(scores).probabilities, expected)


@pytest.mark.parametrize(
    "change",
    [
        {"test": 2},
        {"test": None},
        {"test": None, "inputs": [0], "weights": [1.0]},
        {"knots": [1.0, 1.0], "levels": [0.0, 1.0]},
        {"levels": []},
    ],
)
def test_a_spline_that_makes_no_sense_is_refused(change):
    content = artifact_of(spline_model(2)).model_dump()
    content["feature_map"]["splines"][0] |= change
    with pytest.raises(ValueError, match="a spline"):
        TypeAdapter(SplineMap).validate_python(content["feature_map"])
