import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import log_loss, roc_auc_score

from chipqa.core.binomial import proportion
from chipqa.model.decision import Decisions, Reason
from chipqa.training.evaluation.risk import auc, evaluate


@given(st.integers(0, 60), st.integers(0, 60))
def test_intervals_are_clopper_pearsons(count, others):
    total = max(count + others, 1)
    estimate = proportion(count, total)
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(count, total).proportion_ci())


@given(st.integers(0, 99))
def test_auc_with_ties(seed):
    probabilities, good = np.random.default_rng(seed).random(40).round(1), np.arange(40) < 15
    assert auc(probabilities, good) == pytest.approx(roc_auc_score(good, probabilities))


def test_the_guard_and_the_retest_band_count_as_rejects():
    accept, below, retest, outside, _, beyond, *_ = Reason
    reasons = np.array([accept, accept, retest, outside, accept, below, beyond], np.uint8)
    probabilities = np.array([0.9, 0.8, 0.55, np.nan, 0.85, 0.2, np.nan])
    good = np.arange(7) < 4
    figures = evaluate(
        "by hand",
        Decisions(reasons, probabilities, np.full(7, -1)),
        good,
        good & False,
        good & False,
    )
    assert figures.escape_rate.value == 1 / 3
    assert figures.overkill.value == 2 / 4
    assert figures.dppm.value == pytest.approx(1e6 / 3)
    assert figures.reject_rate.value == 4 / 7
    charged = [0.9, 0.8, 0.55, 4 / 7, 0.85, 0.2, 1e-6]  # the guard abstains, and the limits do not
    assert figures.log_loss == pytest.approx(log_loss(good, charged))
    assert figures.baseline_log_loss == pytest.approx(log_loss(good, np.full(7, 4 / 7)))
    bins = [(b.predicted, b.observed, b.chips) for b in figures.calibration]
    assert bins[2] == pytest.approx((0.825, 0.5, 2))


def test_the_counted_bad_chips_stand_for_all_bad_chips():
    good, accepted = np.arange(100) < 80, np.arange(100) < 81
    decisions = Decisions((~accepted).astype(np.uint8), accepted * 0.9, np.full(100, -1))
    held = ~good & (np.arange(100) < 90)
    figures = evaluate("", decisions, good, held, in_fit=~good & ~held)
    assert figures.escape_rate.value == 0.1
    assert figures.dppm.value == pytest.approx(1e6 * 2 / 82)
    # The last five are the tester's own rejects, which stand for no others.
    figures = evaluate("", decisions, good, held, in_fit=~(good | held) & (np.arange(100) < 95))
    assert figures.escape_rate.value == pytest.approx(1.5 / 20)
    assert figures.dppm.value == pytest.approx(1e6 * 1.5 / 81.5)
