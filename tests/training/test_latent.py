"""With later verdicts, the figures are of chips that the tester passed and that failed later."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from chipqa.core.errors import InputError
from chipqa.core.verdicts import Verdicts
from chipqa.training.options import Options
from chipqa.training.trainer import train
from tests.training.chips import chips_of, stop_on_fail, summary_of
from tests.training.report.pages import page_of, plot_texts, rows, sections, text

PLANE = {"degree": 1, "regularization": 0.1}


def product(chance, count=3_000, limit=1.7, seed=0):
    """Chips, and which are latent failures. `chance` gives that of failing later."""
    scores, passed, tests = stop_on_fail(count, 2, seed, limit)
    latent = passed & (np.random.default_rng(seed + 1).random(count) < chance(scores))
    later = Verdicts(passed & ~latent, ~passed | latent, "burn_in", "pass")
    return replace(chips_of(scores, passed, tests), later=later), latent


def untraced(_):
    return 0.003


def leaky(scores):
    return expit(5 * scores[:, 0] - 7)


@pytest.mark.parametrize("has_own_verdicts", [True, False])
def test_returns_that_all_escape_are_not_hidden_among_the_tester_s_rejects(has_own_verdicts):
    chips, latent = product(untraced)
    chips = chips if has_own_verdicts else replace(chips, label=Verdicts.unknown(len(chips)))
    run, count = train(chips, Options()), int(latent.sum())
    stated, summary = run.artifact.evaluation, summary_of(run)
    assert (stated.latent.chips, stated.latent.stopped, stated.unexplained) == (count, 0, 0)
    assert stated.latent.escape_rate.low == pytest.approx(
        binomtest(count, count).proportion_ci()[0]
    )
    assert stated.escape_rate.value == count / chips.bad.sum()
    assert f"Latent 0 of {count} chips that the tester passed" in summary
    assert "Escape rate 100.0%" in summary
    assert "--labels" not in summary
    assert run.objection is None  # it is no worse than the tester


def test_a_guarantee_is_refused_where_latent_failures_are_few():
    for chance, words in ((untraced, "cannot be kept"), (lambda _: 0.01, "but there are 19")):
        with pytest.raises(InputError, match=rf"{words}.*add latent failures"):
            train(product(chance)[0], Options(max_escape_rate=0.1))


def test_a_guarantee_holds_for_fresh_latent_failures_and_the_page_gives_one_count():
    chips, latent = product(leaky)
    page, run = page_of(chips, **PLANE, max_escape_rate=0.2)
    fresh, returned = product(leaky, 50_000, seed=5)
    assert run.artifact.model.decide(fresh.scores[returned]).accepted.mean() < 0.2
    stated, found = run.artifact.evaluation.latent, sections(page)
    assert (stated.chips, stated.chips + stated.in_fit) == (run.held_out, latent.sum())

    escapes = stated.chips - stated.stopped
    accepted = {row[0]: int(row[1].replace(",", "")) for row in rows(found["Risk on unseen chips"])}
    del accepted["Good chips"]
    assert accepted == {"Held-out latent failures": escapes, "Other bad chips": 0}
    (own,) = rows("".join(row for row in found["Other thresholds"].splitlines() if "<b>" in row))
    assert own[1] == f"{escapes / stated.chips:.1%} ({escapes})"
    assert "Escapes (held-out latent failures)" in text(found["Other thresholds"])
    assert "held-out latent failures accepted" in plot_texts(found["Escapes against overkill"])


def test_a_useful_share_goes_live_and_next_to_none_does_not():
    chips = product(lambda scores: 0.03 + 0.6 * (scores[:, 0] > 1.9), limit=9)[0]
    run = train(chips, Options(3, 0.1, escape_cost=3))
    assert 0.5 < run.artifact.evaluation.latent.escape_rate.value < 0.9
    assert run.objection is None
    objection = train(chips, Options(3, 0.1, threshold=0.001)).objection
    assert "latent failures; raise the threshold" in objection


def test_the_wafer_step_counts_towards_the_latent_failures_and_not_the_released_fields():
    chips, latent = product(lambda _: 0.002, limit=99)
    chips.scores[latent, 0] += 9
    page, run = page_of(chips, dpat=6)
    stated, count = run.artifact.evaluation, int(latent.sum())
    assert stated.latent.stopped == count
    assert stated.latent.stopped_by_wafer_step == round(stated.escape_rate.value * count) > 0
    assert rows(sections(page)["Risk on unseen chips"])[1][:2] == ["Latent failures", "0"]
    assert run.objection is None


def test_a_fit_that_stops_few_says_how_to_stop_more():
    run = train(product(leaky)[0], Options(**PLANE, threshold=0.01))
    assert run.objection is None
    assert "To stop more latent failures, raise the threshold" in summary_of(run)
