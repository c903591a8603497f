"""Adding decisions. Which are of one chip is settled here, once, and stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import ne
from typing import Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.identity import NO_COORDINATE, Coded
from chipqa.core.same_chip import has_place, is_running_number, last_records, order_of_testing
from chipqa.log import lots, names, outcomes
from chipqa.log.names import BY_ID, BY_PLACE, KEYS, SCOPE, Search
from chipqa.log.record import Record
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import blocks, datalogs, decisions
from chipqa.model.decision import ACCEPTS

_RESOLVED = "chip", "superseded", "first_accepted", "placed"
_NEEDED = "id", "time", "model", "reason", "passed", "datalog", "retest", *KEYS, *_RESOLVED
_ACCEPTS = ACCEPTS.tolist()
_INSERT_BLOCK = blocks.insert()


def add(connection: sql.Connection, records: Sequence[Record], times: Sequence[int]) -> None:
    """Under the write lock. Each record has its time of arrival."""
    by_model = defaultdict(list)
    for record, time in zip(records, times, strict=True):
        by_model[record.decider.model].append((record, time))
    for model, theirs in by_model.items():
        first = bulk.next_id(connection, decisions)
        new = _add_blocks(connection, theirs, first)
        before, after = _resolve(connection, model, new)
        bulk.insert(connection, decisions, new)
        bulk.update(connection, decisions, {name: after[name] for name in ("id", *_RESOLVED)})
        lots.recount(connection, new, gone=[before], back=[after])
        outcomes.find_chips(connection, new, after)


def _add_blocks(
    connection: sql.Connection, records: Iterable[tuple[Record, int]], first: int
) -> Rows:
    """Returns their decisions, each as a chip of its own."""
    parts, block_rows, end = [], [], first
    for (decider, rows, their_blocks), time in records:
        block_ids: list[int] = []
        for block in their_blocks:
            shared = {"id": end, "time": time, "model": decider.model}
            block_rows.append({**shared, "threshold": decider.threshold, **block._asdict()})
            block_ids += [end] * block.count
            end += block.count
        same = {"time": time, "model": decider.model, "version": decider.version}
        parts.append(
            rows | {n: [v] * len(block_ids) for n, v in same.items()} | {"block": block_ids}
        )
    connection.execute(_INSERT_BLOCK, block_rows)
    new = names.with_keys(bulk.joined(parts))
    new["id"] = new["chip"] = list(range(first, end))
    new["first_accepted"] = list(map(_ACCEPTS.__getitem__, new["reason"]))
    return {name: [None] * (end - first) for name in _NEEDED} | new


def _resolve(connection: sql.Connection, model: str, new: Rows) -> tuple[Rows, Rows]:
    """Fills in which chip each new row is of.

    Returns the earlier rows that change with that, as they were and as they are now.
    """
    earlier, has_repeats = _earlier(connection, model, new)
    before = bulk.from_tuples(_NEEDED, sorted(earlier))
    if not (earlier or has_repeats or any(new["datalog"])):
        return before, before
    resolved = _by_the_rule(connection, {name: before[name] + new[name] for name in _NEEDED})
    new |= bulk.part_of(resolved, slice(len(earlier), None))
    after = before | bulk.part_of(resolved, slice(len(earlier)))
    differs = list(map(ne, bulk.tuples(before, _RESOLVED), bulk.tuples(after, _RESOLVED)))
    return bulk.only(before, differs), bulk.only(after, differs)


def _by_the_rule(connection: sql.Connection, rows: Rows) -> Rows:
    ids, times, chips = (np.array(rows[name], np.int64) for name in ("id", "time", "chip"))
    # Whatever the clocks said, no row arrived after those that follow it.
    arrived = np.minimum.accumulate(times[::-1] // 10**9)[::-1]
    identity = names.identity_of(connection, rows, by_keys=True)
    identity = identity.with_fields(arrived=Coded.of(arrived.tolist()))
    failed = names.failed_by_tester(rows)
    last, order = last_records(identity, failed), order_of_testing(identity)

    # A row stands in for the earlier ones of its chip that are pruned, or were not needed here.
    carries = np.zeros(len(ids), np.bool_)
    carries[np.unique(chips, return_index=True)[1]] = True
    numbers = np.where(carries, chips, ids)
    accepted = np.where(carries, rows["first_accepted"], ACCEPTS[rows["reason"]])
    np.minimum.at(numbers, last, numbers.copy())

    in_turn = order[np.argsort(last[order], kind="stable")]  # chip by chip
    first = in_turn[np.searchsorted(last[in_turn], last)]
    following = np.empty_like(in_turn)
    following[in_turn] = np.roll(in_turn, -1)
    retested = np.maximum(times, times[following]).tolist()
    stands = (last == np.arange(len(ids))).tolist()
    return {
        "chip": numbers[last].tolist(),
        "superseded": [
            None if is_last else since or now
            for is_last, since, now in zip(stands, rows["superseded"], retested, strict=True)
        ],
        "first_accepted": accepted[first].astype(np.bool_).tolist(),
        "placed": has_place(identity, failed).tolist(),
    }


def _earlier(connection: sql.Connection, model: str, new: Rows) -> tuple[set[Any], bool]:
    """The rows that the rule must see with the new ones, and whether those repeat a name.

    They share a name with a new row, or with another such row, or are in the datalog of one: the
    rule judges a datalog's ids and places as a whole.
    """
    found: set[tuple[Any, ...]] = set()
    asked: dict[Search, set[Any]] = defaultdict(set)
    read, has_repeats = {None, *new["datalog"]}, False
    wanted_files = _retest_runs(connection, read - {None}) - read
    rows, in_full = new, len(read) > 1
    while True:
        parts = [_whole_datalogs(connection, wanted_files)] if wanted_files else []
        for search, listed in _searches(rows, in_full):
            wanted = set(listed)
            has_repeats |= len(wanted) < len(listed)
            parts.append(search.run(connection, wanted - asked[search], model=model))
            asked[search] |= wanted
        more = {row for part in parts for row in bulk.tuples(part, _NEEDED)} - found
        if not more:
            return found, has_repeats
        found |= more
        read |= wanted_files
        rows = bulk.from_tuples(_NEEDED, more)
        wanted_files, in_full = set(rows["datalog"]) - read, in_full or any(rows["placed"])


def _searches(rows: Rows, in_full: bool) -> Iterator[tuple[Search, list[Any]]]:
    """A running number, or a place with no lot and wafer, holds only within its own datalog.

    An id's history is needed `in_full` for a datalog, or for a place that may prove a placeholder.
    Otherwise a request, which comes last, needs only its end.
    """
    for keys in BY_ID, BY_PLACE:
        anywhere, in_requests = [], []
        for name, file in zip(bulk.tuples(rows, keys + SCOPE), rows["datalog"], strict=True):
            if keys == BY_ID:
                is_name = name[0]
                holds = is_name and not is_running_number(name[0])
            else:
                is_name = (name[2] or name[3]) and {None, NO_COORDINATE}.isdisjoint(name)
                holds = is_name and name[2] and name[3]
            if holds:
                anywhere.append(name)
            elif is_name and file is None:
                in_requests.append(name)
        histories = ["IS NULL", "IS NOT NULL"][: 1 + in_full] if keys == BY_ID else [None]
        for history in histories:
            where = "own.model || '' = :model" + f" AND own.superseded {history}" * bool(history)
            search = Search(decisions, _NEEDED, keys, where=where)
            yield search, anywhere
            yield search._replace(where=f"{where} AND own.datalog IS NULL"), in_requests


def _retest_runs(connection: sql.Connection, new: set[Any]) -> set[Any]:
    """The datalogs of the same parts, if one is marked as a retest: it may keep their numbers."""
    if not new:
        return set()
    own, other = datalogs.alias(), datalogs.alias()
    same = (own.c[name] == other.c[name] for name in ("lot_of_parts", "model", "sublot"))
    select = sql.select(other.c.id, other.c.earlier_runs).where(
        bulk.among(connection.dialect, own.c.id, new),
        own.c.step.is_not_distinct_from(other.c.step),
        *same,
    )
    runs = bulk.fetch(connection, select.distinct())
    return set(runs["id"]) if any(runs["earlier_runs"]) else set()


def _whole_datalogs(connection: sql.Connection, ids: Iterable[int]) -> Rows:
    select = sql.select(datalogs).where(bulk.among(connection.dialect, datalogs.c.id, ids))
    parts = (
        bulk.fetch(connection, sql.select(*decisions.c[_NEEDED]).where(in_datalog(datalog)))
        for datalog in connection.execute(select).all()
    )
    return bulk.joined(list(parts))


def in_datalog(datalog: sql.Row[Any]) -> sql.ColumnElement[bool]:
    in_range = decisions.c.id.between(datalog.first_decision, datalog.last_decision)
    return sql.and_(in_range, decisions.c.datalog == datalog.id)


def remove(connection: sql.Connection, block_ids: Sequence[int]) -> list[int]:
    """Delete these blocks' decisions. Returns the chips whose last decision was among them."""
    those = bulk.among(connection.dialect, blocks.c.id, block_ids)
    spans = connection.execute(sql.select(*blocks.c["id", "count"]).where(those))
    ids = [number for first, count in spans for number in range(first, first + count)]
    these = bulk.among(connection.dialect, decisions.c.id, ids)
    select = sql.select(*decisions.c["chip", *lots.COUNTED])
    gone = bulk.fetch(connection, select.where(these, decisions.c.superseded.is_(None)))
    lots.recount(connection, gone=[gone])
    connection.execute(decisions.delete().where(these))
    connection.execute(blocks.delete().where(those))
    return gone["chip"]
