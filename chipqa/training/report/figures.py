"""Which plots a model with a fit gets, and what each says. Limits and cuts alone get none."""

from collections.abc import Iterator
from contextlib import suppress
from math import comb

import numpy as np

from chipqa.core.chips import Chips
from chipqa.core.errors import parameter
from chipqa.training.evaluation import sample_rows
from chipqa.training.inputs import is_usable
from chipqa.training.options import Options
from chipqa.training.report import curves
from chipqa.training.report.boundaries import PlotPlane, boundary_figure, comparison_figure
from chipqa.training.report.markup import Html, section
from chipqa.training.report.plot_style import plot_section
from chipqa.training.report.results import Judged
from chipqa.training.report.scatter import MOST_DOTS, results_figure, telling_pair
from chipqa.training.report.thresholds import (
    Tradeoff,
    probability_figure,
    threshold_table,
    tradeoff_figure,
)
from chipqa.training.selection import LambdaPath, select
from chipqa.training.solvers import FitError
from chipqa.training.trainer import TrainingRun

_OTHER_DEGREES, _MOST_TERMS = (1, 2, 3, 4), 70  # keep a search that nobody asked for quick


class Figures:
    def __init__(self, chips: Chips, run: TrainingRun, judged: Judged) -> None:
        self._chips, self._run, self._judged = chips, run, judged
        self._artifact, self._fitted = run.artifact, run.artifact.model.fitted
        self._plane = PlotPlane.of(chips, run) if len(self._fitted) in (1, 2) else None
        self._tradeoff = _tradeoff(run)

    def of_chips(self) -> Iterator[Html]:
        if self._plane:
            yield self._boundary(self._plane)
        elif len(self._fitted) > 2:
            yield from self._pair()

    def of_risk(self) -> Iterator[Html]:
        evaluation, tradeoff = self._artifact.evaluation, self._tradeoff
        stated = evaluation and (evaluation.latent or evaluation)
        if not (tradeoff and evaluation and stated and stated.escape_rate):
            return
        yield plot_section(
            "Escapes against overkill",
            "On unseen chips, with log axes. The numbers along the curve are thresholds.",
            tradeoff_figure(tradeoff, stated.overkill, stated.escape_rate),
        )
        caption = f"On the same chips. Train with {parameter('threshold')} to choose another."
        if self._run.latent is not None and self._run.options.screens_wafers:
            caption += " The wafer step's rejects are counted too."
        yield section("Other thresholds", caption, threshold_table(tradeoff))
        if self._fitted and evaluation.calibration:
            caption = "On unseen chips that the limits and the guard let through."
            yield plot_section("Probabilities", caption, probability_figure(tradeoff))
            caption = "On unseen chips. Of those given 0.8, eight in ten should be good."
            yield plot_section("Calibration", caption, curves.calibration_figure(evaluation))

    def of_fitting(self) -> Iterator[Html]:
        selection, options = self._run.selection, self._run.options
        if not (selection and self._fitted):
            return
        if paths := selection.paths or self._paths_not_taken():
            caption = (
                "The leading candidates, by the search's criterion; higher is better."
                if selection.paths
                else "Degree and lambda were given. This is what a search of a sample would see."
            )
            drawing = curves.selection_figure(paths, self._artifact.training.regularization)
            yield plot_section("Selection over lambda and degree", caption, drawing)
        solver = "Gradient descent" if options.solver == "gd" else "Newton's method"
        costs = curves.cost_figure(selection.fit.history)
        yield plot_section("Cost by iteration", f"{solver}.", costs)
        if self._plane:
            yield plot_section(
                "Underfit, chosen and overfit",
                "Too stiff a model misses the shape, and too free a one chases single chips. "
                "The two contrasts are fitted to the chips shown.",
                comparison_figure(self._plane),
                wide=True,
            )

    def _boundary(self, plane: PlotPlane) -> Html:
        shown, chips = len(plane.good), int(self._run.fitted.sum())
        caption = f"All {chips:,} chips in the fit."
        if shown < chips:
            caption = f"{shown:,} of the {chips:,} chips in the fit; a rare class is favoured."
        caption += " Any dashed line is a limit."
        if len(self._fitted) < len(self._artifact.tests):
            caption += " The boundary holds for chips that pass the other tests, as these do."
        return plot_section("Decision boundary", caption, boundary_figure(plane))

    def _pair(self) -> Iterator[Html]:
        rows = self._run.fitted & self._judged.rows
        if not rows.any():
            return
        pair = telling_pair(self._artifact, self._chips, self._run.fitted)
        scores, results = self._chips.scores[:, pair][rows], self._judged.results[rows]
        caption = (
            f"The fit weighs {len(self._fitted):,} tests, so no line on two of them is its "
            f"boundary. Of the chips in the fit, about {MOST_DOTS} good and {MOST_DOTS} bad are "
            "drawn at most. Any dashed line is a limit. "
        )
        drawing = results_figure(self._artifact, pair, scores, self._chips.good[rows], results)
        yield plot_section("The two tests that tell most", caption + self._judged.how, drawing)

    def _paths_not_taken(self) -> list[LambdaPath]:
        chips, run, tests = self._chips, self._run, self._artifact.model.regression.tests
        rows = np.flatnonzero(run.fitted)[sample_rows(chips.good[run.fitted], MOST_DOTS)]
        scores, paths = chips.scores[rows[:, None], self._fitted], []
        for degree in sorted({*_OTHER_DEGREES, run.options.degree or 1}):
            if comb(len(tests) + degree, degree) <= _MOST_TERMS:
                options = Options(degree=degree, scale=run.options.scale)
                with suppress(FitError):
                    paths += select(tests, scores, chips.good[rows], options).paths
        return paths


def _tradeoff(run: TrainingRun) -> Tradeoff | None:
    """The tradeoff on the chips that the figures count; under a guarantee, the held-out ones."""
    unseen, model, wafer = run.unseen, run.artifact.model, run.wafer
    if unseen is None or not (model.fitted or wafer.probabilities is not None):
        return None
    good, bad = unseen.rows & unseen.good, unseen.rows & run.counted_bad
    if not (good.any() and bad.any()):
        return None
    decisions = unseen.decisions
    passing = decisions.probabilities if model.fitted else np.where(decisions.accepted, 1, np.nan)
    if run.latent is not None:  # then the figures are of both steps, which share the threshold
        own = np.where(wafer.rejected, 0, 1) if wafer.probabilities is None else wafer.probabilities
        own = own[is_usable(run.given)]
        # The retest band raises the bar for the chip step only.
        passing = np.minimum(passing, np.where(own > 0, own + model.retest_band, np.nan))
    return Tradeoff.of(model, passing, good, bad, run.counted_name)
