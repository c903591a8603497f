"""The search, the solver and the calibration, as curves."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from chipqa.core.binomial import proportion
from chipqa.core.text import printable
from chipqa.store.artifact import Evaluation
from chipqa.training.report.plot_style import FAINT, GOOD, INK, figure
from chipqa.training.selection import LambdaPath

_MOST_PATHS = 8  # as many as the legend holds
_LEGEND_COLUMNS = 22  # characters


def selection_figure(paths: list[LambdaPath], regularization: float) -> Figure:
    drawing = figure(right=1.7)
    axes = drawing.subplots()
    shown = sorted(paths, key=lambda path: -path.best)[:_MOST_PATHS]
    for path in shown:
        label = printable(path.label)
        axes.plot(
            path.lambdas,
            shown[0].best - path.criteria,
            ".-",
            linewidth=2.4 if path is shown[0] else 1,
            markersize=4,
            label=textwrap.fill(label, _LEGEND_COLUMNS, max_lines=3, placeholder="…"),
        )
    if all(min(path.lambdas) > 0 for path in shown):
        axes.set_xscale("log")
        axes.locator_params("x", numticks=5)
        if regularization:
            axes.axvline(regularization, color=FAINT, linestyle=":")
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
