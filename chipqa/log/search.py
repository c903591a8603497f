"""Reading decisions back, by identity, reason, model and time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, repeat
from typing import Any

import sqlalchemy as sql

from chipqa.log import clock, index
from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.record import search_hashes
from chipqa.log.schema import records
from chipqa.log.stored import Found, StoredRecord
from chipqa.model.decision import DECISIONS, REASONS

_INDEXED = "chip_id", "lot"
_RECORDS_AT_ONCE = 128


def find(
    database: Database, query: DecisionQuery, *, newest_first: bool, back_from: int | None = None
) -> Iterator[Found]:
    """Streams in short transactions, so that a slow reader holds nothing up.

    `back_from` is the key of the newest record that is wanted.
    """
    identity = query.identity
    codes = {
        code
        for code, (reason, verdict) in enumerate(zip(REASONS, DECISIONS, strict=True))
        if query.reason in (None, reason) and query.decision in (None, verdict)
    }
    for row in _rows(database, query, sql.select(records), newest_first, back_from):
        record = StoredRecord(*row)
        positions: Sequence[int] = range(len(record.reasons))
        if query.reason or query.decision:
            positions = [at for at, code in enumerate(record.reasons) if code in codes]
        for field, value in identity.items():
            values = record.identity(field) if positions else []
            positions = [at for at in positions if values[at] == value]
        if positions:
            yield record, positions[::-1] if newest_first else positions


def holds_more_than(database: Database, query: DecisionQuery, chips: int) -> bool:
    """Whether `find` would have to go through more chips than this. Reads none of them."""
    select = sql.select(records.c.time, sql.func.length(records.c.reasons))
    sizes = (size for _, size in _rows(database, query, select, newest_first=True))
    return any(total > chips for total in accumulate(sizes))


def page(
    database: Database, query: DecisionQuery, limit: int, cursor: str | None
) -> tuple[list[dict[str, Any]], str | None]:
    """Decisions, newest first, and the cursor of the next page: "RECORD-POSITION" of its first."""
    first_time, first_position = map(int, cursor.split("-")) if cursor else (None, 0)
    rows: list[dict[str, Any]] = []
    for record, positions in find(database, query, newest_first=True, back_from=first_time):
        if record.time == first_time:
            positions = [at for at in positions if at <= first_position]
        room = limit - len(rows)
        rows += record.rows(positions[:room])
        if len(positions) > room:
            return rows, f"{record.time}-{positions[room]}"
    return rows, None


def newest_key(database: Database, model: str) -> int | None:
    """Of the model's records."""
    select = sql.select(sql.func.max(records.c.time)).where(records.c.model == model)
    with database.transaction() as connection:
        key: int | None = connection.scalar(select.where(records.c.time < clock.present()))
    return key


def indexed(database: Database, field: str, values: Iterable[str]) -> set[int]:
    """The keys of the records that may hold any of these chip ids, or lots."""
    hashes = [search_hashes(field, [value]).item() for value in values]
    with database.transaction() as connection:
        return set[int]().union(*(index.search(connection, wanted) for wanted in hashes))


def without_scores(database: Database, keys: Collection[int] | None) -> Iterator[StoredRecord]:
    """The records with these keys, or else all, newest first: for their chips' identity alone."""
    columns = [sql.null() if column.name == "numbers" else column for column in records.columns]
    rows = _fetch(database, sql.select(*columns), _spans(DecisionQuery()), keys, newest_first=True)
    return (StoredRecord(*row) for row in rows)


def _rows(
    database: Database,
    query: DecisionQuery,
    select: Any,
    newest_first: bool,
    back_from: int | None = None,
) -> Iterator[Any]:
    """Of the records that may match."""
    if query.model is not None:
        select = select.where(records.c.model == query.model)
    identity = query.identity
    found = [indexed(database, field, [identity[field]]) for field in _INDEXED if field in identity]
    keys = set.intersection(*found) if found else None
    return _fetch(database, select, _spans(query, back_from), keys, newest_first)


def _spans(query: DecisionQuery, back_from: int | None = None) -> list[tuple[int, int]]:
    """Ranges of keys, newest first. What a clock stamped while it ran ahead counts as oldest."""
    present = clock.present()
    past, ahead = (query.start, min(query.end, present)), (max(query.start, present), query.end)
    if back_from is None:
        return [past, ahead]
    (start, end), *rest = [past, ahead] if back_from < present else [ahead]
    return [(start, min(end, back_from + 1)), *rest]


def _fetch(
    database: Database,
    select: Any,
    spans: Sequence[tuple[int, int]],
    keys: Collection[int] | None,
    newest_first: bool,
) -> Iterator[Any]:
    """Fetches grow, as most readers want only the first few records."""
    time = records.c.time
    select = select.order_by(time.desc() if newest_first else time)
    counts = chain((4, 16), repeat(_RECORDS_AT_ONCE))

    def fetch(some: Any) -> Sequence[Any]:
        with database.transaction() as connection:
            return connection.execute(some).all()

    for start, end in spans if newest_first else reversed(spans):
        if keys is not None:
            ordered = iter(sorted((k for k in keys if start <= k < end), reverse=newest_first))
            while some := list(islice(ordered, next(counts))):
                yield from fetch(select.where(time.in_(some)))
        while keys is None and start < end:
            rows = fetch(select.where(time >= start, time < end).limit(count := next(counts)))
            yield from rows
            if len(rows) < count:
                break
            start, end = (start, rows[-1].time) if newest_first else (rows[-1].time + 1, end)
