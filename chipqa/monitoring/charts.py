"""A test's histogram, and every test's Cpk, from the log."""

from typing import TYPE_CHECKING, Any

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.capability import capability
from chipqa.core.specs import OVER_RANGE
from chipqa.model.decision import ACCEPTS
from chipqa.model.limits import Limits
from chipqa.store.artifact import Histogram

if TYPE_CHECKING:  # a server with no log counts training's chips, and has no SQLAlchemy loaded
    import sqlalchemy as sql

    from chipqa.log.search import Chosen

_TAIL = 0.1  # of the readings, at each end: fewer are failures, and more are a shift
_MOST_SCORES = 2**24  # in memory at once


def histogram(
    connection: "sql.Connection", chosen: "Chosen", test: str, trained: Histogram
) -> dict[str, Any]:
    """The chips' counts in training's bins, and in bins of their own if they have left those."""
    parts = [(np.empty(0), np.empty(0, np.bool_))]
    for rows, part in chosen.scored(connection, [test], "reason"):
        parts.append((part[:, 0], ACCEPTS[rows["reason"]]))
    scores, accepted = map(np.concatenate, zip(*parts, strict=True))

    def counts(low: float, high: float) -> dict[str, Any]:
        bins = low, high, len(trained.good) - 2
        kinds = {"accepted": scores[accepted], "rejected": scores[~accepted]}
        return {"low": low, "high": high} | {k: binned(some, *bins) for k, some in kinds.items()}

    own = _own_range(scores, trained)
    others = {"unmeasured": int(np.isnan(scores).sum()), "shifted": own and counts(*own)}
    return counts(trained.low, trained.high) | others


def binned(scores: Floats, low: float, high: float, bins: int) -> list[int]:
    """Equal bins, after one for all lower scores and before one for all higher.

    A score on an edge belongs to the bin above it.
    """
    edges = [-np.inf, *np.linspace(low, high, bins + 1), np.inf]
    counts: list[int] = np.histogram(scores, edges)[0].tolist()
    return counts


def _own_range(scores: Floats, trained: Histogram) -> tuple[float, float] | None:
    readings = scores[np.abs(scores) < OVER_RANGE]
    if not len(readings):
        return None
    low, high = np.quantile(readings, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    if trained.low <= low and high < trained.high:
        return None
    usual = (trained.high - trained.low) / 2
    margin = max(min(high - low, usual) or usual, (high - low) / 10, abs(high) * 1e-9)
    return low - margin, high + margin


def capabilities(connection: "sql.Connection", chosen: "Chosen", limits: Limits) -> dict[str, Any]:
    """Each test's `cpk`, and how many `chips` it is of: all, or the newest that fit in memory."""
    parts, room = [np.empty((0, len(limits.tests)))], _MOST_SCORES // len(limits.tests)
    for _, part in chosen.scored(connection, limits.tests):
        parts.append(part[:room])
        if (room := room - len(part)) <= 0:
            break
    scores = (np.concatenate([part[:, at] for part in parts]) for at in range(len(limits.tests)))
    found = map(capability, scores, limits.low.tolist(), limits.high.tolist())
    cpk = {test: each and each.cpk for test, each in zip(limits.tests, found, strict=True)}
    return {"chips": sum(map(len, parts)), "cpk": cpk}
