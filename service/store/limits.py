"""The limits as an artifact holds them: an entry for each known test."""

from collections.abc import Sequence

import numpy as np

from service.model.limits import Limits
from service.store.section import Section


class LimitConfig(Section):
    """None is an open side."""

    test: str
    required: bool = True
    low: float | None = None
    high: float | None = None
    range_low: float | None = None
    range_high: float | None = None
    good_over_range: list[float] = []  # noqa: RUF012 (pydantic copies it)


def load_limits(entries: Sequence[LimitConfig]) -> Limits:
    rows = [(each.low, each.high, each.range_low, each.range_high) for each in entries]
    bounds = np.array(rows, np.float64)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf] * 2, bounds)
    low, high, range_low, range_high = bounds.T.copy()
    return Limits(
        tuple(each.test for each in entries),
        np.array([each.required for each in entries]),
        low,
        high,
        range_low,
        range_high,
        {at: each.good_over_range for at, each in enumerate(entries) if each.good_over_range},
    )


def limit_sections(limits: Limits) -> list[LimitConfig]:
    return [
        LimitConfig(
            test=test,
            required=bool(limits.required[at]),
            low=_finite(limits.low[at]),
            high=_finite(limits.high[at]),
            range_low=_finite(limits.range_low[at]),
            range_high=_finite(limits.range_high[at]),
            good_over_range=list(limits.good_over_range.get(at, ())),
        )
        for at, test in enumerate(limits.tests)
    ]


def _finite(bound: float) -> float | None:
    return float(bound) if np.isfinite(bound) else None
