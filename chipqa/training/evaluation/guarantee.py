"""A threshold that bounds the escape rate at 95% confidence.

This is the Neyman-Pearson umbrella method of Tong, Feng and Li. Bad chips that the model has
never seen are scored, and the threshold is put just above one of their order statistics.
"""

from dataclasses import replace
from math import ceil, log, log1p

import numpy as np
from scipy.special import bdtr

from chipqa.core.arrays import Flags, Floats
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted
from chipqa.model.decision import Model

_ALPHA = 0.05
_TO_FIT = 10  # bad chips, at the least


def _asked(rate: float) -> str:
    return parameter("max_escape_rate", f"{rate:g}")


def chips_needed(rate: float) -> int:
    """The fewest bad chips whose highest probability is enough: (1 - rate)^n <= 5%."""
    return ceil(log(_ALPHA) / log1p(-rate))


def hold_out(bad: Flags, rate: float, name: str = "bad chip") -> Flags:
    """Some of these, to keep from the fit and the search, chosen without a look at their scores."""
    rows, needed = np.flatnonzero(bad), chips_needed(rate)
    if len(rows) < needed + _TO_FIT:
        held = len(rows) - _TO_FIT
        least = ceil(1e4 * (1 - _ALPHA ** (1 / held))) / 1e4 if held > 0 else 1
        other = f"ask for {least:g} or more" if least < 1 else f"use {parameter('escape_cost')}"
        raise InputError(
            f"{_asked(rate)} needs {counted(needed, name)} held out and {_TO_FIT} more "
            f"to fit, but there are {len(rows):,}; add {name}s, or {other}"
        )
    flags = np.zeros(len(bad), dtype=bool)
    flags[np.random.default_rng(0).permutation(rows)[: max(needed, len(rows) // 2)]] = True
    return flags


def check_without_threshold(rate: float, escapes: int, bad: int, name: str) -> None:
    """Refuse a rate that the limits do not keep by themselves."""
    if bdtr(escapes, bad, rate) > _ALPHA:
        raise InputError(
            f"{_asked(rate)} cannot be kept: the model is only its limits, which no "
            f"threshold tightens, and {escapes:,} of {counted(bad, name)} pass them; it takes "
            f"{counted(chips_needed(rate), name)} with no escape, so add {name}s, or ask for more"
        )


def guaranteed(model: Model, rate: float, scores: Floats, good: Flags, held: Flags) -> Model:
    """The model, fitted without the `held` chips, with the threshold that keeps the promise."""
    probabilities = model.decide(scores).probabilities
    lowest_good = float(np.fmin.reduce(probabilities[good], initial=1.0))
    return replace(model, threshold=guaranteed_threshold(probabilities[held], rate, lowest_good))


def guaranteed_threshold(held_out: Floats, rate: float, lowest_good: float) -> float:
    """The threshold from held-out chips' probabilities, which are NaN outside the guard."""
    ranked = np.sort(np.nan_to_num(held_out, nan=0.0))[::-1]
    # If the escape rate were `rate`, how likely is it that no more than k chips would escape?
    chances = bdtr(np.arange(len(ranked)), len(ranked), rate)
    escapes = np.flatnonzero(chances <= _ALPHA + 1e-12)[-1]
    # Strictly above, so that chips tied with this one are stopped too.
    threshold = float(np.nextafter(ranked[escapes], 2.0))
    if threshold >= 1:
        raise InputError(
            f"no threshold can guarantee {_asked(rate)}: the model is certain that "
            "some held-out bad chips are good; check their labels, or ask for a higher rate"
        )
    # A higher threshold keeps the promise, so allow no escape that saves no good chip.
    return max(threshold, min(0.5, lowest_good))
