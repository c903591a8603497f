import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from chipqa.store.codec import decode, encode
from chipqa.training.inputs import fit_guard
from tests.training.chips import AUTO, trained


def annulus(random, count):
    angles, radii = random.uniform(0, 2 * np.pi, count), random.normal(1, 0.1, count)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def populations(*middles, shares=None):
    def draw(random, count):
        chosen = random.choice(np.array(middles, float), count, p=shares)
        return chosen + random.normal(size=chosen.shape)

    return draw


def bend(random, count):
    x = random.uniform(-1, 1, count)
    return np.column_stack([x, x**2 + 0.03 * random.normal(size=count)])


HOLES = {
    "ring": (annulus, [0, 0]),
    "bend": (bend, [0, 0.6]),
    "one test": (populations([0], [12]), [6]),
    "side by side": (populations([0, 0], [12, 0]), [6, 0]),
    "a small second one": (populations([0, 0], [40, 0], shares=[0.95, 0.05]), [20, 0]),
    "three corners": (populations([0, 0], [9, 0], [0, 9]), [7, 7]),
    "one of 20 tests": (populations([0] * 20, [14] + [0] * 19), [7] + [0] * 19),
    "a little in each of 20": (populations([0] * 20, [4] * 20), [2] * 20),
}


@pytest.mark.parametrize("name", HOLES)
def test_a_hole_is_outside_and_fresh_chips_are_inside(name):
    (draw, hole), random = HOLES[name], np.random.default_rng(0)
    guard = fit_guard(draw(random, 1_000), random.random(1_000) < 0.7)
    assert not guard.contains(np.array([hole], float))
    assert guard.contains(draw(random, 5_000)).mean() > 0.99


def test_nothing_far_from_every_training_chip_is_accepted_even_after_saving():
    random = np.random.default_rng(0)
    scores = populations([0, 0], [12, 12], [24, 0])(random, 1_000)
    artifact = trained(scores, random.random(1_000) < 0.9, degree=1).artifact
    model, grid = decode(encode(artifact)).model, random.uniform(-15, 40, (20_000, 2))
    accepted = model.decide(grid).accepted
    assert accepted.tolist() == artifact.model.decide(grid).accepted.tolist()
    assert 0 < KDTree(scores).query(grid[accepted])[0].max() < 0.4 * scores.std(axis=0).min()


def test_failed_chips_that_scatter_widely_are_in_range():
    random, good = np.random.default_rng(0), np.arange(6_000) % 10 > 0
    scores = random.normal(size=(6_000, 3))
    scores[~good, 0] += random.exponential(30, 600)
    assert fit_guard(scores[:1_000], good[:1_000]).contains(scores[1_000:]).mean() > 0.99


def test_a_skewed_test_gets_little_room_on_its_short_side():
    scores = np.random.default_rng(0).lognormal(0, 0.6, (2_000, 1))
    assert -0.2 < fit_guard(scores, np.ones(2_000, bool)).low[0] < scores.min()


@pytest.mark.parametrize("options", [AUTO, {"degree": 6, "regularization": 1.0}])
def test_the_middle_of_the_course_s_good_chips_is_accepted(public_data, options):
    rows = np.loadtxt(public_data / "ex2data2.txt", delimiter=",")
    scores, good = rows[:, :2], rows[:, 2] > 0
    middle = np.random.default_rng(0).uniform(-0.1, 0.4, (2_000, 2))
    model = trained(scores, good, **options).artifact.model
    assert model.decide(np.vstack([[0.1, 0.2], scores[good].mean(axis=0), middle])).accepted.all()


@pytest.mark.parametrize("tests", [1, 2])
@given(seed=st.integers(0, 10**6))
@settings(max_examples=25)
def test_chance_leaves_no_hole_among_a_hundred_good_chips(tests, seed):
    random = np.random.default_rng(seed)
    guard = fit_guard(random.uniform(-1, 1, (100, tests)), np.ones(100, bool))
    assert guard.contains(random.uniform(-0.4, 0.4, (1_000, tests))).all()


@given(st.sampled_from(["ring", "one test", "side by side"]), st.integers(50, 150))
@settings(max_examples=25)
def test_a_real_hole_among_a_hundred_good_chips_stays(name, count):
    draw, hole = HOLES[name]
    guard = fit_guard(draw(np.random.default_rng(count), count), np.ones(count, bool))
    assert not guard.contains(np.array([hole], float))


def test_a_hole_among_bad_chips_stays(public_data):
    rows = np.loadtxt(public_data / "ex2data2.txt", delimiter=",")
    assert not fit_guard(rows[:, :2], rows[:, 2] == 0).contains(np.array([[0.1, 0.2]]))
