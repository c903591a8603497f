"""Adding decisions to the log's history, and deleting them. All here holds the write lock."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sql

from chipqa.log import keys, matching, requests, units
from chipqa.log.keys import Names
from chipqa.log.record import Record
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import blocks, decisions, states
from chipqa.log.units import Scope, Spelling
from chipqa.model.decision import ACCEPTS

_ROW = decisions.c
_ACCEPTS = ACCEPTS.tolist()
_INSERT_BLOCK = f"INSERT INTO {blocks} ({', '.join(blocks.c.keys())}) VALUES (?{', ?' * 7})"
_END_OF_BLOCKS = f"SELECT id + count FROM {blocks} ORDER BY id DESC LIMIT 1"


def next_id(connection: sql.Connection) -> int:
    """The next decision's id. It goes by the blocks, as the last decisions may be deleted."""
    end = bulk.execute(connection, _END_OF_BLOCKS)
    return max(1, int(end[0])) if end else 1


def time_before(connection: sql.Connection, next_one: int) -> int:
    """When the block before this id arrived. A change shows that ids were deleted and reused."""
    select = f"SELECT time FROM {blocks} WHERE id < ? ORDER BY id DESC LIMIT 1"
    block = bulk.execute(connection, select, [next_one])
    return int(block[0]) if block else 0


def insert(
    connection: sql.Connection,
    record: Record,
    first: int,
    times: list[int],
    names: Names,
    chip_keys: list[str],
    runs: list[int],
) -> None:
    """Inserts a record, with the ids from `first`. Each list has a value for each decision."""
    decider, block_rows, of_block = record.decider, [], list[int]()
    for block in record.blocks:
        block_rows.append((first + len(of_block), times[len(of_block)], decider.model, *block))
        of_block += [first + len(of_block)] * block.count
    bulk.execute(connection, _INSERT_BLOCK, *block_rows)
    cells: dict[Any, Any] = {
        _ROW.id: list(range(first, first + record.chips)),
        _ROW.block: of_block,
        _ROW.run: runs,
        _ROW.time: times,
        _ROW.model: decider.model,
        _ROW.version: decider.version,
        _ROW.is_trial: decider.is_trial,
        _ROW.chip_key: chip_keys,
        _ROW.id_lot: keys.id_lots(names.lots, names.ids),
        _ROW.reason: record.reasons,
        _ROW.failed_test: record.failed_tests,
        _ROW.measured: record.measured,
    }
    cells |= {_ROW[name]: column for name, column in record.sent.items()}
    bulk.insert(connection, cells | dict(zip(_ROW[keys.NAMES], names, strict=True)))


def add_requests(
    connection: sql.Connection, records: Sequence[Record], times: Sequence[int]
) -> None:
    """Each record has its time of arrival."""
    by_model = sorted(zip(records, times, strict=True), key=lambda each: each[0].decider.model)
    for _, group in groupby(by_model, lambda each: each[0].decider):
        own = list(group)
        arrivals = [time for record, time in own for _ in range(record.chips)]
        _add_requests(connection, Record.joined([record for record, _ in own]), arrivals)


def _add_requests(connection: sql.Connection, record: Record, times: list[int]) -> None:
    model, first = record.decider.model, next_id(connection)
    names = Names.of(record.sent, record.chips)
    places = list(zip(names.lots, names.wafers, strict=True))
    last = dict(zip(places, range(record.chips), strict=True))
    found = units.named(connection, model, {Scope.of(*p): spelling(record, last[p]) for p in last})
    runs = {scope: run for scope, (_, run) in found.items() if run}
    runs |= units.add_runs(connection, [unit for unit, run in found.values() if not run])
    run_of = {place: runs[Scope.of(*place)] for place in last}

    chip_keys = keys.of_requests(model, names, range(first, first + record.chips))
    of_chips = list(map(run_of.__getitem__, places))
    accepted = list(map(_ACCEPTS.__getitem__, record.reasons))
    added = requests.follow(
        connection, record.decider, names, chip_keys, of_chips, accepted, first, times
    )
    insert(connection, record, first, times, names, chip_keys, of_chips)

    revision, changed = units.next_revision(connection), []
    for place, at in last.items():
        unit = found[Scope.of(*place)][0]
        unit = unit._replace(revision=revision, newest=first + at, time=times[at])
        changed.append(unit.with_totals(unit.totals.plus(added[run_of[place]])))
    units.save(connection, changed)
    matching.find_outcomes(connection, names)


def spelling(record: Record, at: int) -> Spelling:
    lot, wafer = (record.sent[n][at] if n in record.sent else None for n in ("lot", "wafer"))
    return lot, wafer


def delete(connection: sql.Connection, ids: Sequence[int]) -> None:
    """Deletes decisions, with their states, and with the blocks that they leave empty."""
    those = bulk.among(connection, _ROW.id, ids)
    (theirs,) = bulk.fetch(connection, sql.select(_ROW.block).where(those).distinct())
    connection.execute(states.delete().where(bulk.among(connection, states.c.decision, ids)))
    connection.execute(decisions.delete().where(those))
    left = sql.exists().where(_ROW.id >= blocks.c.id, _ROW.id < blocks.c.id + blocks.c["count"])
    connection.execute(blocks.delete().where(bulk.among(connection, blocks.c.id, theirs), ~left))
