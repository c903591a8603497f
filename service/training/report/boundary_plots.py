"""The chips, and the region that a model accepts, on the two tests that matter most."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from service.model.arrays import Flags, Floats
from service.model.boundary import boundary
from service.model.decision import Model
from service.model.features import term_count
from service.store.artifact import Artifact
from service.text import printable
from service.training.report.plot_style import BAD, GOOD, INK, figure
from service.training.selection.candidates import plain
from service.training.selection.fitting import fit, linear_features
from service.training.solvers.objective import FitError

_ACCEPTED, _OUTSIDE = "#dcebf7", "#eceef1"


@dataclass(frozen=True)
class View:
    artifact: Artifact
    scores: Floats
    good: Flags
    x: int
    y: int | None  # None for a model of one test

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        model, scores = artifact.model, np.array(artifact.sample.scores)
        typical, sways = artifact.typical_scores, np.zeros(scores.shape[1])
        for test, column in enumerate(scores.T if len(sways) > 2 else ()):
            # How far the logit moves when only this test does.
            own = [t for t, m in enumerate(model.regression.features.monomials) if test in m]
            moved = np.tile(typical, (21, 1))
            moved[:, test] = np.quantile(column, np.linspace(0.02, 0.98, 21))
            sways[test] = np.ptp(
                model.regression.features.terms(moved)[:, own]
                @ np.take(model.regression.theta, own)
            )
        x, *y = sorted(np.argsort(-sways, kind="stable")[:2].tolist())
        return cls(artifact, scores, np.array(artifact.sample.good), x, y[0] if y else None)

    def draw(self, axes: Axes, model: Model, dot: float) -> None:
        xs = self._grid(self.x)
        ys = np.array([-0.5, 1.5]) if self.y is None else self._grid(self.y)
        region = boundary(model, self.artifact.typical_scores, self.x, xs, self.y, ys)
        inside, edge = np.isfinite(region.probability), model.threshold + model.retest_band
        axes.contourf(xs, ys, inside, [-1, 0.5], colors=_OUTSIDE)
        axes.contourf(xs, ys, np.nan_to_num(region.probability), [edge, 2], colors=_ACCEPTED)
        for line in region.contours:
            axes.plot(*line.T, color=INK, linewidth=1.3)
        x = self.scores[:, self.x]
        y = self.good * 1.0 if self.y is None else self.scores[:, self.y]
        axes.plot(x[self.good], y[self.good], "o", color=GOOD, ms=dot, mew=0, label="good chip")
        axes.plot(x[~self.good], y[~self.good], "x", color=BAD, ms=dot, label="bad chip")
        axes.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=self._name(self.x))
        if self.y is None:
            axes.set_yticks([0, 1], ["bad", "good"])
        else:
            axes.set_ylabel(self._name(self.y))
        axes.locator_params("x", nbins=5)
        axes.label_outer()

    def _grid(self, test: int) -> Floats:
        low, high = self.scores[:, test].min(), self.scores[:, test].max()
        margin = 0.12 * (high - low) or 0.01 * abs(low) or 1.0
        return np.linspace(low - margin, high + margin, 220)

    def _name(self, test: int) -> str:
        profile = self.artifact.profiles[test]
        name = f"{profile.name} ({profile.unit})" if profile.unit else profile.name
        return name if len(name := printable(name)) <= 44 else f"{name[:43]}…"


def boundary_figure(view: View) -> Figure:
    drawing = figure(height=4.4)
    axes = drawing.subplots()
    view.draw(axes, view.artifact.model, dot=4)
    areas = Patch(color=_ACCEPTED, label="accepted"), Patch(color=_OUTSIDE, label="out of range")
    handles = [*axes.get_legend_handles_labels()[0], *areas]
    drawing.legend(handles=handles, ncols=4, loc="upper right", borderaxespad=0, columnspacing=1)
    return drawing


def comparison_figure(view: View) -> Figure:
    drawing, models = figure(10.8, 3.7), list(_contrasts(view))
    panels = drawing.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (title, model) in zip(panels, models, strict=True):
        view.draw(axes, model, dot=3)
        axes.set_title(title)
    return drawing


def _contrasts(view: View) -> Iterator[tuple[str, Model]]:
    chosen = view.artifact.model
    tests, degree = chosen.regression.features.tests, chosen.regression.features.degree
    linear = linear_features(tests, view.scores)
    highest = max((d for d in range(2, 11) if term_count(len(tests), d) <= 500), default=1)
    # The sample has more than its share of the rarer class, which shifts the intercept.
    training = view.artifact.training
    shift = np.log(training.good / (training.chips - training.good) * (1 / view.good.mean() - 1))

    def contrast(name: str, degree: int, regularization: float) -> Iterator[tuple[str, Model]]:
        try:
            other = fit(plain(linear, degree), view.scores, view.good, regularization)
        except FitError:
            return
        other.theta[0] += shift
        model = replace(
            chosen,
            regression=replace(
                chosen.regression, features=other.features, theta=tuple(other.theta.tolist())
            ),
        )
        yield f"{name}: degree {degree}, lambda {regularization:g}", model

    yield from contrast("Underfit", 1, 1.0 if degree > 1 else 100.0)
    yield f"Chosen: degree {degree}, lambda {training.regularization:g}", chosen
    yield from contrast("Overfit", highest, 1e-6)
