"""The search, the solver and the risk, as curves."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from service.model.arrays import Flags
from service.model.decision import Decisions
from service.store.artifact import Artifact, Evaluation
from service.training.evaluation.risk import proportion, ranked
from service.training.report.plot_style import BAD, FAINT, GOOD, INK, figure
from service.training.selection.fitting import Fit
from service.training.selection.search import LambdaPath

_OTHER_FAMILIES = 4


def selection_figure(paths: list[LambdaPath], chosen: Fit) -> Figure:
    drawing = figure(right=1.55)
    axes = drawing.subplots()
    ranking = sorted(paths, key=lambda path: -path.best)
    others = [path for path in ranking if path.candidate.kind][:_OTHER_FAMILIES]
    shown = [path for path in paths if not path.candidate.kind] + others
    for number, path in enumerate(shown):
        axes.plot(
            path.lambdas,
            ranking[0].best - path.criteria,
            ".--" if path.candidate.kind else ".-",
            color=colormaps["tab10"](number % 10),
            linewidth=2.4 if path.label == chosen.candidate.label else 1,
            markersize=4,
            label=path.label.replace(", ", ",\n"),
        )
    if chosen.regularization and all(path.lambdas[0] for path in paths):
        axes.axvline(chosen.regularization, color=FAINT, linestyle=":")
        axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=10)
    axes.set(xlabel="lambda", ylabel="nats behind the best")
    axes.set_ylim(1.3 * max(axes.get_ylim()[1], 10), -0.7)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    drawing.legend(loc="upper right", fontsize=7.5, borderaxespad=0)
    return drawing


def cost_figure(history: list[float]) -> Figure:
    drawing = figure()
    axes = drawing.subplots()
    axes.plot(history, ".-" if len(history) < 60 else "-", color=GOOD)
    axes.set(xlabel="iteration", ylabel="cost")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter("{x:.6g}")
    return drawing


def tradeoff_figure(
    artifact: Artifact, evaluation: Evaluation, decisions: Decisions, good: Flags
) -> Figure:
    probabilities = ranked(decisions)
    passed, failed = np.sort(probabilities[good]), np.sort(probabilities[~good])
    marks = [side[np.linspace(0, len(side) - 1, 300).astype(int)] for side in (passed, failed)]
    thresholds = np.unique(np.concatenate([*marks, [0.0, 2.0]]).clip(1e-305))
    overkill = np.searchsorted(passed, thresholds) / len(passed)
    escapes = 1 - np.searchsorted(failed, thresholds) / len(failed)
    drawing = figure()
    axes = drawing.subplots()
    axes.plot(overkill, escapes, color=GOOD, label="any threshold")
    x, y = evaluation.overkill, evaluation.escape_rate
    assert y
    axes.errorbar(
        x.value,
        y.value,
        [[y.value - y.low], [y.high - y.value]],
        [[x.value - x.low], [x.high - x.value]],
        "o",
        color=BAD,
        label=f"threshold {artifact.threshold:.4g}, with 95% intervals",
    )
    axes.set(xlabel="overkill: good chips rejected", ylabel="escapes: bad chips accepted")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper right")
    return drawing


def calibration_figure(evaluation: Evaluation) -> Figure:
    bins = evaluation.calibration
    shares = [proportion(round(b.observed * b.chips), b.chips) for b in bins]
    drawing = figure()
    axes = drawing.subplots()
    axes.plot([0, 1], [0, 1], ":", color=INK, linewidth=1, label="perfect")
    axes.errorbar(
        [b.predicted for b in bins],
        [share.value for share in shares],
        np.transpose([(share.value - share.low, share.high - share.value) for share in shares]),
        fmt="o",
        color=GOOD,
        linewidth=1,
        label="groups of chips, with 95% intervals",
    )
    axes.set(xlabel="predicted probability of good", ylabel="share that were good")
    drawing.legend(loc="upper right", ncols=2, borderaxespad=0)
    return drawing
