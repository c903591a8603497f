"""Which decisions a reader asks for."""

from dataclasses import dataclass
from datetime import datetime

from service.decisions.stored import to_nanoseconds

MAX_DECISIONS = 5_000_000  # in one summary or replay, which remember every chip that they meet


@dataclass(frozen=True)
class DecisionQuery:
    start: int = 0  # nanoseconds, included
    end: int = 2**63 - 1  # left out
    model: str | None = None
    lot: str | None = None
    chip_id: str | None = None

    @classmethod
    def of(
        cls,
        since: datetime | None,
        until: datetime | None,
        model: str | None,
        lot: str | None,
        chip_id: str | None = None,
    ) -> "DecisionQuery":
        start = to_nanoseconds(since) if since else cls.start
        return cls(start, to_nanoseconds(until) if until else cls.end, model, lot, chip_id)

    @property
    def wanted(self) -> dict[str, str]:
        """The identity to match."""
        values = {"chip_id": self.chip_id, "lot": self.lot}
        return {field: value for field, value in values.items() if value is not None}
