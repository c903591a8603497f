"""Bringing a log to today's format, in steps that each leave it whole.

Formats 1 and 2 kept a row for each block, with its chips' identity as JSON; format 2 added
outcomes. The first step renames those tables, so that a server of their time fails at its next
write. Each later step moves some of their rows, and the last one drops them.
"""

import time
from bisect import bisect
from collections import defaultdict
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.specs import NO_TEST
from chipqa.log import decisions, matching, names
from chipqa.log.errors import LogDamagedError, LogUnavailableError
from chipqa.log.names import BY_ID, BY_PLACE, SCOPE, Search
from chipqa.log.receipt import Verdict
from chipqa.log.record import Decider, Record, pack_columns
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import FORMAT, formats
from chipqa.log.stored import StoredBlock
from chipqa.model.decision import Decisions

OLD_INDEX = "chipqa_buckets"
RENAMED = {"chipqa_records": "chipqa_old_records", "chipqa_outcomes": "chipqa_old_outcomes"}
_STEP_RECORDS, _STEP_BYTES, _STEP_OUTCOMES = 2_000, 8 * 2**20, 2_000
_CHIP_BYTES = 500  # whose row takes as long to write as so many bytes of scores
_OF_RECORD = "time", "model", "version", "threshold", "reasons", "numbers", "details"
_OUTCOME_KEY = "wafer_hash", "chip_hash", "chip", "stage"
_RECORDS = sql.table(RENAMED["chipqa_records"], *map(sql.column, _OF_RECORD))
_OUTCOMES = sql.table(
    RENAMED["chipqa_outcomes"], *map(sql.column, (*_OUTCOME_KEY, "matched", "good", "time"))
)


def format_of(connection: sql.Connection) -> int:
    """0 for a database that holds no log."""
    if not sql.inspect(connection).has_table(formats.name):
        return 0
    found = connection.scalar(sql.select(sql.func.max(formats.c.format))) or 0
    if found > FORMAT:
        raise LogUnavailableError(
            f"the decision log has the newer format {found}, and this chipqa reads up to "
            f"{FORMAT}; upgrade chipqa"
        )
    return found


def is_complete(connection: sql.Connection) -> bool:
    has_table = sql.inspect(connection).has_table
    return format_of(connection) == FORMAT and not any(map(has_table, RENAMED.values()))


def describe(done: float) -> str:
    return f"the decision log is being migrated to format {FORMAT}: {int(100 * done)}% done"


def work_done(connection: sql.Connection) -> int:
    """In decisions and outcomes, by any process."""
    return sum(bulk.next_id(connection, table) - 1 for table in (schema.decisions, schema.outcomes))


def work_left(connection: sql.Connection) -> int:
    """In decisions and outcomes, once the first step is done."""
    counts = {
        _RECORDS: sql.func.sum(sql.func.length(_RECORDS.c.reasons)),
        _OUTCOMES: sql.func.count(),
    }
    has_table = sql.inspect(connection).has_table
    return sum(
        connection.scalar(sql.select(count).select_from(table)) or 0
        for table, count in counts.items()
        if has_table(table.name)
    )


def step(connection: sql.Connection) -> None:
    """Under the write lock."""
    has_table = sql.inspect(connection).has_table
    if format_of(connection) < FORMAT:
        for old, new in RENAMED.items():
            if has_table(old):
                connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {OLD_INDEX}")
        schema.create(connection)
        connection.execute(formats.insert().values(format=FORMAT))
        return
    for table, move in (_RECORDS, _move_records), (_OUTCOMES, _move_outcomes):
        if has_table(table.name):
            if not move(connection):
                connection.exec_driver_sql(f"DROP TABLE {table.name}")
            return


def _move_records(connection: sql.Connection) -> int:
    """The oldest, among which are those that a clock stamped while it ran ahead."""
    key, length = _RECORDS.c.time, sql.func.length
    weight = length(_RECORDS.c.numbers) + _CHIP_BYTES * length(_RECORDS.c.reasons)
    oldest = sql.select(key, weight).order_by(key).limit(_STEP_RECORDS)
    ahead = connection.execute(oldest.where(key > time.time_ns())).all()
    if not (found := ahead or connection.execute(oldest).all()):
        return 0
    count = max(1, bisect(list(accumulate(row[1] for row in found)), _STEP_BYTES))
    these = key.between(found[0].time, found[count - 1].time)
    old = connection.execute(sql.select(_RECORDS).where(these).order_by(key)).all()
    records, times = zip(*((new, row.time) for row in old for new in from_old(row)), strict=True)
    decisions.add(connection, records, times)
    connection.execute(_RECORDS.delete().where(these))
    return sum(record.chips for record in records)


def from_old(row: Any) -> list[Record]:
    try:
        block = StoredBlock(len(row.reasons), row.threshold, row.numbers, row.details)
        details, reasons = block.details, np.frombuffer(row.reasons, np.uint8)
        failed = np.array(details.get("failed_test") or [NO_TEST] * len(reasons))
        decider = Decider(row.model, row.version, row.threshold, tuple(details["tests"]))
        decided = Decisions(reasons, block.probabilities, failed)
        sent = details["identity"], details["other_scores"]
        return pack_columns(decider, block.scores, decided, *sent)
    except (ValueError, TypeError, LookupError) as error:
        raise LogDamagedError(f"its record of time {row.time} cannot be read") from error


def _move_outcomes(connection: sql.Connection) -> int:
    key = [_OUTCOMES.c[name] for name in _OUTCOME_KEY]
    old = connection.execute(sql.select(_OUTCOMES).order_by(*key).limit(_STEP_OUTCOMES)).all()
    if not old:
        return 0
    spelt = [orjson.loads(row.chip) for row in old]
    rows = names.with_keys(bulk.from_tuples(("lot", "wafer", "chip_id", "x", "y"), spelt))
    rows["placed"] = [
        all((placed, any(scope))) for placed, *scope in bulk.tuples(rows, ("placed", *SCOPE))
    ]
    rows["stage"], rows["time"] = [row.stage for row in old], [row.time for row in old]
    rows["verdict"] = [Verdict.good if row.good else Verdict.bad for row in old]
    _keep_matches(connection, bulk.only(rows, [row.matched for row in old]))
    matching.add(connection, bulk.only(rows, [not row.matched for row in old]))
    connection.execute(_OUTCOMES.delete().where(sql.tuple_(*key) <= tuple(old[-1][: len(key)])))
    return len(old)


def _keep_matches(connection: sql.Connection, rows: Rows) -> None:
    """Each bears the very name of its chip, by id or else by place. A pruned chip's is dropped."""
    links, first = [], bulk.next_id(connection, schema.outcomes)
    rows["id"] = list(range(first, first + bulk.count_of(rows)))
    for keys in BY_ID, BY_PLACE:
        own = bulk.only(rows, [bool(key) == (keys == BY_ID) for key in rows["id_key"]])
        search = Search(schema.decisions, ("chip", "time", *keys, *SCOPE), keys)
        found, chips = (
            search.run(connection, set(bulk.tuples(own, keys + SCOPE))),
            defaultdict(list),
        )
        for chip, decided, *name in found:
            chips[tuple(name)].append((decided, chip))
        for outcome, verdict, recorded, *name in bulk.tuples(
            own, ("id", "verdict", "time", *keys, *SCOPE)
        ):
            earlier = {chip for decided, chip in chips[tuple(name)] if decided <= recorded}
            links += [(chip, outcome, verdict) for chip in earlier]
    linked = {outcome for _, outcome, _ in links}
    kept = bulk.only(rows, [outcome in linked for outcome in rows["id"]])
    bulk.insert(
        connection,
        schema.outcomes,
        kept | {"fits": [1] * len(linked), "early": [False] * len(linked)},
    )
    bulk.insert(connection, schema.matches, bulk.from_tuples(schema.matches.c.keys(), links))
