"""Which pictures a report has, and what each says."""

from collections.abc import Iterator
from typing import NamedTuple

from service.training.options import Options
from service.training.report import curves
from service.training.report.boundary_plots import View, boundary_figure, comparison_figure
from service.training.report.plot_style import as_svg, house_style
from service.training.selection.candidates import plain_ladder
from service.training.selection.fitting import linear_features
from service.training.selection.search import LambdaPath, Search
from service.training.trainer import TrainingRun


class Picture(NamedTuple):
    title: str
    caption: str
    svg: bytes
    wide: bool = False


def pictures(run: TrainingRun) -> list[Picture]:
    with house_style():
        if len(run.artifact.model.fitted) < len(run.artifact.limits) or any(
            None in chip for chip in run.artifact.sample.scores
        ):
            return []
        view = View.of(run.artifact)
        return [*_boundaries(view), *_fitting(view, run), *_risks(run)]


def _boundaries(view: View) -> Iterator[Picture]:
    shown, chips = len(view.good), view.artifact.training.chips
    caption = f"{shown:,} of the {chips:,} chips." if shown < chips else f"All {chips:,} chips."
    if view.scores.shape[1] > 2:
        caption += " The boundary holds the other tests at the good chips' medians."
    yield Picture("Decision boundary", caption, as_svg(boundary_figure(view)))
    yield Picture(
        "Underfit, chosen and overfit",
        "Too stiff a model misses the shape, and too free a one chases single chips. "
        "The two contrasts are fitted to the chips shown.",
        as_svg(comparison_figure(view)),
        wide=True,
    )


def _fitting(view: View, run: TrainingRun) -> Iterator[Picture]:
    selection = run.selection
    assert selection
    paths = selection.paths or _paths_not_taken(view, run)
    caption = (
        "Evidence and leave-one-out loss, averaged; higher is better."
        if selection.paths
        else "Degree and lambda were given. This is what a search of the chips shown would see."
    )
    if paths:
        svg = as_svg(curves.selection_figure(paths, selection.fit))
        yield Picture("Selection over lambda and degree", caption, svg)
    solver = "Gradient descent" if run.options.solver == "gd" else "Newton's method"
    caption = solver + (", on the leading candidate." if selection.blended > 1 else ".")
    yield Picture("Cost by iteration", caption, as_svg(curves.cost_figure(selection.fit.history)))


def _risks(run: TrainingRun) -> Iterator[Picture]:
    artifact, evaluation = run.artifact, run.artifact.evaluation
    if evaluation and run.unseen:
        yield Picture(
            "Escapes against overkill",
            "On unseen chips. A higher threshold moves down and to the right.",
            as_svg(curves.tradeoff_figure(artifact, evaluation, *run.unseen.among())),
        )
        yield Picture(
            "Calibration",
            "On unseen chips. Of those given 0.8, eight in ten should be good.",
            as_svg(curves.calibration_figure(evaluation)),
        )


def _paths_not_taken(view: View, run: TrainingRun) -> list[LambdaPath]:
    options = Options(scale=run.options.scale)
    linear = linear_features(view.artifact.feature_map.tests, view.scores, options.scale == "auto")
    search = Search(view.scores, view.good, options, lambda _: None)
    search.climb(plain_ladder(linear, len(view.good)))
    return search.paths
