"""Reading decisions back, by chip, lot, model and time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice, repeat
from typing import Any

import sqlalchemy as sql

from service.decisions import index
from service.decisions.database import Database
from service.decisions.query import DecisionQuery
from service.decisions.record import search_hashes
from service.decisions.schema import records
from service.decisions.stored import Found, StoredRecord

_RECORDS_AT_ONCE = 128


def find(database: Database, selection: DecisionQuery, *, newest_first: bool) -> Iterator[Found]:
    """Streams in short transactions, so that a slow reader holds nothing up."""
    wanted = selection.wanted
    for row in _rows(database, selection, sql.select(records), newest_first):
        record = StoredRecord(*row)
        positions: Sequence[int] = range(len(record.reasons))
        for field, value in wanted.items():
            values = record.identity(field)
            positions = [at for at in positions if values[at] == value]
        if positions:
            yield record, positions[::-1] if newest_first else positions


def holds_more_than(database: Database, selection: DecisionQuery, chips: int) -> bool:
    """Whether `find` would have to go through more chips than this. Reads none of them."""
    query = sql.select(records.c.time, sql.func.length(records.c.reasons))
    sizes = (size for _, size in _rows(database, selection, query, newest_first=True))
    return any(total > chips for total in accumulate(sizes))


def page(
    database: Database, selection: DecisionQuery, limit: int, cursor: str | None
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


def _rows(
    database: Database, selection: DecisionQuery, query: Any, newest_first: bool
) -> Iterator[Any]:
    """Of the records that may match. Fetches grow, as most readers want only the first few."""
    time, start, end = records.c.time, selection.start, selection.end
    query = query.order_by(time.desc() if newest_first else time)
    if selection.model is not None:
        query = query.where(records.c.model == selection.model)
    counts = chain((4, 16), repeat(_RECORDS_AT_ONCE))

    def fetch(some: Any) -> Sequence[Any]:
        with database.transaction() as connection:
            return connection.execute(some).all()

    if selection.wanted:
        keys = (key for key in _indexed(database, selection) if start <= key < end)
        ordered = iter(sorted(keys, reverse=newest_first))
        while some := list(islice(ordered, next(counts))):
            yield from fetch(query.where(time.in_(some)))
    else:
        while rows := fetch(query.where(time >= start, time < end).limit(next(counts))):
            yield from rows
            start, end = (start, rows[-1].time) if newest_first else (rows[-1].time + 1, end)


def _indexed(database: Database, selection: DecisionQuery) -> set[int]:
    hashes = [search_hashes(field, [value]).item() for field, value in selection.wanted.items()]
    with database.transaction() as connection:
        return set.intersection(*(index.search(connection, wanted) for wanted in hashes))
