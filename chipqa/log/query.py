"""Which decisions a reader asks for. The log's times are nanoseconds since 1970."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, TypedDict

from pydantic import BeforeValidator
from pydantic.dataclasses import dataclass

from chipqa.core.errors import InputError
from chipqa.core.options import Checked, Text
from chipqa.model.decision import REASONS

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
    since: datetime | str | None
    until: datetime | str | None  # left out


class DecisionFilters(Filters, total=False):
    chip_id: str | None
    decision: str | None
    reason: str | None


def as_time(given: object) -> datetime | None:
    """Reads an ISO time. pydantic's parser would read 20261231 as seconds since 1970."""
    try:
        return None if given is None else datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{given!r} is not a date; write 2026-03-31 or 2026-03-31T14:00") from None


@dataclass(frozen=True, kw_only=True)
class DecisionQuery(Checked):
    model: Text = None
    lot: Text = None
    wafer: Text = None
    site: Text = None
    station: Text = None
    since: Annotated[datetime | None, BeforeValidator(as_time)] = None
    until: Annotated[datetime | None, BeforeValidator(as_time)] = None
    chip_id: Text = None
    decision: Literal["accept", "reject"] | None = None
    reason: Literal[REASONS] | None = None  # type: ignore[valid-type]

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
