"""Format 1 kept a row for each block, with its chips' identity as JSON. Format 2 added outcomes."""

import time
from bisect import bisect
from collections import defaultdict
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.identity import Identity
from chipqa.core.specs import NO_TEST
from chipqa.log import decisions, keys, matching, outcomes
from chipqa.log.blocks import Block, Scores
from chipqa.log.errors import LogDamagedError
from chipqa.log.matching import Found
from chipqa.log.outcomes import Sent
from chipqa.log.record import Decider, Record, pack_columns
from chipqa.log.sql import bulk, schema
from chipqa.model.decision import Decisions

_STEP_RECORDS, _STEP_BYTES, _STEP_OUTCOMES = 2_000, 8 * 2**20, 2_000
_CHIP_BYTES = 500  # whose row takes as long to write as so many bytes of scores
_OF_RECORD = "time", "model", "version", "threshold", "reasons", "numbers", "details"
_OUTCOME_KEY = "wafer_hash", "chip_hash", "chip", "stage"
_RECORDS = sql.table("chipqa_old_records", *map(sql.column, _OF_RECORD))
_OUTCOMES = sql.table(
    "chipqa_old_outcomes", *map(sql.column, (*_OUTCOME_KEY, "matched", "good", "time"))
)
_SPELT = "lot", "wafer", "chip_id", "x", "y"


def set_aside(connection: sql.Connection) -> None:
    for old, table in ("chipqa_records", _RECORDS), ("chipqa_outcomes", _OUTCOMES):
        if sql.inspect(connection).has_table(old):
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {table.name}")
    connection.exec_driver_sql("DROP TABLE IF EXISTS chipqa_buckets")


def _move_records(connection: sql.Connection) -> bool:
    """The oldest, among which are those that a clock stamped while it ran ahead."""
    key, length = _RECORDS.c.time, sql.func.length
    weight = length(_RECORDS.c.numbers) + _CHIP_BYTES * length(_RECORDS.c.reasons)
    oldest = sql.select(key, weight).order_by(key).limit(_STEP_RECORDS)
    ahead = connection.execute(oldest.where(key > time.time_ns())).all()
    if not (found := ahead or connection.execute(oldest).all()):
        return False
    count = max(1, bisect(list(accumulate(row[1] for row in found)), _STEP_BYTES))
    these = key.between(found[0].time, found[count - 1].time)
    old = connection.execute(sql.select(_RECORDS).where(these).order_by(key)).all()
    records, times = zip(*((new, row.time) for row in old for new in records_of(row)), strict=True)
    decisions.add_requests(connection, records, times)
    connection.execute(_RECORDS.delete().where(these))
    return True


def records_of(row: Any) -> list[Record]:
    try:
        block = Scores(Block(len(row.reasons), row.threshold, 0, row.numbers, row.details))
        details, reasons = block.details, np.frombuffer(row.reasons, np.uint8)
        failed = np.array(details.get("failed_test") or [NO_TEST] * len(reasons))
        decider = Decider(row.model, row.version, row.threshold, tuple(block.tests))
        decided = Decisions(reasons, block.probabilities, failed)
        sent = details["identity"], details["other_scores"]
        return pack_columns(decider, block.of_own_tests, decided, *sent)
    except (ValueError, TypeError, LookupError) as error:
        raise LogDamagedError(f"its record of time {row.time} cannot be read") from error


def _move_outcomes(connection: sql.Connection) -> bool:
    key = [_OUTCOMES.c[name] for name in _OUTCOME_KEY]
    old = connection.execute(sql.select(_OUTCOMES).order_by(*key).limit(_STEP_OUTCOMES)).all()
    if not old:
        return False
    columns = dict(
        zip(_SPELT, zip(*(orjson.loads(row.chip) for row in old), strict=True), strict=True)
    )
    identity = Identity.of(len(old), **columns, stage=(row.stage for row in old))
    sent = Sent.named(identity, np.array([row.good for row in old], np.bool_))
    links = _chips_of(connection, sent, [row.time for row in old])
    kept = [at for at, row in enumerate(old) if row.matched and links[at]]
    matched, times = sent.take(kept), [old[at].time for at in kept]
    positions = [n for n, at in enumerate(kept) for _ in links[at]]
    found = Found(
        [1] * len(kept), [False] * len(kept), positions, [key for at in kept for key in links[at]]
    )
    ids = outcomes.insert(
        connection, matched, matched.contents(), times, found.fits, found.is_loose
    )
    matching.link(connection, ids, matched.verdicts, found)
    waiting = [at for at, row in enumerate(old) if not row.matched]
    outcomes.record(connection, sent.take(waiting), [old[at].time for at in waiting])
    connection.execute(_OUTCOMES.delete().where(sql.tuple_(*key) <= tuple(old[-1][: len(key)])))
    return True


def _chips_of(connection: sql.Connection, sent: Sent, times: list[int]) -> list[list[str]]:
    """A matched one bore its chip's very name, by id or else by place. That may be pruned."""
    row, names, found = schema.decisions.c, sent.names, defaultdict(set)
    cells = {row.id: list(range(len(times))), row.time: times} | dict(
        zip(row["lot_key", "wafer_key", "id_key", "x", "y"], names, strict=False)
    )
    cells[row.id_lot] = keys.id_lots(names.lots, names.ids)
    for same in (
        "own.id_lot = sent.id_lot AND own.id_key = sent.id_key",
        "sent.id_key IS NULL AND own.placed AND own.x = sent.x AND own.y = sent.y",
    ):
        joins = f"""CROSS JOIN {schema.decisions} AS own WHERE {same} AND own.time + 0 <= sent.time
            AND own.lot_key = sent.lot_key AND own.wafer_key = sent.wafer_key"""
        for at, key in zip(
            *bulk.look_up(connection, cells, ["sent.id", "own.chip_key"], joins), strict=True
        ):
            found[at].add(key)
    return [sorted(found[at]) for at in range(len(times))]


MOVERS = {_RECORDS.name: _move_records, _OUTCOMES.name: _move_outcomes}
COUNTS = {_RECORDS.name: "sum(length(reasons))", _OUTCOMES.name: "count(*)"}
