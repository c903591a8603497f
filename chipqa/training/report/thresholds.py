"""What the threshold does to unseen chips, and what other thresholds would do."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.binomial import Estimate
from chipqa.core.text import percent
from chipqa.model.decision import Model
from chipqa.model.regression import sigmoid
from chipqa.training.report.markup import Html, fill, table
from chipqa.training.report.plot_style import BAD, GOOD, INK, figure

_ROUND_THRESHOLDS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999)
_CURVE_POINTS = 300  # for each class
_LABEL_ROOM = np.array([0.11, 0.06])  # of the axes' width and height
_MOST_DECADES = 5  # down to 10 in a million; more ticks would collide
_SUREST = 1e-5  # probabilities nearer to 0 or 1 than this share the end bars
_BINS = 40


@dataclass(frozen=True)
class Tradeoff:
    """Sorted probabilities, with -1 for a chip that is rejected at any threshold."""

    of_good: Floats
    of_bad: Floats
    threshold: float
    retest_band: float
    bad_name: str
    highest: float  # that the model could be trained with

    @classmethod
    def of(
        cls, model: Model, probabilities: Floats, good: Flags, bad: Flags, bad_name: str
    ) -> Self:
        probabilities = np.nan_to_num(probabilities, nan=-1.0)
        of_good, of_bad = np.sort(probabilities[good]), np.sort(probabilities[bad])
        highest = 1.0 if model.fitted else float(sigmoid(model.regression.theta[0]))
        return cls(of_good, of_bad, model.threshold, model.retest_band, bad_name, highest)

    def counts(self, thresholds: Floats) -> tuple[Indices, Indices]:
        """The good chips rejected and the bad chips accepted, at each threshold."""
        edges = thresholds + self.retest_band
        accepted = len(self.of_bad) - np.searchsorted(self.of_bad, edges)
        return np.searchsorted(self.of_good, edges), accepted

    def rates(self, thresholds: Floats) -> Floats:
        """Overkill and the escape rate, a row for each threshold."""
        return np.transpose(self.counts(thresholds)) / [len(self.of_good), len(self.of_bad)]

    @property
    def landmarks(self) -> Floats:
        """The model's threshold, and the round ones that leave room for the retest band."""
        others = [at for at in _ROUND_THRESHOLDS if at + self.retest_band < self.highest]
        return np.unique([self.threshold, *others])


def threshold_table(tradeoff: Tradeoff) -> Html:
    thresholds, rows = tradeoff.landmarks, []
    for threshold, rejected, accepted in zip(thresholds, *tradeoff.counts(thresholds), strict=True):
        row = [
            _exact(threshold),
            f"{percent(accepted / len(tradeoff.of_bad))} ({accepted:,})",
            f"{percent(rejected / len(tradeoff.of_good))} ({rejected:,})",
        ]
        is_own = threshold == tradeoff.threshold
        rows.append([fill("<b>{}</b>", cell) for cell in row] if is_own else row)
        if rejected == len(tradeoff.of_good) and not accepted and threshold >= tradeoff.threshold:
            break  # no chip is left to reject
    return table(["Threshold", f"Escapes ({tradeoff.bad_name})", "Overkill (good chips)"], rows)


def tradeoff_figure(tradeoff: Tradeoff, overkill: Estimate, escapes: Estimate) -> Figure:
    sides = tradeoff.of_good, tradeoff.of_bad
    # Log axes need most of their points among the lowest good chips and the highest bad ones.
    steps = [np.geomspace(1, len(side), _CURVE_POINTS).astype(int) for side in sides]
    edges = np.concatenate([sides[0][steps[0] - 1], sides[1][-steps[1]]])
    edges = np.concatenate([edges, np.nextafter(edges, 2)]) - tradeoff.retest_band
    thresholds = np.unique([0.0, 2.0, *edges.clip(0), *tradeoff.landmarks])

    drawing = figure(height=4.2, right=0.55)
    axes = drawing.subplots()
    axes.plot(*tradeoff.rates(thresholds).T, color=GOOD, label="other thresholds", clip_on=False)
    axes.errorbar(
        overkill.value,
        escapes.value,
        [[escapes.value - escapes.low], [escapes.high - escapes.value]],
        [[overkill.value - overkill.low], [overkill.high - overkill.value]],
        "o",
        color=BAD,
        linewidth=1,
        zorder=3,
        label=f"{_exact(tradeoff.threshold)}, with 95% intervals",
    )
    _set_rate_axes(axes, len(tradeoff.of_good), len(tradeoff.of_bad))
    axes.set(xlabel="overkill: good chips rejected", ylabel=f"{tradeoff.bad_name} accepted")
    _label_thresholds(axes, tradeoff)
    drawing.legend(loc="upper right", ncols=2, borderaxespad=0)
    return drawing


def _set_rate_axes(axes: Axes, good: int, bad: int) -> None:
    """Logarithmic down to about one chip, and from there straight to 0."""
    for axis, set_scale, set_range, chips in (
        (axes.xaxis, axes.set_xscale, axes.set_xlim, good),
        (axes.yaxis, axes.set_yscale, axes.set_ylim, bad),
    ):
        decades = int(np.clip(np.log10(chips), 1, _MOST_DECADES))
        ticks = [0.0, *np.logspace(-decades, 0, decades + 1)]
        if decades < 3:
            ticks = sorted(ticks + [3 * tick for tick in ticks[1:-1]])
        set_scale("symlog", linthresh=ticks[1], linscale=decades / 6)
        set_range(-0.15 * ticks[1], 1.1)
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
        axis.set_minor_locator(NullLocator())
    axes.grid(color="#eceef1")


def _label_thresholds(axes: Axes, tradeoff: Tradeoff) -> None:
    """The model's own first, and then each other one that has room."""
    thresholds = np.array(sorted(tradeoff.landmarks, key=lambda at: at != tradeoff.threshold))
    rates, taken = tradeoff.rates(thresholds), np.empty((0, 2))
    places = (axes.transScale + axes.transLimits).transform(rates)
    for threshold, point, place in zip(thresholds, rates, places, strict=True):
        if (np.abs(taken - place) < _LABEL_ROOM).all(axis=1).any():
            continue
        colour, taken = INK if len(taken) else BAD, np.vstack([taken, place])
        axes.plot(*point, "o", color=GOOD, ms=3.5)
        axes.annotate(_exact(threshold), point, (4, 4), textcoords="offset points", color=colour)


def probability_figure(tradeoff: Tradeoff) -> Figure:
    sides = [side[side >= 0] for side in (tradeoff.of_good, tradeoff.of_bad)]
    logits = [_logit(side) for side in sides]
    line = _logit(np.array([tradeoff.threshold]))
    every = np.concatenate([*logits, line])
    edges = np.linspace(every.min() - 0.2, every.max() + 0.2, _BINS + 1)

    drawing = figure()
    axes, tallest = drawing.subplots(), 10
    names = "good chips", tradeoff.bad_name
    for values, name, colour in zip(logits, names, (GOOD, BAD), strict=True):
        counts = np.histogram(values, edges)[0]
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.55, label=name)
        tallest = max(tallest, counts.max())
    label = f"threshold {_exact(tradeoff.threshold)}"
    axes.axvline(line[0], color=INK, linestyle="--", linewidth=1, label=label)
    ticks = np.array([0.0001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
    axes.set_xticks(_logit(ticks), [f"{tick:g}" for tick in ticks])
    axes.set(xlim=edges[[0, -1]], xlabel="probability of good", ylabel="chips")
    axes.set(ylim=(0.7, 1.3 * tallest), yscale="log")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_locator(NullLocator())
    drawing.legend(loc="upper right", ncols=3, borderaxespad=0)
    return drawing


def _logit(probabilities: Floats) -> Floats:
    clipped = probabilities.clip(_SUREST, 1 - _SUREST)
    logits: Floats = np.log(clipped / (1 - clipped))
    return logits


def _exact(threshold: float) -> str:
    """A threshold as text, with enough digits that a threshold near 1 is not shown as 1."""
    nines = int(-np.log10(max(1 - threshold, 1e-15)))
    return f"{threshold:.{3 + nines}g}"
