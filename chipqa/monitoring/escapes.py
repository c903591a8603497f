"""The escapes and overkill that chips' outcomes show, beside those that training promised."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from chipqa.core.binomial import Estimate, proportion
from chipqa.core.text import counted, percent
from chipqa.log.chips import LoggedChips
from chipqa.model.decision import ACCEPTS
from chipqa.monitoring.alarms import Alarm
from chipqa.store.artifact import Evaluation

# Of the accepted chips and of the rejected ones, the share that must have an outcome for a rate
# that spans both. Otherwise it would mostly tell which chips someone chose to test again.
_LEAST_COVERAGE = 0.9
_MILLION = 1e6

Counts = NDArray[np.int64]  # rows: accepted, rejected; columns: no outcome, good, bad


class Promised(BaseModel):
    """What training stated, for the version that decided most of the chips that have outcomes."""

    version: str
    dppm: Estimate | None
    escape_rate: Estimate | None
    overkill: Estimate


class Outcomes(BaseModel):
    known: int = Field(description="Chips that have an outcome.")
    unmeasured: int = Field(description="Those of them with no score at all, counted no further.")
    good_accepted: int
    bad_accepted: int
    good_rejected: int
    bad_rejected: int
    dppm: Estimate | None
    escape_rate: Estimate | None
    overkill: Estimate | None
    good_among_rejected: Estimate | None
    shares: dict[str, str] = Field(description="What each rate is a share of, or why it is null.")
    promised: Promised | None


class OutcomeCounts:
    """Chips by deciding version, decision and outcome. As in training, only those with a score."""

    def __init__(self) -> None:
        self._by_version: dict[str, Counts] = defaultdict(lambda: np.zeros((2, 3), np.int64))
        self._unmeasured = 0

    def add(self, chips: LoggedChips) -> None:
        self._unmeasured += int(np.count_nonzero(chips.unmeasured & (chips.good | chips.bad)))
        cells = 3 * (~ACCEPTS[chips.reasons]) + chips.good + 2 * chips.bad
        for version in dict.fromkeys(record.version for record, _ in chips.found):
            counts = np.bincount(
                cells[(chips.versions == version) & ~chips.unmeasured], minlength=6
            )
            self._by_version[version] += counts.reshape(2, 3)

    def outcomes(self, live: str, evaluation_of: Callable[[str], Evaluation | None]) -> Outcomes:
        counts = sum(self._by_version.values(), np.zeros((2, 3), np.int64))
        (_, good_accepted, bad_accepted), (_, good_rejected, bad_rejected) = counts.tolist()
        rates, shares = _rates(counts)
        known = {version: int(each[:, 1:].sum()) for version, each in self._by_version.items()}
        version = max(known, key=known.__getitem__) if any(known.values()) else live
        stated = evaluation_of(version)
        return Outcomes(
            known=sum(known.values()) + self._unmeasured,
            unmeasured=self._unmeasured,
            good_accepted=good_accepted,
            bad_accepted=bad_accepted,
            good_rejected=good_rejected,
            bad_rejected=bad_rejected,
            **rates,
            shares=shares,
            promised=Promised(version=version, **dict(stated)) if stated else None,
        )

    def alarms(self, evaluation_of: Callable[[str], Evaluation | None]) -> list[Alarm]:
        """Each version is held to its own promise, as outcomes come long after a decision."""
        return [
            Alarm(kind="escapes", message=f"version {version} {excess}")
            for version, counts in self._by_version.items()
            if counts[0, 2] and (stated := evaluation_of(version))
            if (excess := _beyond_promise(counts, stated))
        ]


def _rates(counts: Counts) -> tuple[dict[str, Estimate | None], dict[str, str]]:
    (_, good_accepted, bad_accepted), (_, good_rejected, bad_rejected) = counts.tolist()
    decided, known = counts.sum(axis=1), counts[:, 1:].sum(axis=1)
    parts = {
        "dppm": (bad_accepted, good_accepted, "bad chips per million", "accepted chip"),
        "escape_rate": (bad_accepted, bad_rejected, "accepted chips as a share", "bad chip"),
        "overkill": (good_rejected, good_accepted, "rejected chips as a share", "good chip"),
        "good_among_rejected": (good_rejected, bad_rejected, "good chips as a share", "reject"),
    }
    rates: dict[str, Estimate | None] = dict.fromkeys(parts)
    shares = {}
    is_covered = (known >= _LEAST_COVERAGE * decided).all()
    for name, (count, others, what, whole) in parts.items():
        if name in ("escape_rate", "overkill") and not is_covered:
            shares[name] = (
                f"unknown: {known[0]:,} of {decided[0]:,} accepted chips and {known[1]:,} of "
                f"{decided[1]:,} rejects have an outcome; it takes {_LEAST_COVERAGE:.0%} of each"
            )
        elif count + others:
            rates[name] = proportion(count, count + others, _MILLION if name == "dppm" else 1)
            shares[name] = f"{what} of the {counted(count + others, whole)} with an outcome"
        else:
            shares[name] = f"unknown: no {whole} has an outcome"
    return rates, shares


def _beyond_promise(counts: Counts, stated: Evaluation) -> str | None:
    """Says how, if the whole interval of the escapes lies above the whole of the promised one."""
    (unknown, good, bad), (unknown_rejected, _, bad_rejected) = counts.tolist()
    # A list of returns names no good chip: it speaks for all that were shipped.
    shipped = good + bad if good else unknown + bad
    if stated.dppm and proportion(bad, shipped, _MILLION).low > stated.dppm.high:
        return (
            f"accepted {counted(bad, 'bad chip')} in {shipped:,}, "
            f"or {_MILLION * bad / shipped:,.0f} DPPM; "
            f"training promised at most {stated.dppm.high:,.0f}"
        )
    most_bad = bad + bad_rejected + unknown_rejected  # the kindest count
    if stated.escape_rate and proportion(bad, most_bad).low > stated.escape_rate.high:
        return (
            f"accepted {counted(bad, 'bad chip')}, at least {percent(bad / most_bad)} of all bad "
            f"chips; training promised at most {percent(stated.escape_rate.high)}"
        )
    return None
