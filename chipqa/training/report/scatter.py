"""Chips on a pair of tests: which pair, which chips, and the axes that they are drawn on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from os.path import commonprefix
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath
from matplotlib.ticker import LogLocator, NullLocator

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.text import printable
from chipqa.model.regression import sigmoid
from chipqa.store.artifact import Artifact
from chipqa.training.evaluation import sample_rows
from chipqa.training.report.plot_style import INK, figure, round_ticks
from chipqa.training.report.ranking import full_name, weights
from chipqa.training.report.results import RESULT_COLOURS, RESULT_NAMES, ChipResult

MOST_DOTS = 600  # more hide one another, and add only to the file's size
_FEWEST_DOTS = 30  # of a result, so that rare errors show
_CANDIDATE_TESTS, _PAIRING_CHIPS = 10, 4_000
_CHIPS_A_CELL, _MOST_BINS = 10, 12
_MARGIN = 0.12  # of an axis's span, at each end
_LONG_TAIL = 5  # times as far above the median as below it: such a test gets a log axis
_LABEL_LINE, _LABEL_POINTS = 44, 230.0  # the most in a line, of which a label has one or two


@dataclass(frozen=True)
class ScoreAxis:
    """One test's axis, which covers the scores given and shows the limits that lie on it."""

    label: str
    low: float
    high: float
    is_log: bool
    limits: list[float]

    @classmethod
    def of(cls, artifact: Artifact, test: int, scores: Floats, beside: Sequence[int]) -> Self:
        least, median, most = np.quantile(scores, [0, 0.5, 1]).tolist()
        is_log = least > 0 and most > 10 * least and most - median > _LONG_TAIL * (median - least)
        if is_log:
            factor = (most / least) ** _MARGIN
            low, high = least / factor, most * factor
        else:
            margin = max(_MARGIN * (most - least), 1e-9 * abs(least)) or 1.0
            low, high = least - margin, most + margin
        profile = artifact.profiles[test]
        others = [printable(full_name(artifact.profiles[at])) for at in beside if at != test]
        label = _shortened(printable(full_name(profile)), others)
        label += f" ({printable(profile.unit)[:10]})" if profile.unit else ""
        limits = [at for at in profile.spec.bounds if low < at < high]
        return cls(_in_lines(label), low, high, is_log, limits)

    def points(self, count: int) -> Floats:
        return (np.geomspace if self.is_log else np.linspace)(self.low, self.high, count)

    def set_x(self, axes: Axes) -> None:
        axes.set(xscale=self._scale, xlim=(self.low, self.high))
        axes.set_xlabel(self.label, fontsize=self._font_size)
        self._set_ticks(axes.xaxis)
        for limit in self.limits:
            axes.axvline(limit, color=INK, linestyle="--", linewidth=0.8)

    def set_y(self, axes: Axes) -> None:
        axes.set(yscale=self._scale, ylim=(self.low, self.high))
        axes.set_ylabel(self.label, fontsize=self._font_size)
        self._set_ticks(axes.yaxis)
        for limit in self.limits:
            axes.axhline(limit, color=INK, linestyle="--", linewidth=0.8)

    @property
    def _font_size(self) -> float:
        """Smaller for a label of wide letters."""
        font, measure = FontProperties(), TextToPath().get_text_width_height_descent
        width = max(measure(line, font, ismath=False)[0] for line in self.label.split("\n"))
        return font.get_size_in_points() * _LABEL_POINTS / max(width, _LABEL_POINTS)

    @property
    def _scale(self) -> str:
        return "log" if self.is_log else "linear"

    def _set_ticks(self, axis: Axis) -> None:
        if self.is_log:
            subs = (1, 3) if self.high < 1e3 * self.low else (1,)
            axis.set_major_locator(LogLocator(subs=subs, numticks=6))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
        else:
            ticks = round_ticks(self.low, self.high)
            axis.set_ticks(list(ticks), list(ticks.values()))


def _shortened(name: str, others: list[str]) -> str:
    """Cut to fit two lines with a unit, keeping the part that tells it from the other names."""
    room = 2 * _LABEL_LINE - 14
    if len(name) <= room:
        return name
    head = room // 4
    differs = max((len(commonprefix([name, other])) for other in others), default=0)  # noqa: RUF071
    start = min(max(head, differs - head), len(name) - (room - head))
    end = start + room - head
    before, after = "…" if start > head else "", "…" if end < len(name) else ""
    return f"{name[:head]}{before}{name[start:end]}{after}"


def _in_lines(label: str) -> str:
    if len(label) <= _LABEL_LINE:
        return label
    space = label.rfind(" ", len(label) - _LABEL_LINE, _LABEL_LINE)
    end = space if space > 0 else (len(label) + 1) // 2
    return f"{label[:end]}\n{label[end:].lstrip()}"


def telling_pair(artifact: Artifact, chips: Chips, fitted: Flags) -> tuple[int, int]:
    """The two tests that, taken together, tell most about the model's probability.

    Each pair cuts the chips into a grid of quantiles. The best leaves the least variance inside
    its cells, which finds tests that matter only together as well as those that matter alone.
    """
    model = artifact.model
    rows = np.flatnonzero(fitted)[sample_rows(chips.good[fitted], _PAIRING_CHIPS)]
    logits = model.regression.logits(chips.scores[rows[:, None], model.fitted])
    probabilities = sigmoid(np.nan_to_num(logits))
    count = int(np.clip((len(rows) / _CHIPS_A_CELL) ** 0.5, 2, _MOST_BINS))
    bins = {}
    for name in list(weights(artifact))[:_CANDIDATE_TESTS]:
        scores = chips.scores[rows, model.positions[name]]
        edges = np.quantile(scores, np.arange(1, count) / count)
        bins[model.positions[name]] = np.searchsorted(edges, scores)

    def explained(pair: tuple[int, int]) -> float:
        cells = bins[pair[0]] * count + bins[pair[1]]
        return float(np.sum(np.bincount(cells, probabilities) ** 2 / np.bincount(cells).clip(1)))

    x, y = sorted(max(combinations(bins, 2), key=explained))
    return x, y


def results_figure(
    artifact: Artifact, pair: tuple[int, int], scores: Floats, good: Flags, results: Indices
) -> Figure:
    """`scores` are on the `pair`. Good and bad chips are sampled apart; the legend counts all."""
    drawing, random = figure(height=4.2), np.random.default_rng(0)
    axes, drawn = drawing.subplots(), []
    for result in list(ChipResult)[1:]:
        name, colour = RESULT_NAMES[result], RESULT_COLOURS[result]
        members = np.flatnonzero(results == result)
        is_good = result in (ChipResult.good_accepted, ChipResult.overkill)
        share = len(members) / (int((good == is_good).sum()) or 1)
        count = max(round(MOST_DOTS * share), _FEWEST_DOTS)
        drawn.append(scores[random.permutation(members)[:count]])
        marker, edge = ("o", 0.0) if is_good else ("x", 1.0)
        label = f"{name} ({len(members):,})"
        axes.plot(*drawn[-1].T, marker, color=colour, ms=3.8, mew=edge, label=label)
    xs, ys = np.concatenate(drawn).T
    ScoreAxis.of(artifact, pair[0], xs, pair).set_x(axes)
    ScoreAxis.of(artifact, pair[1], ys, pair).set_y(axes)
    drawing.legend(loc="upper right", ncols=2, borderaxespad=0, borderpad=0.1, labelspacing=0.2)
    drawing.subplots_adjust(top=0.9)
    return drawing
