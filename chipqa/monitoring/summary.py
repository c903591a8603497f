"""Yield, failed tests, outcomes and alarms over a run of chips."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.core.text import natural_order
from chipqa.core.verdicts import bin_name
from chipqa.log.query import to_datetime
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.monitoring.alarms import Alarm, Monitor, Point, Shift
from chipqa.monitoring.escapes import OutcomeCounts, Outcomes
from chipqa.store.artifact import Artifact, Evaluation
from chipqa.wafer.step import RULES

if TYPE_CHECKING:  # a server with no log has these models, and no SQLAlchemy loaded
    import sqlalchemy as sql

    from chipqa.log.search import Chosen

MAX_GROUPS = 10_000

By = Literal["lot", "wafer", "site", "station"]
Name = str | None
Kind = Any  # a row of `Chosen.counts`
_KEYS = {
    "lot": ("lot_key",),
    "wafer": ("lot_key", "wafer_key"),
    "site": ("site",),
    "station": ("station",),
}

# It has the field that it is grouped by. A wafer has its lot too: each lot has a wafer 1.
Group = TypedDict(
    "Group",
    {
        "lot": Name,
        "wafer": Name,
        "site": Name,
        "station": Name,
        "chips": int,
        "accepted": int,
        "yield": float,
        "first_pass_yield": float,
    },
    total=False,
)


class FailedTest(BaseModel):
    test: str
    chips: int


class Bin(BaseModel):
    bin: str
    chips: int
    accepted: int


class Summary(BaseModel):
    model: str
    version: str = Field(description="The live one, whose training data is the yardstick.")
    chips_by_version: dict[str, int]
    start: datetime | None
    end: datetime | None
    chips: int
    accepted: int
    yield_: float | None = Field(serialization_alias="yield")
    first_pass_yield: float | None = Field(description="The share accepted at their first test.")
    rejects: dict[str, int]
    rules: dict[str, int] = Field(description="The wafer step's rejects, by its rule.")
    unmeasured: int = Field(description="Rejects with no score at all, which failed no one test.")
    pareto: list[FailedTest] = Field(description="Rejects by `failed_test`, the commonest first.")
    bins: list[Bin] = Field(description="The chips in each of the tester's bins.")
    groups: list[Group] | None = Field(description="With `by`: the yield of each.")
    outcomes: Outcomes
    expected_reject_rate: float
    chart: list[Point]
    tests: list[Shift]
    alarms: list[Alarm]


class Alarms(BaseModel):
    alarms: list[Alarm]
    chips: int = Field(description="That `outcomes` is of, from the newest 100,000 decisions.")
    outcomes: Outcomes


def summarize(
    connection: "sql.Connection",
    chosen: "Chosen",
    name: str,
    artifact: Artifact,
    evaluation_of: Callable[[str], Evaluation | None],
    by: By | None = None,
) -> Summary:
    """Judge the chips against the training data of `artifact`, and each version's evaluation."""
    keys = _KEYS[by] if by else ()
    finals = "final_failed_test", "final_rule", "final_first_accepted"
    kinds = chosen.counts(connection, *OutcomeCounts.COLUMNS, *finals, "bin", *keys)
    rejects = [kind for kind in kinds if not ACCEPTS[kind.final_reason]]
    reasons = _tally(rejects, lambda kind: REASONS[kind.final_reason])
    rules = _tally(rejects, attrgetter("final_rule"))
    tests = _tally(rejects, lambda kind: kind.final_failed_test if kind.measured else None)
    pareto = sorted(tests.keys() - {None}, key=lambda test: (-tests[test], natural_order(test)))
    outcomes, monitor = OutcomeCounts(kinds), monitored(connection, chosen, artifact)
    whole = _yields(kinds)
    return Summary(
        model=name,
        version=artifact.version,
        chips_by_version=_tally(kinds, attrgetter("version")),
        start=to_datetime(min(kind.start for kind in kinds)) if kinds else None,
        end=to_datetime(max(kind.end for kind in kinds)) if kinds else None,
        yield_=whole.pop("yield"),
        **whole,
        rejects={r: reasons[r] for r, is_ok in zip(REASONS, ACCEPTS, strict=True) if not is_ok},
        rules={rule: rules[rule] for rule in RULES},
        unmeasured=sum(kind.chips for kind in rejects if not kind.measured),
        pareto=[FailedTest(test=test, chips=tests[test]) for test in pareto],
        bins=_bins(kinds),
        groups=_groups(kinds, keys) if by else None,
        outcomes=outcomes.outcomes(artifact.version, evaluation_of),
        expected_reject_rate=monitor.baseline.reject_rate,
        chart=monitor.chart(),
        tests=monitor.shifts(),
        alarms=outcomes.alarms(evaluation_of) + monitor.alarms(),
    )


def escapes(
    connection: "sql.Connection",
    chosen: "Chosen",
    live: Artifact,
    evaluation_of: Callable[[str], Evaluation | None],
) -> Alarms:
    kinds = chosen.counts(connection, *OutcomeCounts.COLUMNS)
    counts = OutcomeCounts(kinds)
    return Alarms(
        alarms=counts.alarms(evaluation_of),
        chips=sum(kind.chips for kind in kinds),
        outcomes=counts.outcomes(live.version, evaluation_of),
    )


def monitored(connection: "sql.Connection", chosen: "Chosen", artifact: Artifact) -> Monitor:
    """The chip step is watched here, and the wafer step by its holds."""
    monitor = Monitor(artifact)
    for scores, (_, reasons, times) in chosen.scored(
        connection, artifact.model.tests, "reason", "time"
    ):
        monitor.add(scores, ~ACCEPTS[reasons], np.array(times, np.int64))
    return monitor


def _tally(kinds: Iterable[Kind], name_of: Callable[[Kind], Any]) -> Counter[Any]:
    chips = Counter[Any]()
    for kind in kinds:
        chips[name_of(kind)] += kind.chips
    return chips


def _yields(kinds: Sequence[Kind]) -> dict[str, Any]:
    chips = sum(kind.chips for kind in kinds)
    accepted = sum(kind.chips for kind in kinds if ACCEPTS[kind.final_reason])
    first = sum(kind.chips for kind in kinds if kind.final_first_accepted)
    shares = (accepted / chips, first / chips) if chips else (None, None)
    return {"chips": chips, "accepted": accepted, "yield": shares[0], "first_pass_yield": shares[1]}


def _split(kinds: Iterable[Kind], name_of: Callable[[Kind], Any]) -> Iterable[list[Kind]]:
    groups = defaultdict(list)
    for kind in kinds:
        groups[name_of(kind)].append(kind)
    return groups.values()


def _bins(kinds: Sequence[Kind]) -> list[Bin]:
    binned = (kind for kind in kinds if kind.bin is not None and bin_name(kind.bin))
    groups = _split(binned, lambda kind: bin_name(kind.bin))
    bins = [Bin(bin=min(kind.bin for kind in own), **_yields(own)) for own in groups]
    return sorted(bins, key=lambda each: natural_order(each.bin))


def _groups(kinds: Sequence[Kind], keys: Sequence[str]) -> list[Any]:
    fields = [key.removesuffix("_key") for key in keys]
    groups = [
        {
            field: getattr(own[0], field) if getattr(own[0], key) else None
            for field, key in zip(fields, keys, strict=True)
        }
        | _yields(own)
        for own in _split(kinds, attrgetter(*keys))
    ]
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"that is more than the limit of {MAX_GROUPS:,} {fields[-1]}s; "
            "narrow the time range, or ask for only the last so many decisions"
        )
    return sorted(groups, key=lambda group: [natural_order(group[field]) for field in fields])
