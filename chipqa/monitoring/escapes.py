"""The escapes and overkill that chips' outcomes show, beside those that training promised."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from chipqa.core.binomial import Estimate, proportion
from chipqa.core.text import counted, percent
from chipqa.log.results import Verdict
from chipqa.model.decision import ACCEPTS
from chipqa.monitoring.alarms import Alarm
from chipqa.store.artifact import Artifact

if TYPE_CHECKING:
    from chipqa.log.survey import Kind

# Of the accepted chips and of the rejected ones, the share that must have an outcome for a rate
# that spans both. Otherwise it would mostly tell which chips someone chose to test again.
_LEAST_COVERAGE = 0.9
_MILLION = 1e6

Counts = NDArray[np.int64]  # rows: accepted, rejected; columns: by Verdict


class Promised(BaseModel):
    """What training stated, for the version that decided most of the chips that have outcomes."""

    version: str
    dppm: Estimate | None
    escape_rate: Estimate | None
    overkill: Estimate


class Outcomes(BaseModel):
    known: int = Field(description="Chips that have an outcome.")
    unmeasured: int = Field(description="Those of them rejected with no score at all, in no rate.")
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
    """Chips by deciding version, decision and outcome. Rejects with no score are counted apart."""

    def __init__(self, kinds: "Mapping[Kind, int]") -> None:
        self._by_version: dict[str, Counts] = defaultdict(_no_chips)
        self._unmeasured = 0
        for kind, chips in kinds.items():
            is_reject = not ACCEPTS[kind.reason]
            if kind.measured or not is_reject:
                self._by_version[kind.version][int(is_reject), kind.verdict] += chips
            elif kind.verdict:
                self._unmeasured += chips

    def outcomes(self, live: str, artifact_of: Callable[[str], Artifact | None]) -> Outcomes:
        counts = sum(self._by_version.values(), _no_chips())
        (_, good_accepted, bad_accepted), (_, good_rejected, bad_rejected) = _plain(counts)
        rates, shares = _rates(counts)
        known = {version: int(each[:, 1:].sum()) for version, each in self._by_version.items()}
        version = max(known, key=known.__getitem__) if any(known.values()) else live
        stated = artifact.promised if (artifact := artifact_of(version)) else None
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

    def alarms(self, artifact_of: Callable[[str], Artifact | None]) -> list[Alarm]:
        """Each version is held to its own promise, as outcomes come long after a decision."""
        return [
            Alarm(kind="escapes", message=f"version {version} {excess}", chips=counts.sum().item())
            for version, counts in self._by_version.items()
            if counts[0, Verdict.returned :].any() and (artifact := artifact_of(version))
            if (excess := _beyond_promise(counts, artifact))
        ]


def _no_chips() -> Counts:
    return np.zeros((2, len(Verdict)), np.int64)


def _plain(counts: Counts) -> list[tuple[int, int, int]]:
    """The counts of chips with no outcome, good and bad."""
    return [(none, good, returned + bad) for none, good, returned, bad in counts.tolist()]


def _dppm(counts: Counts) -> tuple[Estimate | None, int, str]:
    """The DPPM, and how many chips it is a share of, in figures and in words.

    Returns are of all that were shipped, and so are failures where no chip is listed as good.
    """
    _, good, returned, bad = counts[0].tolist()
    shipped, tested = int(counts[0].sum()), good + bad
    of_all = f"bad chips per million of all {counted(shipped, 'accepted chip')}"
    if not tested + returned:
        return None, 0, "unknown: no accepted chip has an outcome"
    if not returned and (good or tested == shipped):
        words = f"bad chips per million of the {counted(tested, 'accepted chip')} with an outcome"
        return proportion(bad, tested, _MILLION), tested, words
    if not good or tested + returned == shipped:
        return proportion(returned + bad, shipped, _MILLION), shipped, of_all
    back, failing = dict(proportion(returned, shipped)), dict(proportion(bad, tested))
    both = {end: _MILLION * (back[end] + (1 - back[end]) * failing[end]) for end in back}
    words = f"{of_all}: the returns, and the rest at the rate of the {tested:,} that were tested"
    return Estimate(**both), shipped, words


def _rates(counts: Counts) -> tuple[dict[str, Estimate | None], dict[str, str]]:
    (_, good_accepted, bad_accepted), (_, good_rejected, bad_rejected) = _plain(counts)
    decided, known = counts.sum(axis=1), counts[:, 1:].sum(axis=1)
    parts = {
        "escape_rate": (bad_accepted, bad_rejected, "accepted chips as a share", "bad chip"),
        "overkill": (good_rejected, good_accepted, "rejected chips as a share", "good chip"),
        "good_among_rejected": (good_rejected, bad_rejected, "good chips as a share", "reject"),
    }
    dppm, _, of_what = _dppm(counts)
    rates, shares = {"dppm": dppm} | dict.fromkeys(parts), {"dppm": of_what}
    is_covered = (known >= _LEAST_COVERAGE * decided).all()
    for name, (count, others, what, whole) in parts.items():
        if name in ("escape_rate", "overkill") and not is_covered:
            shares[name] = (
                f"unknown: {known[0]:,} of {decided[0]:,} accepted chips and {known[1]:,} of "
                f"{decided[1]:,} rejects have an outcome; it takes {_LEAST_COVERAGE:.0%} of each"
            )
        elif count + others:
            rates[name] = proportion(count, count + others)
            shares[name] = f"{what} of the {counted(count + others, whole)} with an outcome"
        else:
            shares[name] = f"unknown: no {whole} has an outcome"
    return rates, shares


def _beyond_promise(counts: Counts, artifact: Artifact) -> str | None:
    """Says how, if the whole interval of the escapes lies above the whole of training's."""
    if (stated := artifact.evaluation) is None:
        return None

    def promise(most: str) -> str:
        if artifact.only_agrees:
            return "it is only limits, and was not trained on later failures"
        return f"training promised at most {most}"

    (_, _, bad), (unknown_rejected, _, bad_rejected) = _plain(counts)
    dppm, chips, _ = _dppm(counts)
    if dppm and stated.dppm and dppm.low > stated.dppm.high:
        return (
            f"accepted {counted(bad, 'bad chip')} in {chips:,}, or {dppm.value:,.0f} DPPM; "
            + promise(f"{stated.dppm.high:,.0f}")
        )
    most_bad = bad + bad_rejected + unknown_rejected  # the kindest count
    if stated.escape_rate and proportion(bad, most_bad).low > stated.escape_rate.high:
        return (
            f"accepted {counted(bad, 'bad chip')}, at least {percent(bad / most_bad)} of all bad "
            f"chips; {promise(percent(stated.escape_rate.high))}"
        )
    return None
