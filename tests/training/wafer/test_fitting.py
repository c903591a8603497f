from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.core.text import percent
from chipqa.core.verdicts import Verdicts
from chipqa.training.report.screen import screen_sections
from chipqa.training.simulation import lot_with_defects, training_chips
from chipqa.training.wafer import measuring
from chipqa.wafer.explanation import whys
from tests.training.chips import summary_of
from tests.wafer.wafers import judged, screened, trained, wafers, with_fields

PAST, FRESH = tuple("PQRSTU"), tuple("ABCDEFGHIJ")


def loss(chips, model):
    return screened(chips, model).rules.given.sum() / chips.good.sum()


def widened(chips, noise):
    more = [TestSpec(f"t{n}", None, -1e9, 1e9) for n in range(noise.shape[1])]
    return replace(chips, tests=[*chips.tests, *more], scores=np.hstack([chips.scores, noise]))


def awkward(lots, seed):
    """With long tails, coarse steps, a constant, a floor, and a test that few dies have."""
    chips, random = wafers(lots, 3, seed=seed), np.random.default_rng(seed)
    normal = random.normal(size=(4, len(chips)))
    sampled = np.where(random.random(len(chips)) < 0.2, normal[3], np.nan)
    odd = [normal[0].round(), (0.2 * normal[1]).round(), (normal[2] - 1).clip(0), sampled]
    tails = random.standard_t(3, (len(chips), 4))
    return widened(chips, np.column_stack([tails, *odd, np.full(len(chips), 7.0)]))


def test_a_budget_is_a_ceiling():
    assert loss(wafers(FRESH, 3), trained(screen=0.005)) < 0.0025
    assert loss(wafers(FRESH, 3), trained(screen=0.1)) < 0.005


@pytest.mark.parametrize("budget", [0.002, 0.01])
def test_the_stated_loss_comes_true_on_awkward_tests(budget):
    model, fresh = chipqa.train(awkward(PAST, 1), screen=budget), awkward(FRESH, 2)
    stated = model._run.wafer.losses.total
    assert stated.value <= budget
    models = {seed: chipqa.train(awkward(PAST, seed), screen=budget) for seed in range(1, 21, 2)}
    losses = [loss(awkward(FRESH, seed + 1), each) for seed, each in models.items()]
    assert 0.75 < np.mean(losses) / budget < 1.25
    assert f"each lost from {percent(model._run.wafer.losses.spread[0])}" in summary_of(model._run)
    dies = np.flatnonzero(fresh.good)[::200]
    fresh.scores[dies, 4] += 8  # and the long tails have not blinded the other tests
    assert screened(fresh, model).rules.given[dies].mean() > 0.9


def test_more_tests_than_dies():
    def wide(lots, seed):
        chips, random = wafers(lots, radius=6, seed=seed), np.random.default_rng(seed)
        loadings = np.random.default_rng(0).normal(size=(5, 450))
        shared = 3 * random.normal(size=(len(chips), 5)) @ loadings
        return widened(chips, shared + random.normal(size=shared.shape))

    model, fresh = chipqa.train(wide("PQR", 1), screen=0.02), wide(FRESH, 2)
    assert loss(fresh, model) < 0.025
    dies = np.flatnonzero(fresh.good)[::60]
    fresh.scores[dies, 50] += 10  # under two sigma of that test alone
    assert screened(fresh, model).rules.given[dies].mean() > 0.8


def test_outliers_in_training_do_not_hide_their_like():
    def lots(first, rate):
        made = [lot_with_defects(number, 3, rate) for number in range(first, first + 6)]
        chips = training_chips([lot for lot, _ in made])
        return replace(chips, later=None), np.concatenate([defects for _, defects in made])

    model, (fresh, defects) = chipqa.train(lots(0, 0.0005)[0], screen=0.005), lots(10, 0.003)
    rejected = screened(fresh, model).rules.given
    assert min(rejected[defects == kind].mean() for kind in range(3)) > 0.85


@pytest.mark.parametrize(
    ("lots", "dies", "name"),
    [
        (PAST, np.s_[: 3 * 341 : 8], "lot P (3 wafers; 12."),
        (PAST, np.s_[:341:6], "lot P, wafer 1 (16."),
        (PAST, np.s_[: 6 * 341 : 8], "are outliers), lot Q (3 wafers; 12."),
        ("P", np.s_[:341:6], "lot P, wafer 1 (16."),
    ],
)
def test_a_maverick_is_named_and_sets_no_cut_and_no_limit(lots, dies, name):
    past = wafers(lots, 3)
    past.scores[dies, 4] += 40
    model = chipqa.train(past, screen=0.005)
    assert name in summary_of(model._run)
    assert model._run.wafer.losses.total.value < 0.005
    assert model.artifact.wafer_step.screens.cuts["wafer"][4, 1] < 5
    assert model._run.wafer.rejected[dies][past.good[dies]].all()
    fresh = wafers(failing=0)
    fresh.scores[::12, 4] += 40
    assert [hold.cause for hold in judged(fresh, model).holds] == ["screen_loss"]


@pytest.mark.parametrize("half", [0, 1])
def test_half_of_the_real_maverick_lot_does_not_let_the_other_half_ship(public_data, half):
    chips = chipqa.read(public_data / "mosfet_lots", accept=1)
    own = chips.identity["lot"].where(lambda lot: lot.startswith("FA55-5136"))
    later = own & chips.identity["wafer"].where(lambda wafer: (int(wafer) > 12) == half)
    model = chipqa.train(chips.take(~later), screen=0.005)
    assert "lot FA55-5136" in model.artifact.training.notes[-1]
    judgement = judged(chips.take(later), model)
    assert all(map(judgement.is_held, judgement.units))


def test_long_tails_do_not_widen_the_cut_for_bad_neighbourhoods():
    cuts = chipqa.train(awkward(PAST, 1), screen=0.002).artifact.wafer_step.screens.cuts
    assert cuts["failures"][0, 1] < 4 < 5 < cuts["wafer"].min()


def test_one_gross_outlier_does_not_blind_its_test():
    past = awkward(PAST, 1)
    past.scores[np.flatnonzero(past.good)[0], 4] += 500
    cuts = chipqa.train(past, screen=0.001).artifact.wafer_step.screens.cuts
    assert cuts["wafer"][4, 1] < 20


def with_returns(chips, dies):
    bad = chips.bad.copy()
    bad[dies] = True
    return replace(chips, later=Verdicts(~bad, bad, "returned", "no"))


@pytest.mark.slow
def test_the_regression_learns_what_no_rule_sees():
    def marked(lots, seed, every):
        """Two tests up together, each by less than any cut."""
        chips = wafers(lots, 3, seed=seed, failing=0)
        chips.scores[::every, 3] += 3.5
        chips.scores[::every, 4] += 3.5
        return with_returns(chips, slice(None, None, every))

    model = chipqa.train(marked("PQR", 1, 127), screen=0, escape_cost=10)
    fresh = marked(FRESH, 2, 101)
    screening = screened(replace(fresh, later=None), model)
    assert not model.artifact.model.fitted  # its guard would refuse whole lots
    stopped = ~screening.decisions.accepted
    assert set(screening.rules.tolist()) == {None, "regression"}
    assert stopped[fresh.bad].mean() > 0.8
    assert stopped[fresh.good].mean() < 0.01
    die = int(screening.rules.given.argmax())
    assert screening.decisions.probabilities[die] == whys(screening)[die].distance < 10 / 11


def test_a_regression_with_no_skill_is_dropped():
    model = chipqa.train(with_returns(wafers("PQR"), slice(5, None, 130)), screen=0)
    assert model.artifact.wafer_step.screens is None
    assert "no regression, as it shows no skill" in repr(model)


@pytest.mark.parametrize(
    ("chips", "options", "message"),
    [
        (wafers(), {"screen": 0}, "learns from later verdicts"),
        (wafers(count=9, radius=2), {"screen": 0.01}, "no wafer or lot has 30 good chips"),
        (wafers(), {"dpat": 6, "pat_tests": ["leek"]}, "leek"),
    ],
)
def test_refusals(chips, options, message):
    with pytest.raises(InputError, match=message):
        chipqa.train(chips, **options)


def test_packaged_parts_with_no_lot():
    chips = with_fields(wafers(radius=18), lot=None, wafer=None, x=None, y=None)
    model = chipqa.train(chips, screen=0.01)
    assert set(model.artifact.wafer_step.screens.cuts) == {"wafer", "others", "distance"}
    assert model._run.wafer.losses.method == "held-out chips"


def test_the_report_gives_the_loss_by_rule_and_test():
    page = "".join(screen_sections(trained(screen=0.2, dpat=3)._run))
    assert "<td>leak</td><td>dpat</td><td>outside the budget, at 3 sigma</td>" in page
    assert "<td>leak</td><td>logarithmic</td>" in page
    assert not list(screen_sections(trained()._run))


def test_both_real_returns_of_one_product_are_stopped_unasked(public_data):
    chips = chipqa.read(public_data / "htp.csv.gz")
    model = chipqa.train(chips, screen=0.01)
    rows = model.screen(chips).to_pylist()
    rejected = {row["chip_id"] for row in rows if row["decision"] == "reject"}
    assert {"581", "619"} <= rejected
    assert len(rejected) <= 9
    assert model.objection is None


@pytest.mark.parametrize(("name", "part"), [("htp2", 28), ("htp3", 32)])
def test_a_real_return_is_stopped_by_a_model_of_the_other_parts(public_data, name, part):
    chips = chipqa.read(public_data / f"{name}.csv.gz")
    model = chipqa.train(chips.take(np.arange(len(chips)) != part - 1), screen=0.01)
    assert model.screen(chips)["decision"][part - 1].as_py() == "reject"


@pytest.mark.parametrize(("name", "parts"), [("htp", "581 619"), ("htp2", "28"), ("htp3", "32")])
def test_known_real_returns_are_stopped_within_the_budget(public_data, tmp_path, name, parts):
    file, parts = public_data / f"{name}.csv.gz", parts.split()
    (tmp_path / "returns.csv").write_text("\n".join(["part_id", *parts]))
    model = chipqa.train(file, labels=tmp_path / "returns.csv", unlisted="good", screen=0.005)
    rows = model.screen(file).to_pylist()
    rejected = {row["chip_id"] for row in rows if row["decision"] == "reject"}
    assert set(parts) <= rejected
    assert len(rejected) - len(parts) <= 0.005 * len(rows)
    assert f"the saved model stops {len(parts)} of the {len(parts)} chip" in summary_of(model._run)
    assert "is no forecast" in summary_of(model._run)


@settings(max_examples=12, deadline=None)
@given(st.lists(st.floats(0, 12), min_size=1, max_size=4), st.sampled_from([0.0005, 0.005]))
def test_what_is_said_of_returns_is_true_of_the_saved_model(sigmas, budget):
    past = awkward("PQR", 1)
    dies = np.flatnonzero(past.good)[::700][: len(sigmas)]
    past.scores[dies, 4] = 12 * past.identity["site"].map(int).numbers()[dies] + sigmas
    model = chipqa.train(with_returns(past, dies), screen=budget)
    stopped, fit = ~screened(past, model).decisions.accepted[dies], model._run.wafer
    assert (fit.returns.known, fit.returns.stopped) == (len(dies), stopped.sum())
    assert model.artifact.evaluation.latent.stopped <= stopped.sum()
    assert stopped[np.array(sigmas) > 7].all()
    assert fit.losses.total.value <= budget


def test_a_return_that_left_no_trace_moves_no_cut():
    past = wafers("PQR", 3)
    die = np.flatnonzero(past.good)[100]
    model = chipqa.train(with_returns(past, die), screen=0.005)
    assert "stops 0 of the 1 chip that failed later. 1 left no trace" in summary_of(model._run)
    assert min(cuts.min() for cuts in model.artifact.wafer_step.screens.cuts.values()) >= 3.5


def test_costly_plain_dpat_is_pointed_out():
    past = wafers(PAST, 1, failing=0)
    past.scores[::10, 4] += 1_000
    name = past.tests[4].name
    assert f"The costliest tests are {name}" in summary_of(chipqa.train(past, dpat=6)._run)
    steady = chipqa.train(past, dpat=6, pat_tests=[past.tests[0].name])
    assert "costliest" not in summary_of(steady._run)


def test_a_sample_of_very_many_dies_gives_the_same_loss_and_the_same_odds(monkeypatch):
    past, fresh = wafers(PAST, 3, seed=1, failing=0), wafers(FRESH, 3, seed=2, failing=0)
    past.scores[::127, 3:5] += 3.5
    fresh.scores[::101, 3:5] += 3.5
    past = with_returns(past, slice(None, None, 127))

    def stated_and_rejected():
        model = chipqa.train(past, screen=0.01)
        return model._run.wafer.losses, screened(fresh, model).rules.given

    whole, by_whole = stated_and_rejected()
    monkeypatch.setattr(measuring, "_MOST_SCORES", past.scores.size // 4)
    sampled, by_sample = stated_and_rejected()
    assert sampled.good == pytest.approx(whole.good / 4, rel=0.1)
    assert by_sample[::101].mean() == pytest.approx(by_whole[::101].mean(), abs=0.15)
    lost = np.delete(by_sample, slice(None, None, 101)).mean()
    assert sampled.total.low <= lost <= min(sampled.total.high, 0.01)


def test_sampling_does_not_hide_a_maverick(monkeypatch):
    past = wafers("ABCDEFGHIJKL", 4)
    past.scores[:341:11, 4] += 40
    monkeypatch.setattr(measuring, "_MOST_SCORES", past.scores.size // 4)
    summary = " ".join(summary_of(chipqa.train(past, screen=0.005)._run).split())
    assert "lot A, wafer 1 (" in summary
    assert summary.count("are outliers") == 1
    assert "from a sample of" in summary
