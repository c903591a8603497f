"""Bringing a log to today's format, in steps that each leave it whole.

Formats 1 and 2 kept a row for each block, with its chips' identity as JSON; format 2 added
outcomes. The first step renames those tables, so that a server of their time fails at its next
write. Each later step moves some of their rows, and the last one drops them.
"""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.specs import NO_TEST
from chipqa.log import decisions, names, outcomes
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
_STEP_RECORDS, _STEP_CHIPS, _STEP_OUTCOMES = 256, 20_000, 2_000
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


def step(connection: sql.Connection) -> float:
    """Under the write lock. Returns about what share of the work is done, and 1 only at its end."""
    has_table = sql.inspect(connection).has_table
    if format_of(connection) < FORMAT:
        for old, new in RENAMED.items():
            if has_table(old):
                connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {OLD_INDEX}")
        schema.create(connection)
        connection.execute(formats.insert().values(format=FORMAT))
        return float(is_complete(connection))
    # Decisions count for four fifths of the work where there are outcomes too.
    weight = 0.8 if has_table(_OUTCOMES.name) else 1.0
    if has_table(_RECORDS.name):
        return min(weight * _move_records(connection), 0.99)
    if has_table(_OUTCOMES.name):
        return min(weight + (1 - weight) * _move_outcomes(connection), 0.99)
    return 1.0


def _move_records(connection: sql.Connection) -> float:
    """The oldest, among which are those that a clock stamped while it ran ahead."""
    key, now = _RECORDS.c.time, time.time_ns()
    records, times, chips = list[Record](), list[int](), 0
    for span in (key > now, key <= now):
        oldest = sql.select(_RECORDS).where(span).order_by(key).limit(_STEP_RECORDS)
        for row in [] if times else connection.execute(oldest).all():
            for record in from_old(row) if chips < _STEP_CHIPS else ():
                records.append(record)
                times.append(row.time)
                chips += record.chips
    if not times:
        connection.exec_driver_sql(f"DROP TABLE {_RECORDS.name}")
        return 1.0
    decisions.add(connection, records, times)
    connection.execute(_RECORDS.delete().where(key.between(times[0], times[-1])))
    first = connection.scalar(sql.func.min(schema.blocks.c.time))
    last = connection.scalar(sql.select(sql.func.max(key))) or times[-1]
    return float(np.clip((times[-1] - first) / max(1, last - first), 0, 1))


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


def _move_outcomes(connection: sql.Connection) -> float:
    key = [_OUTCOMES.c[name] for name in _OUTCOME_KEY]
    old = connection.execute(sql.select(_OUTCOMES).order_by(*key).limit(_STEP_OUTCOMES)).all()
    if not old:
        connection.exec_driver_sql(f"DROP TABLE {_OUTCOMES.name}")
        return 1.0
    spelt = [orjson.loads(row.chip) for row in old]
    rows = names.with_keys(bulk.from_tuples(("lot", "wafer", "chip_id", "x", "y"), spelt))
    rows["placed"] = [
        all((placed, any(scope))) for placed, *scope in bulk.tuples(rows, ("placed", *SCOPE))
    ]
    rows["stage"], rows["time"] = [row.stage for row in old], [row.time for row in old]
    rows["verdict"] = [Verdict.good if row.good else Verdict.bad for row in old]
    _keep_matches(connection, bulk.only(rows, [row.matched for row in old]))
    outcomes.add(connection, bulk.only(rows, [not row.matched for row in old]))
    connection.execute(_OUTCOMES.delete().where(sql.tuple_(*key) <= tuple(old[-1][: len(key)])))
    return float(old[-1].wafer_hash / 2**32)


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
