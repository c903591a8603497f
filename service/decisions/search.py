"""Reading decisions back, by chip, lot, model and time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sql

from service.decisions import index
from service.decisions.database import Database
from service.decisions.record import Found, StoredRecord, search_hashes
from service.decisions.schema import records
from service.decisions.selection import Selection

_MAX_RECORDS_AT_ONCE = 2_048
_CHIPS_AT_ONCE = 100_000


def find(database: Database, selection: Selection, *, newest_first: bool) -> Iterator[Found]:
    """Streams in short transactions, so that a slow reader holds nothing up."""
    wanted = selection.wanted
    for times in _times(database, selection, newest_first):
        query = sql.select(records).where(records.c.time.in_([time for time, _ in times]))
        with database.transaction() as connection:
            rows = sorted(connection.execute(query).all(), reverse=newest_first)
        for row in rows:
            record = StoredRecord(*row)
            positions: Sequence[int] = range(len(record.reasons))
            for field, value in wanted.items():
                values = record.identity(field)
                positions = [at for at in positions if values[at] == value]
            if positions:
                yield record, positions[::-1] if newest_first else positions


def holds_more_than(database: Database, selection: Selection, chips: int) -> bool:
    """Whether `find` would have to go through more chips than this. Reads none of them."""
    for times in _times(database, selection, newest_first=True):
        if (chips := chips - sum(size for _, size in times)) < 0:
            return True
    return False


def page(
    database: Database, selection: Selection, limit: int, cursor: str | None
) -> tuple[list[dict[str, Any]], str | None]:
    """Decisions, newest first, and the cursor of the next page: "RECORD-POSITION" of its first."""
    first_time, first_position = map(int, cursor.split("-")) if cursor else (selection.end, 0)
    selection = replace(selection, end=min(selection.end, first_time + 1))
    rows: list[dict[str, Any]] = []
    for record, positions in find(database, selection, newest_first=True):
        if record.time == first_time:
            positions = [at for at in positions if at <= first_position]
        room = limit - len(rows)
        rows += record.rows(positions[:room])
        if len(positions) > room:
            return rows, f"{record.time}-{positions[room]}"
    return rows, None


def _times(
    database: Database, selection: Selection, newest_first: bool
) -> Iterator[list[tuple[int, int]]]:
    """Keys and sizes of the candidate records, in groups that grow to a bounded number of chips."""
    time, start, end = records.c.time, selection.start, selection.end
    sizes = sql.select(time, sql.func.length(records.c.reasons))
    sizes = sizes.order_by(time.desc() if newest_first else time)
    if selection.model is not None:
        sizes = sizes.where(records.c.model == selection.model)
    candidates = _candidates(database, selection)
    count = 8
    while start < end:
        query = sizes.where(time >= start, time < end).limit(count)
        if candidates is not None:
            low, high = bisect_left(candidates, start), bisect_left(candidates, end)
            if low == high:
                return
            low, high = (
                (max(low, high - count), high) if newest_first else (low, min(high, low + count))
            )
            some = candidates[low:high]
            query, reached = sizes.where(time.in_(some)), some[0 if newest_first else -1]
        with database.transaction() as connection:
            found = connection.execute(query).all()
        if candidates is None:
            if not found:
                return
            reached = found[-1].time
        yield from _groups(found)
        start, end = (start, reached) if newest_first else (reached + 1, end)
        count = min(4 * count, _MAX_RECORDS_AT_ONCE)


def _candidates(database: Database, selection: Selection) -> list[int] | None:
    """From the index, by the rarest field given; None when every record is a candidate."""
    for field, value in selection.wanted.items():
        with database.transaction() as connection:
            return index.search(connection, *search_hashes(field, [value]))
    return None


def _groups(found: Sequence[Any]) -> Iterator[list[tuple[int, int]]]:
    group: list[tuple[int, int]] = []
    chips = 0
    for time, size in found:
        group.append((time, size))
        if (chips := chips + size) >= _CHIPS_AT_ONCE:
            yield group
            group, chips = [], 0
    if group:
        yield group
