"""The region that a model of one or two fitted tests accepts, with the chips that it applies to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST
from chipqa.model.boundary import boundary
from chipqa.model.decision import Model
from chipqa.store.artifact import Artifact
from chipqa.training.evaluation import sample_rows
from chipqa.training.options import Options
from chipqa.training.report.plot_style import BAD, GOOD, INK, figure
from chipqa.training.report.scatter import MOST_DOTS, ScoreAxis
from chipqa.training.selection import select
from chipqa.training.solvers import FitError
from chipqa.training.trainer import TrainingRun

_ACCEPTED, _REJECTED, _OUTSIDE = "#dcebf7", "#fdf0e4", "#e4e7eb"
_GRID_POINTS = 160
_STIFF_LAMBDA = 100.0  # to underfit where the chosen model is a plane too
_OVERFIT_DEGREE, _OVERFIT_LAMBDA = 10, 1e-6


@dataclass(frozen=True)
class PlotPlane:
    """A sample of the chips that the fitted tests alone decide, for which a boundary is true."""

    artifact: Artifact
    scores: Floats  # on the fitted tests
    good: Flags
    shift: float  # in log-odds, as the sample has more than its share of the rarer class

    @classmethod
    def of(cls, chips: Chips, run: TrainingRun) -> Self | None:
        """The plane to plot, or None if other tests stop every chip of one class."""
        model = run.artifact.model
        own = model.decide(chips.scores)
        decided = run.fitted & np.isin(own.failed_tests, [NO_TEST, *model.fitted])
        good = chips.good[decided]
        if good.all() or not good.any():
            return None
        rows = np.flatnonzero(decided)[sample_rows(good, MOST_DOTS)]
        shift = _log_odds(good) - _log_odds(chips.good[rows])
        return cls(run.artifact, chips.scores[rows[:, None], model.fitted], chips.good[rows], shift)

    def draw(self, axes: Axes, model: Model, dot: float) -> None:
        x, y = model.fitted[0], model.fitted[1] if len(model.fitted) > 1 else None
        across = ScoreAxis.of(self.artifact, x, self.scores[:, 0], model.fitted)
        xs = across.points(_GRID_POINTS)
        across.set_x(axes)
        if y is None:
            ys, heights = np.array([-0.5, 1.5]), self.good + _jitter(len(self.good))
            axes.set(ylim=ys, yticks=[0, 1], yticklabels=["bad", "good"])
        else:
            heights = self.scores[:, 1]
            upward = ScoreAxis.of(self.artifact, y, heights, model.fitted)
            ys = upward.points(_GRID_POINTS)
            upward.set_y(axes)

        region = boundary(model, self.artifact.typical_scores, x, xs, y, ys)
        inside, edge = np.isfinite(region.probability), model.threshold + model.retest_band
        axes.set_facecolor(_OUTSIDE)
        axes.contourf(xs, ys, inside, [0.5, 2], colors=_REJECTED)
        axes.contourf(xs, ys, np.nan_to_num(region.probability), [edge, 2], colors=_ACCEPTED)
        # Only the fit's own boundary gets a line: where the guard cuts it off, the colours show it.
        lines = contour_generator(xs, ys, np.ma.masked_invalid(region.probability)).lines(edge)
        for line in lines:
            axes.plot(*np.asarray(line).T, color=INK, linewidth=1.3)
        dots = np.array([self.scores[:, 0], heights])
        axes.plot(*dots[:, self.good], "o", color=GOOD, ms=dot, mew=0, label="good chip")
        axes.plot(*dots[:, ~self.good], "x", color=BAD, ms=dot, label="bad chip")
        axes.label_outer()


def boundary_figure(plane: PlotPlane) -> Figure:
    drawing = figure(height=4.2)
    axes = drawing.subplots()
    plane.draw(axes, plane.artifact.model, dot=4)
    _add_legend(drawing, columns=3)
    drawing.subplots_adjust(top=0.9)
    return drawing


def comparison_figure(plane: PlotPlane) -> Figure:
    chosen, degree = plane.artifact.model, plane.artifact.feature_map.degree
    regularization = plane.artifact.training.regularization
    title = f"Chosen: degree {degree}, lambda {regularization:g}" if degree else "Chosen"
    models = [
        *_contrast(plane, "Underfit", 1, _STIFF_LAMBDA if degree == 1 else 1.0),
        (title, chosen),
        *_contrast(plane, "Overfit", _OVERFIT_DEGREE, _OVERFIT_LAMBDA),
    ]
    drawing = figure(9.6, 4.0)
    panels = drawing.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (title, model) in zip(panels, models, strict=True):
        plane.draw(axes, model, dot=3)
        axes.set_title(title)
    for axes in np.delete(panels, len(panels) // 2):
        axes.set_xlabel("")  # a long name would run into the next panel's
    _add_legend(drawing, columns=6)
    drawing.subplots_adjust(top=0.85)
    return drawing


def _add_legend(drawing: Figure, columns: int) -> None:
    handles = [
        *drawing.axes[0].get_legend_handles_labels()[0],
        Patch(color=_ACCEPTED, label="accepted"),
        Patch(color=_REJECTED, label="rejected by the fit"),
        Line2D([], [], color=INK, linewidth=1.3, label="the fit's boundary"),
        Patch(color=_OUTSIDE, label="rejected: out of spec or range"),
    ]
    spacing = {"borderaxespad": 0, "borderpad": 0.1, "labelspacing": 0.2, "columnspacing": 1.2}
    drawing.legend(handles=handles, ncols=columns, loc="upper right", handlelength=1.2, **spacing)


def _contrast(
    plane: PlotPlane, name: str, degree: int, regularization: float
) -> Iterator[tuple[str, Model]]:
    """The chosen model with another fit in it, if that fit can be made."""
    chosen, options = plane.artifact.model, Options(degree, regularization)
    try:
        fit = select(chosen.regression.tests, plane.scores, plane.good, options).fit
    except FitError:
        return
    theta = (float(fit.theta[0]) + plane.shift, *fit.theta[1:].tolist())
    model = replace(
        chosen, regression=replace(chosen.regression, features=fit.features, theta=theta)
    )
    yield f"{name}: degree {degree}, lambda {regularization:g}", model


def _log_odds(good: Flags) -> float:
    return float(np.log(good.sum() / (~good).sum()))


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-0.25, 0.25, count)
