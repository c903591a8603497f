"""Yield, failed tests, outcomes and alarms over a run of chips."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed, natural_order
from chipqa.core.verdicts import bin_name
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.monitoring.alarms import Alarm, Monitor, Point, Shift
from chipqa.monitoring.escapes import OutcomeCounts, Outcomes
from chipqa.store.artifact import Artifact
from chipqa.wafer.step import SCREENS

if TYPE_CHECKING:  # a server with no log has these models, and no SQLAlchemy loaded
    from chipqa.log.survey import Kind

MAX_GROUPS = 10_000

By = Literal["lot", "wafer", "site", "station"]
Name = str | None
Kinds = Mapping["Kind", int]  # how many chips there are of each
# The columns that tell groups apart, and those that give their names.
_KEYS = {
    "lot": ["lot_key"],
    "wafer": ["lot_key", "wafer_key"],
    "site": ["site"],
    "station": ["station"],
}
_NAMES = {"lot": ["lot"], "wafer": ["lot", "wafer"], "site": ["site"], "station": ["station"]}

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
    rules: dict[str, int] = Field(description="The screens' rejects, by their rule.")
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


def columns_of(by: By | None) -> list[str]:
    if by not in (None, *_KEYS):
        raise InputError(f"{parameter('by')} must be one of {listed(_KEYS)}")
    return list(dict.fromkeys(_KEYS[by] + _NAMES[by])) if by else []


def summarize(
    kinds: Kinds,
    monitor: Monitor,
    name: str,
    live: Artifact,
    artifact_of: Callable[[str], Artifact | None],
    by: By | None = None,
) -> Summary:
    """The chips are judged against the live version's training, and each version's evaluation."""
    rejects = {kind: chips for kind, chips in kinds.items() if not ACCEPTS[kind.reason]}
    reasons = _tally(rejects, lambda kind: REASONS[kind.reason])
    rules = _tally(rejects, attrgetter("rule"))
    tests = _tally(rejects, lambda kind: kind.failed_test if kind.measured else None)
    pareto = sorted(tests.keys() - {None}, key=lambda test: (-tests[test], natural_order(test)))
    outcomes, whole, (start, end) = OutcomeCounts(kinds), _yields(kinds), monitor.period()
    return Summary(
        model=name,
        version=live.version,
        chips_by_version=_tally(kinds, attrgetter("version")),
        start=start,
        end=end,
        yield_=whole.pop("yield"),
        **whole,
        rejects={r: reasons[r] for r, is_ok in zip(REASONS, ACCEPTS, strict=True) if not is_ok},
        rules={rule: rules[rule] for rule in SCREENS},
        unmeasured=sum(chips for kind, chips in rejects.items() if not kind.measured),
        pareto=[FailedTest(test=test, chips=tests[test]) for test in pareto],
        bins=_bins(kinds),
        groups=_groups(kinds, by) if by else None,
        outcomes=outcomes.outcomes(live.version, artifact_of),
        expected_reject_rate=monitor.baseline.reject_rate,
        chart=monitor.chart(),
        tests=monitor.shifts(),
        alarms=outcomes.alarms(artifact_of) + monitor.alarms(),
    )


def escapes(kinds: Kinds, live: Artifact, artifact_of: Callable[[str], Artifact | None]) -> Alarms:
    counts = OutcomeCounts(kinds)
    return Alarms(
        alarms=counts.alarms(artifact_of),
        chips=sum(kinds.values()),
        outcomes=counts.outcomes(live.version, artifact_of),
    )


def _tally(kinds: Kinds, name_of: "Callable[[Kind], Any]") -> Counter[Any]:
    found = Counter[Any]()
    for kind, chips in kinds.items():
        found[name_of(kind)] += chips
    return found


def _yields(kinds: Kinds) -> dict[str, Any]:
    chips = sum(kinds.values())
    accepted = sum(count for kind, count in kinds.items() if ACCEPTS[kind.reason])
    first = sum(count for kind, count in kinds.items() if kind.first_accepted)
    shares = (accepted / chips, first / chips) if chips else (None, None)
    return {"chips": chips, "accepted": accepted, "yield": shares[0], "first_pass_yield": shares[1]}


def _split(kinds: Kinds, name_of: "Callable[[Kind], Any]") -> Mapping[Any, Kinds]:
    groups = defaultdict[Any, dict["Kind", int]](dict)
    for kind, chips in kinds.items():
        groups[name_of(kind)][kind] = chips
    return groups


def _bins(kinds: Kinds) -> list[Bin]:
    groups = _split(kinds, lambda kind: kind.bin and bin_name(kind.bin)).items()
    bins = [Bin(bin=min(str(k.bin) for k in own), **_yields(own)) for name, own in groups if name]
    return sorted(bins, key=lambda each: natural_order(each.bin))


def _groups(kinds: Kinds, by: By) -> list[Any]:
    fields = _NAMES[by]
    groups = []
    for keys, own in _split(kinds, lambda kind: kind.group[: len(fields)]).items():
        spellings = zip(*(kind.group[-len(fields) :] for kind in own), strict=True)
        names = (min(spelt) if key else None for key, spelt in zip(keys, spellings, strict=True))
        groups.append(dict(zip(fields, names, strict=True)) | _yields(own))
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"that is more than the limit of {MAX_GROUPS:,} {by}s; "
            "narrow the time range, or ask for only the last so many decisions"
        )
    return sorted(groups, key=lambda group: [natural_order(group[field]) for field in fields])
