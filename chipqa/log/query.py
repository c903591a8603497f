"""Which decisions a reader asks for. The log's times are nanoseconds since 1970."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypedDict

MAX_DECISIONS = 5_000_000  # in one summary, comparison or training
LAST_BY_DEFAULT = 100_000
ALIKE_BY_DEFAULT, MAX_ALIKE = 100, 100_000  # that a trace lists
# The chip of the examples in /docs. It is logged like any other, and counted nowhere.
EXAMPLE_CHIP = {"chip_id": "docs-example", "lot": "docs-example"}

_EPOCH, _LAST_MOMENT = datetime(1970, 1, 1, tzinfo=UTC), 2**63 - 1


class Filters(TypedDict, total=False):
    model: str | None
    lot: str | None
    wafer: str | None
    site: str | None
    station: str | None
    since: datetime | None
    until: datetime | None  # left out


class DecisionFilters(Filters, total=False):
    chip_id: str | None
    decision: str | None
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class DecisionQuery:
    model: str | None = None
    lot: str | None = None
    wafer: str | None = None
    site: str | None = None
    station: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    chip_id: str | None = None
    decision: str | None = None
    reason: str | None = None

    @property
    def start(self) -> int:
        return to_nanoseconds(self.since) if self.since else 0

    @property
    def end(self) -> int:
        return to_nanoseconds(self.until) if self.until else _LAST_MOMENT

    @property
    def is_bounded(self) -> bool:
        return bool(self.lot is not None or self.since or self.until)


def to_nanoseconds(moment: datetime) -> int:
    """A time without a zone is UTC. Times beyond 64 bits are clamped."""
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return max(0, min(since_epoch // timedelta(microseconds=1) * 1000, _LAST_MOMENT))


def to_datetime(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)
