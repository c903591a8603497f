"""Adding decisions. Which are of one chip is settled here, once, and stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import ne
from typing import Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.identity import NO_COORDINATE, Coded
from chipqa.core.runs import standing
from chipqa.core.same_chip import has_place, is_running_number, order_of_testing
from chipqa.log import lots, matching, names
from chipqa.log.names import BY_ID, BY_PLACE, KEYS, SCOPE, Search
from chipqa.log.record import Record
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import blocks, datalogs, decisions, wafers
from chipqa.model.decision import ACCEPTS

_RESOLVED = "chip", "superseded", "first_accepted", "placed", "overruled"
_NEEDED = "id", "time", "model", "reason", "passed", "datalog", "retest", *KEYS, *_RESOLVED
_ACCEPTS = ACCEPTS.tolist()
_HISTORY = "own.superseded IS NULL", "own.superseded IS NOT NULL"
_INSERT_BLOCK = f"INSERT INTO {blocks} VALUES (:{', :'.join(blocks.c.keys())})"


def add(connection: sql.Connection, records: Sequence[Record], times: Sequence[int]) -> None:
    """Under the write lock. Each record has its time of arrival."""
    by_model = defaultdict(list)
    for record, time in zip(records, times, strict=True):
        by_model[record.decider.model].append((record, time))
    for model, theirs in by_model.items():
        first = bulk.next_id(connection, decisions)
        new = _add_blocks(connection, theirs, first)
        _write(connection, new, *_resolve(connection, model, new, near=new))


def add_of_wafer_step(connection: sql.Connection, records: Sequence[Record], time: int) -> int:
    """Their rows say which `chip` each is of. Returns the first one's id."""
    first = bulk.next_id(connection, decisions)
    new = _add_blocks(connection, [(record, time) for record in records], first)
    new["chip"] = [chip for record in records for chip in record.rows["chip"]]
    bulk.insert(connection, decisions, new | {"superseded": new["time"]})
    return first


def _write(connection: sql.Connection, new: Rows, before: Rows, after: Rows) -> None:
    bulk.insert(connection, decisions, new)
    bulk.update(connection, decisions, {name: after[name] for name in ("id", *_RESOLVED)})
    lots.recount(connection, new, gone=[before], back=[after])
    matching.find_chips(connection, new, after)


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
        columns = {name: [value] * len(block_ids) for name, value in same.items()}
        parts.append(rows | columns | {"block": block_ids})
    bulk.execute(connection, _INSERT_BLOCK, *block_rows)
    new = names.with_keys(bulk.joined(parts))
    new["id"] = new["chip"] = list(range(first, end))
    new["first_accepted"] = list(map(_ACCEPTS.__getitem__, new["reason"]))
    return {name: [None] * (end - first) for name in _NEEDED} | new


def _resolve(connection: sql.Connection, model: str, new: Rows, near: Rows) -> tuple[Rows, Rows]:
    """Fills in which chip each new row is of, judged with the earlier ones that are `near`.

    Returns the earlier rows that change with that, as they were and as they are now.
    """
    earlier, has_repeats = _earlier(connection, model, near)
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
    stands = standing(identity, failed, lambda: ~ACCEPTS[rows["reason"]])
    last, order = stands.records[stands.chips], order_of_testing(identity)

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
    # The wafer step's reject passes to the chip's last decision, so that no retest undoes it.
    overruled = np.zeros(len(ids), np.int64)
    np.maximum.at(overruled, last, [reject or 0 for reject in rows["overruled"]])
    is_standing = (last == np.arange(len(ids))).tolist()
    return {
        "chip": numbers[last].tolist(),
        "superseded": [
            None if is_last else since or now
            for is_last, since, now in zip(is_standing, rows["superseded"], retested, strict=True)
        ],
        "first_accepted": accepted[first].astype(np.bool_).tolist(),
        "placed": has_place(identity, failed).tolist(),
        "overruled": [reject or None for reject in overruled.tolist()],
    }


def _earlier(connection: sql.Connection, model: str, new: Rows) -> tuple[set[Any], bool]:
    """The rows that the rule must see with the new ones, and whether those repeat a name.

    They share a name with a new row, or with another such row, or are in the datalog of one: the
    rule judges a datalog's ids and places as a whole.
    """
    found: set[tuple[Any, ...]] = set()
    asked: dict[Any, set[Any]] = defaultdict(set)
    read, has_repeats = {None, *new["datalog"]}, False
    wanted_files = _retest_runs(connection, read - {None}) - read
    rows, in_full = new, len(read) > 1
    while True:
        more = _whole_datalogs(connection, wanted_files) if wanted_files else set()
        for keys in BY_ID, BY_PLACE:
            listed = _names(rows, keys)
            has_repeats |= len(wanted := set(listed)) < len(listed)
            # A request comes last, so of an id's history it needs only the end. A datalog needs
            # it all, and so does a place that may prove a placeholder.
            for which in ["1 = 1"] if keys == BY_PLACE else _HISTORY[: 1 + in_full]:
                for search, own in _searches(keys, which, wanted - asked[keys, which]):
                    more |= search.run(connection, own, model=model)
                asked[keys, which] |= wanted
        more -= found
        if not more:
            return found, has_repeats
        found |= more
        read |= wanted_files
        rows = bulk.from_tuples(_NEEDED, more)
        wanted_files, in_full = set(rows["datalog"]) - read, in_full or any(rows["placed"])


def _names(rows: Rows, keys: tuple[str, ...]) -> list[Any]:
    """Those by which a record outside the rows' own datalogs may be of the same chip."""
    if keys == BY_ID:
        has = rows["id_key"]
    else:
        places = bulk.tuples(rows, ("x", *SCOPE))
        has = [x not in (None, NO_COORDINATE) and (lot or wafer) for x, lot, wafer in places]
    listed = compress(bulk.tuples(rows, keys + SCOPE), has)
    if not any(rows["datalog"]):
        return list(listed)
    in_files = zip(listed, compress(rows["datalog"], has), strict=True)
    return [name for name, file in in_files if file is None or _holds_in_files(name)]


def _holds_in_files(name: tuple[Any, ...]) -> bool:
    """A running number, or a place that lacks its lot or wafer, holds only in its own datalog."""
    *key, lot, wafer = name
    return bool(lot and wafer) if len(key) == len(BY_PLACE) else not is_running_number(*key)


def _searches(
    keys: tuple[str, ...], which: str, wanted: set[Any]
) -> Iterator[tuple[Search, set[Any]]]:
    where = f"own.model || '' = :model AND own.why IS NULL AND {which}"
    anywhere = set(filter(_holds_in_files, wanted))
    for own, among in (anywhere, "1 = 1"), (wanted - anywhere, "own.datalog IS NULL"):
        if own:
            yield Search(decisions, _NEEDED, keys, where=f"{where} AND {among}"), own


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


def _whole_datalogs(connection: sql.Connection, ids: Iterable[int]) -> set[Any]:
    select = sql.select(datalogs).where(bulk.among(connection.dialect, datalogs.c.id, ids))
    parts = (
        bulk.fetch(connection, sql.select(*decisions.c[_NEEDED]).where(_in_datalog(datalog)))
        for datalog in connection.execute(select).all()
    )
    return {row for rows in parts for row in bulk.tuples(rows, _NEEDED)}


def _in_datalog(datalog: sql.Row[Any]) -> sql.ColumnElement[bool]:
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


def withdraw(connection: sql.Connection, datalog: sql.Row[Any]) -> None:
    """Take a datalog out again, so that what it superseded stands, and its outcomes are free."""
    outdate_screenings(connection, datalog.id)  # its ids may be given again
    select = sql.select(*decisions.c["block", *_NEEDED]).where(_in_datalog(datalog))
    gone, nothing = bulk.fetch(connection, select), bulk.from_tuples(_NEEDED, [])
    freed = matching.detach(connection, remove(connection, list(set(gone["block"]))))
    matching.await_chips(connection, freed)
    _write(connection, nothing, *_resolve(connection, datalog.model, nothing, near=gone))
    matching.find_chips(connection, gone)
    connection.execute(datalogs.delete().where(datalogs.c.id == datalog.id))


def outdate_screenings(connection: sql.Connection, datalog_id: int) -> None:
    """Of the wafers that a datalog has chips of."""
    datalog = connection.execute(datalogs.select().where(datalogs.c.id == datalog_id)).one()
    scopes = sql.select(*decisions.c[SCOPE]).where(_in_datalog(datalog))
    same = wafers.c.model == datalog.model, wafers.c.datalog.in_((0, datalog_id))
    theirs = wafers.update().where(sql.tuple_(*wafers.c[SCOPE]).in_(scopes), *same)
    connection.execute(theirs.values(newest=0))
