"""Which decisions a reader asks for."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from chipqa.log.stored import to_nanoseconds

MAX_DECISIONS = 5_000_000  # in one summary, comparison or training
# The chip of the examples in /docs. It is logged like any other, and counted nowhere.
EXAMPLE_CHIP = {"chip_id": "docs-example", "lot": "docs-example"}


@dataclass(frozen=True)
class DecisionQuery:
    start: int = 0  # nanoseconds, included
    end: int = 2**63 - 1  # left out
    model: str | None = None
    lot: str | None = None
    chip_id: str | None = None
    wafer: str | None = None
    site: str | None = None
    station: str | None = None
    decision: str | None = None
    reason: str | None = None

    @classmethod
    def of(
        cls,
        since: datetime | None,
        until: datetime | None,
        model: str | None,
        lot: str | None,
        **filters: str | None,
    ) -> Self:
        start = to_nanoseconds(since) if since else cls.start
        return cls(start, to_nanoseconds(until) if until else cls.end, model, lot, **filters)
