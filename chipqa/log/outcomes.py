"""What became of chips after their decision: recording it, and reading it back."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import orjson
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from chipqa.log import clock
from chipqa.log.chips import NO_STAGE, Chip, canonical_wafer
from chipqa.log.database import Database
from chipqa.log.matching import agree, candidates, marks
from chipqa.log.receipt import Examples, Receipt
from chipqa.log.schema import outcomes

_ROWS_AT_ONCE = 5_000  # in a transaction, so that decisions never wait long for SQLite's lock
_PAUSE_SECONDS = 0.03  # between them: that lock has no queue, and waiting writers only poll it
_ROW_BYTES = 100
_EXAMPLES = 3


class Outcome(NamedTuple):
    chip: Chip
    stage: str
    good: bool


def add_outcomes(database: Database, new: Sequence[Outcome]) -> Receipt:
    """Durable on return."""
    fits = candidates(database, (outcome.chip for outcome in new))
    rows: dict[tuple[Any, ...], tuple[bool, bool, int]] = {}
    for now, (chip, stage, good) in enumerate(new, start=time.time_ns()):
        if len(found := fits[chip]) <= 1:
            for key in _keys(found[0] if found else chip, stage.strip().casefold() or NO_STAGE):
                rows[key] = bool(found), good, now
    _upsert(database, [key + rows[key] for key in sorted(rows)])  # in order: no two deadlock

    unmatched = [outcome.chip for outcome in new if not fits[outcome.chip]]
    ambiguous = [outcome.chip for outcome in new if len(fits[outcome.chip]) > 1]
    return Receipt(
        recorded=len(new) - len(ambiguous),
        matched=len(new) - len(ambiguous) - len(unmatched),
        unmatched=len(unmatched),
        ambiguous=len(ambiguous),
        examples=Examples(
            unmatched=list(map(str, unmatched[:_EXAMPLES])),
            ambiguous=list(map(str, ambiguous[:_EXAMPLES])),
        ),
    )


def outcomes_of(database: Database, columns: Sequence[Sequence[Any]]) -> dict[int, dict[str, bool]]:
    """By position, whether each chip that has outcomes was good at each stage.

    There is a column of the chips' values for each field of `Chip`.
    """
    with database.transaction() as connection:
        rows = [
            (at, chip, Chip(*orjson.loads(row.chip)), row)
            for at, chip, row in _rows_for(connection, columns)
        ]
    rows.sort(key=lambda each: (each[-1].matched, each[-1].time))  # the last of a stage holds
    early = {(named, chip) for _, chip, named, row in rows if not row.matched}
    fitting = _fitting(database, early)
    found: dict[int, dict[str, bool]] = defaultdict(dict)
    for at, chip, named, row in rows:
        if named == chip.key if row.matched else (named, chip) in fitting:
            found[at][row.stage] = row.good
    return dict(found)


def with_outcomes(database: Database, decisions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Adds `outcome` and `outcomes` to rows of decisions."""
    found = outcomes_of(database, [[row[field] for row in decisions] for field in Chip._fields])
    for at, row in enumerate(decisions):
        stages = found.get(at, {})
        row["outcome"] = ("good" if all(stages.values()) else "bad") if stages else None
        row["outcomes"] = [{"stage": stage, "good": stages[stage]} for stage in sorted(stages)]
    return decisions


def last_added(database: Database) -> int | None:
    """When an outcome was last recorded."""
    select = sql.select(sql.func.max(outcomes.c.time)).where(outcomes.c.time < clock.present())
    with database.transaction() as connection:
        added: int | None = connection.scalar(select)
    return added


def _fitting(database: Database, pairs: set[tuple[Chip, Chip]]) -> set[tuple[Chip, Chip]]:
    """Which of these outcomes, each recorded before the logged chip beside it, are of that chip.

    One that leaves the wafer or the lot open must give an id, and fit no other logged chip.
    """
    fitting, doubtful = set(), defaultdict[Chip, list[Chip]](list)
    for named, logged in pairs:
        one, other = named.canonical(), logged.canonical()
        if agree(one, other) and one[:2] == other[:2]:
            fitting.add((named, logged))
        elif agree(one, other) and one.chip_id:
            doubtful[named].append(logged)
    # Those that fit two of these chips need no search of the log.
    alone = (named for named, chips in doubtful.items() if len({chip.key for chip in chips}) == 1)
    for named, fits in candidates(database, alone).items():
        fitting.update((named, logged) for logged in doubtful[named] if fits == [logged.key])
    return fitting


def _rows_for(
    connection: sql.Connection, columns: Sequence[Sequence[Any]]
) -> Iterator[tuple[int, Chip, Any]]:
    """The rows that may be of each chip."""
    if not connection.scalar(sql.select(sql.exists().select_from(outcomes))):
        return
    wafers = list(zip(columns[0], columns[1], strict=True))
    hashes = {
        (lot, wafer): {_wafer_hash(lot, wafer), _wafer_hash(lot, None), _wafer_hash(None, None)}
        for lot, wafer in set(wafers)
    }
    wanted: dict[int, dict[int, list[tuple[int, Chip]]]] = {
        wafer: defaultdict(list)
        for wafer in set[int]().union(*hashes.values())
        if connection.scalar(sql.select(sql.exists().where(outcomes.c.wafer_hash == wafer)))
    }
    if not wanted:
        return
    for at, chip in enumerate(map(Chip, *columns)):
        for wafer in wanted.keys() & hashes[wafers[at]]:
            for mark in marks(chip.canonical()):
                wanted[wafer][crc32(mark.encode())].append((at, chip))
    for wafer, by_mark in wanted.items():
        select = sql.select(outcomes).where(outcomes.c.wafer_hash == wafer)
        for row in connection.execute(select.where(outcomes.c.chip_hash.in_(list(by_mark)))).all():
            for at, chip in by_mark[row.chip_hash]:
                yield at, chip, row


def _wafer_hash(lot: str | None, wafer: str | None) -> int:
    return crc32(orjson.dumps(canonical_wafer(lot, wafer)))


def _keys(chip: Chip, stage: str) -> list[tuple[int, int, str, str]]:
    """A chip with both an id and a place has a row for each: its decision may have either."""
    wafer, spelt = _wafer_hash(chip.lot, chip.wafer), orjson.dumps(tuple(chip)).decode()
    return [(wafer, crc32(mark.encode()), spelt, stage) for mark in marks(chip.canonical())]


def _upsert(database: Database, rows: Sequence[tuple[Any, ...]]) -> None:
    names = outcomes.columns.keys()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        time.sleep(_PAUSE_SECONDS if start else 0)
        some = [dict(zip(names, row, strict=True)) for row in rows[start : start + _ROWS_AT_ONCE]]
        with database.transaction(size=len(some) * _ROW_BYTES) as connection:
            dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
            insert = dialect.insert(outcomes)
            changes = {name: insert.excluded[name] for name in ("matched", "good", "time")}
            upsert = insert.on_conflict_do_update(index_elements=outcomes.primary_key, set_=changes)
            connection.execute(upsert, some)
