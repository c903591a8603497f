"""The plots agree with the risk figures and with the model's decisions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from chipqa.core.specs import TestSpec
from chipqa.core.text import percent
from chipqa.training.options import Options
from chipqa.training.report.boundaries import PlotPlane, boundary_figure, comparison_figure
from chipqa.training.report.plot_style import round_ticks
from chipqa.training.report.scatter import telling_pair
from chipqa.training.trainer import train
from tests.training.chips import chips_of, ring
from tests.training.report.pages import QUICK, page_of, plot_texts, rows, sections


def test_the_pair_that_matters_only_together_is_drawn_with_the_stated_errors():
    random = np.random.default_rng(0)
    scores = random.normal(size=(800, 6))
    good = random.random(800) < expit(2 + 5 * scores[:, 2] * scores[:, 5])
    page, run = page_of(chips_of(scores, good), **QUICK)
    assert "Decision boundary" not in page
    texts, stated = (
        plot_texts(sections(page)["The two tests that tell most"]),
        run.artifact.evaluation,
    )
    assert [text for text in texts if text.startswith("test")] == ["test3", "test6"]
    assert f"bad, accepted ({round(stated.escape_rate.value * stated.bad)})" in texts
    assert f"good, rejected ({round(stated.overkill.value * stated.good)})" in texts


def test_half_of_a_pair_is_not_drawn_beside_a_stranger():
    """The two tests of most weight belong to different products, and show nothing together."""
    random = np.random.default_rng(1)
    scores = random.normal(size=(3_000, 4))
    logits = 3 * (scores[:, 0] * scores[:, 1] + scores[:, 2] * scores[:, 3])
    chips = chips_of(scores, random.random(3_000) < expit(logits))
    run = train(chips, Options(**QUICK))
    ranking = [
        rank.model_copy(update={"gain": 2.0 if rank.test in ("test1", "test3") else 1.0})
        for rank in run.artifact.ranking
    ]
    artifact = run.artifact.model_copy(update={"ranking": ranking})
    assert telling_pair(artifact, chips, run.fitted) in [(0, 1), (2, 3)]


def test_a_boundary_is_true_for_every_chip_drawn_on_it():
    scores, good, _ = ring(400, 3)
    good &= scores[:, 2] < 1
    specs = [TestSpec("a"), TestSpec("b"), TestSpec("c", None, None, 1.0)]
    chips = chips_of(scores, good, specs, named=("a", "b"))
    run = train(chips, Options(**QUICK))
    model, plane = run.artifact.model, PlotPlane.of(chips, run)
    drawn = scores[np.isin(scores[:, 0], plane.scores[:, 0])]
    in_plane = np.tile(run.artifact.typical_scores, (len(drawn), 1))
    in_plane[:, :2] = drawn[:, :2]
    assert len(drawn) > 300
    assert np.array_equal(model.decide(in_plane).reasons, model.decide(drawn).reasons)


def test_only_the_fit_s_boundary_is_a_line():
    scores, good, _ = ring()
    chips = chips_of(scores, good & (scores[:, 0] < 0.5))
    figure = comparison_figure(PlotPlane.of(chips, train(chips, Options(**QUICK))))
    lines = [line.get_xydata() for line in figure.axes[0].lines if line.get_linestyle() == "-"]
    points = np.concatenate(lines)
    assert np.linalg.svd(points - points.mean(axis=0))[1][1] < 0.01  # the underfit one is straight
    assert "rejected by the fit" in [each.get_text() for each in figure.legends[0].texts]


@pytest.mark.parametrize("at", [0, 30, 90, 200])
def test_long_names_keep_the_part_that_differs(at):
    specs = [TestSpec("x" * at + pin + "x" * (200 - at), "uA") for pin in ("PA07", "PB12")]
    chips = chips_of(*ring(80)[:2], specs)
    axes = boundary_figure(PlotPlane.of(chips, train(chips, Options(**QUICK)))).axes[0]
    for pin, label in (("PA07", axes.get_xlabel()), ("PB12", axes.get_ylabel())):
        assert pin in label.replace("\n", "")
        assert max(map(len, label.splitlines())) <= 44


@pytest.mark.parametrize(
    "options", [{"threshold": 0.8, "retest_band": 0.1}, {"max_escape_rate": 0.2}]
)
def test_the_threshold_s_own_row_has_the_stated_figures(options):
    page, run = page_of(chips_of(*ring(300, 3)[:2]), **QUICK, **options)
    found, stated = sections(page), run.artifact.evaluation
    (own,) = rows("".join(row for row in found["Other thresholds"].splitlines() if "<b>" in row))
    assert float(own[0]) == pytest.approx(run.artifact.threshold, abs=1e-3)
    assert own[1].split()[0] == percent(stated.escape_rate.value)
    assert own[2].split()[0] == percent(stated.overkill.value)
    assert {own[0], "0.01"} <= set(plot_texts(found["Escapes against overkill"]))


@given(st.floats(-1e3, 1e3), st.floats(1e-4, 1e4), st.integers(-15, 15))
def test_ticks_say_their_values_and_are_short(start, span, power):
    low, high = start * 10.0**power, (start + span) * 10.0**power
    ticks = round_ticks(low, high)
    assert ticks
    for value, label in ticks.items():
        assert low < value < high
        assert abs(float(label) - value) < 0.01 * (high - low)
        assert "99999999" not in label or span < 1e-3
