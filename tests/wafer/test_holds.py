from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom

import chipqa
from chipqa.wafer.hold_limits import Rate
from tests.wafer.wafers import failed, judged, trained, wafers, with_fields

REVISIONS = Path(__file__).parents[1] / "files" / "inputs" / "revisions"


def causes(chips, model=None):
    return [(h.lot, h.wafer, h.cause, h.subject) for h in judged(chips, model).holds]


def scattered(chips, count):
    return np.random.default_rng(0).choice(np.flatnonzero(chips.good), count, replace=False)


@given(st.floats(0.001, 0.5), st.floats(0.1, 0.7), st.integers(0, 3_000))
def test_a_limit_is_a_beta_binomial_quantile(mean, variation, dies):
    sigma = variation * mean
    weight = mean * (1 - mean) / sigma**2 - 1
    a, b = mean * weight, (1 - mean) * weight
    most = Rate(mean=mean, sigma=sigma).most(dies, 0.001)
    assert betabinom.sf(most, dies, a, b) <= 0.001001
    assert betabinom.sf(most - 1, dies, a, b) > 0.000999


def test_ordinary_wafers_are_not_held():
    assert causes(wafers(tuple("ABCDEF"), 5, seed=2)) == []


@pytest.mark.parametrize("radius", [7, 10, 30])
def test_one_die_in_a_new_bin_is_chance_and_three_percent_is_not(radius):
    chips = wafers(radius=radius, failing=0.005)
    model = trained(radius=radius, screen=0.005)
    assert causes(failed(chips, scattered(chips, 1), "9"), model) == []
    many = failed(chips, scattered(chips, round(0.03 * len(chips))), "9")
    assert [hold for hold in causes(many, model) if hold[2] != "yield"] == [("A", "1", "bin", "9")]


def test_a_bad_wafer_does_not_hold_its_lot():
    chips = wafers(count=3)
    chips = failed(chips, slice(0, 150, 2), test=3)
    assert causes(chips, trained()) == [
        ("A", "1", "yield", None),
        ("A", "1", "bin", "4"),
        ("A", "1", "test", "bowl"),
    ]


def test_a_lot_is_held_for_what_no_single_wafer_shows():
    chips = wafers(count=12, failing=0)
    screening = judged(failed(chips, slice(None, None, 22), test=0))
    assert {(hold.lot, hold.wafer) for hold in screening.holds} == {("A", None)}
    assert screening.holds[0].message.startswith("Lot A: its yield is 95.5% before the")
    assert all(map(screening.is_held, screening.units))


def test_an_excursion_in_training_sets_no_limit():
    past = wafers(tuple("PQR"), 4)
    model = chipqa.train(failed(past, slice(200), test=0))
    assert ("A", "1", "yield", None) in causes(wafers(failing=0.1), model)


def test_a_screen_that_loses_far_more_than_expected():
    chips = wafers()
    chips.scores[scattered(chips, 20), 2] *= 50
    assert causes(chips) == [("A", "1", "screen_loss", None)]


def test_a_lot_is_held_where_most_of_its_wafers_are_for_their_outliers():
    chips = wafers(count=8, failing=0)
    chips.scores[:341:10, 2] *= 50
    assert causes(chips) == [("A", "1", "screen_loss", None)]
    chips.scores[341:-341:10, 2] *= 50
    assert causes(chips)[6:] == [("A", "7", "screen_loss", None), ("A", None, "screen_loss", None)]


def test_dies_that_cannot_be_judged():
    chips, held = wafers(failing=0), [("A", "1", "unjudged", None)]
    assert causes(chips.take(slice(29))) == [*held, ("A", "1", "incomplete", None)]
    assert causes(chips.take(slice(29)), trained()) == [("A", "1", "incomplete", None)]
    assert causes(with_fields(chips, x=None, y=None)) == held
    assert causes(with_fields(chips, x=None, y=None, wafer=None)) == []
    chips.scores[::2] = np.nan
    assert causes(chips, trained(unmeasured="reject")) == held
    chips.scores[:] = np.nan
    assert causes(chips) == held


def test_a_model_of_an_earlier_format_holds_only_what_needs_no_limit():
    artifact = trained(unmeasured="reject").artifact
    old = chipqa.TrainedModel(type(artifact)(**dict(artifact.model_dump(), wafer=None)))
    chips = wafers(failing=0.5)
    assert causes(chips, old) == []
    chips.scores[::2] = np.nan
    assert causes(chips, old) == [("A", "1", "unjudged", None)]


@pytest.fixture(scope="module")
def first_revision():
    return chipqa.train(sorted(REVISIONS.glob("first_w*")))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("first_w2", None),
        ("bin_only", "its revision is B, not A."),
        ("test_added", "test 600 is new"),
        ("limit_wider", "the high limit of 300 (idd) is 0.035"),
        ("middle_limit_tighter", "the low limit of 200 (vref) is 1.18"),
    ],
)
def test_another_test_program(first_revision, name, change):
    holds = first_revision.screening(REVISIONS / f"{name}.stdf.gz").holds
    found = [change in hold.message for hold in holds if hold.cause == "program"]
    assert found == ([True] if change else [])


def test_what_training_saw_is_no_other_program():
    def named(chips, **fields):
        return with_fields(chips, datalog=lambda datalog: replace(datalog, **fields))

    past = wafers(tuple("PQR"))
    stated = past.identity["datalog"].values[0].tests | {"spare": (0.0, 1.0)}
    model = chipqa.train(named(past, program="sort", tests=stated))
    assert causes(named(wafers(), tests=stated), model) == []
    assert causes(named(wafers(), program="other"), model) == [("A", "1", "program", None)]


def test_a_test_that_the_newest_revision_dropped_is_not_required_however_few_chips_show_it():
    dropped = REVISIONS / "test_dropped.stdf.gz"
    chips = chipqa.read([*sorted(REVISIONS.glob("first_w*")), dropped])
    model = chipqa.train(chips.take(slice(1_205)))
    assert "400" not in model.artifact.model.required
    assert model.screening(dropped).holds == []
