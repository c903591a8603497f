"""Each chip once, by its last decision: what summaries and replays count."""

from collections.abc import Iterator
from typing import Any

from service.decisions.database import Database
from service.decisions.query import MAX_DECISIONS, DecisionQuery
from service.decisions.search import find, holds_more_than
from service.decisions.stored import Found, StoredRecord
from service.errors import InputError

_NO_COORDINATE = (None, -32768)  # the second is STDF's


def latest_decisions(
    database: Database, selection: DecisionQuery, last: int | None
) -> Iterator[Found]:
    """Newest first, from the `last` so many decisions of the selection, or else from all."""
    if last is None and holds_more_than(database, selection, MAX_DECISIONS):
        raise InputError(
            f"that is more than the limit of {MAX_DECISIONS:,} decisions; "
            "narrow the time range, or ask for only the last so many"
        )
    room = last or MAX_DECISIONS
    seen: set[Any] = set()
    for record, positions in find(database, selection, newest_first=True):
        keys, fresh = _chip_keys(record), []
        for at in positions[:room]:
            if (key := keys[at]) is None or key not in seen:
                seen.add(key)
                fresh.append(at)
        if fresh:
            yield record, fresh
        if (room := room - len(positions)) <= 0:
            return


def _chip_keys(record: StoredRecord) -> list[Any]:
    """Ids and coordinates often start afresh in each lot and wafer. None: nothing tells."""
    columns = map(record.identity, ("lot", "wafer", "chip_id", "x", "y"))
    return [
        (lot, wafer, chip_id)
        if chip_id
        else (lot, wafer, x, y)
        if (lot or wafer) and x not in _NO_COORDINATE and y not in _NO_COORDINATE
        else None
        for lot, wafer, chip_id, x, y in zip(*columns, strict=True)
    ]
