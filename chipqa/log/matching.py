"""Which chips the outcomes are of, by the rule in `core.join`. All here holds the write lock.

An outcome is matched as it comes, and joins those chips' decisions by their keys. One that found
no chip, or only one that is named less fully, stays open, and is matched again with each chip or
outcome of its name. So it does not matter how they are split or ordered.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.identity import NONE, Coded, Identity
from chipqa.core.join import match
from chipqa.core.same_chip import MOST_TESTS_OF_A_CHIP
from chipqa.log import datalogs, keys, same_key
from chipqa.log.keys import NAMES, Names
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import OWN_IS_IN_FORCE, decisions, matches, outcomes, states, units

_ROW = outcomes.c
# So many chips show that a name is no one chip's, and more would say no more.
_MOST_NAMESAKES = 2 * MOST_TESTS_OF_A_CHIP
_OF_CHIPS = "chip_key", "model", "passed", "datalog", "lot", "wafer", "chip_id", "x", "y", "placed"
_FEW_CHIPS = f"""
SELECT own.id FROM {decisions} AS own LEFT JOIN {states} AS state ON state.decision = own.id
WHERE {{}} AND own.why IS NULL AND state.superseded IS NULL AND {OWN_IS_IN_FORCE}
LIMIT {_MOST_NAMESAKES}
"""
_DIES = f"""
JOIN {decisions} AS found ON found.id = (
    SELECT own.id FROM {decisions} AS own WHERE {{same}} AND {OWN_IS_IN_FORCE}
    ORDER BY own.id DESC LIMIT 1
)"""
_EVERY_LOT = f"SELECT lot_key FROM {units} UNION SELECT ''"
_ANY_WITH_NO_LOT = f"SELECT 1 FROM {units} WHERE lot_key = '' LIMIT 1"
_OPEN = f"""
JOIN {outcomes} AS found ON found.is_open AND {{}}
    AND (sent.lot_key = '' OR found.lot_key IN (sent.lot_key, ''))
"""
_ANY_OPEN = f"SELECT 1 FROM {outcomes} WHERE is_open ORDER BY id_key LIMIT 1"


class Outcomes(NamedTuple):
    """Stored ones, with a value for each in every list."""

    ids: list[int]
    verdicts: list[int]
    is_open: list[bool]
    names: Names

    @classmethod
    def of_ids(cls, connection: sql.Connection, ids: Iterable[int]) -> Self:
        select = sql.select(*_ROW["id", "verdict", "is_open", *NAMES])
        those = bulk.among(connection, _ROW.id, ids)
        numbers, verdicts, is_open, *names = bulk.fetch(connection, select.where(those))
        return cls(numbers, verdicts, is_open, Names(*names))


class Found(NamedTuple):
    fits: list[int]  # for each outcome, so many chips equally well
    is_loose: list[bool]  # it fits none, or one that lacks its lot or wafer
    positions: list[int]  # of the outcomes that fit one chip: once for each key that it has
    chip_keys: list[str]


def open_ones(connection: sql.Connection, names: Names) -> set[int]:
    """The open outcomes that have any of these ids or places."""
    found = set[int]()
    if bulk.execute(connection, _ANY_OPEN):
        by_id: bulk.Cells = {_ROW.id_key: names.ids, _ROW.lot_key: names.lots}
        by_place: bulk.Cells = {_ROW.x: names.x, _ROW.y: names.y, _ROW.lot_key: names.lots}
        for sent, has, same in (
            (by_id, names.ids, "found.id_key = sent.id_key"),
            (by_place, names.placed, "found.x = sent.x AND found.y = sent.y"),
        ):
            cells = {column: list(compress(own, has)) for column, own in sent.items()}
            found.update(*bulk.look_up(connection, cells, ["found.id"], _OPEN.format(same)))
    return found


def find_outcomes(connection: sql.Connection, names: Names) -> None:
    """Joins the outcomes that were waiting to the chips that have just been logged."""
    if ids := open_ones(connection, names):
        stored = Outcomes.of_ids(connection, ids)
        found = find_chips(connection, stored.names)
        restate(connection, stored, found)
        link(connection, stored.ids, stored.verdicts, found)


def reopen(connection: sql.Connection, ids: Iterable[int]) -> None:
    """The outcomes of these decisions' chips, which may come again under other keys."""
    theirs = sql.select(decisions.c.chip_key).where(bulk.among(connection, decisions.c.id, ids))
    linked = sql.select(matches.c.outcome).where(matches.c.chip_key.in_(theirs))
    connection.execute(outcomes.update().where(_ROW.id.in_(linked)).values(is_open=True))


def restate(connection: sql.Connection, stored: Outcomes, found: Found) -> None:
    """Updates how the first outcomes of `found` fit. One that is not open keeps its chip."""
    if not (count := len(stored.ids)):
        return
    unlink(connection, compress(stored.ids, stored.is_open))
    fits = found.fits[:count]
    each = zip(stored.is_open, found.is_loose, fits, strict=False)
    is_open = [bool(was or is_loose) and n <= MOST_TESTS_OF_A_CHIP for was, is_loose, n in each]
    bulk.update(connection, {_ROW.id: stored.ids, _ROW.fits: fits, _ROW.is_open: is_open})


def link(connection: sql.Connection, ids: list[int], verdicts: list[int], found: Found) -> None:
    own = keys.taken([ids, verdicts], found.positions)
    cells = dict(zip(matches.c, [found.chip_keys, *own], strict=True))
    bulk.insert(connection, cells, "ON CONFLICT DO NOTHING")


def unlink(connection: sql.Connection, ids: Iterable[int]) -> None:
    connection.execute(matches.delete().where(bulk.among(connection, matches.c.outcome, ids)))


def find_chips(connection: sql.Connection, names: Names) -> Found:
    """A die's full name is its key, and no other chip can fit better unless the ids differ."""
    count = len(names.ids)
    own = keys.of_requests("", names, range(count))
    dies = same_key.look_up(
        connection, names, own, ["found.chip_key", "found.id_key"], _DIES, marks=[keys.PLACE]
    )
    logged: dict[str, str | None] = dict(zip(*dies, strict=True))
    is_plain = [
        key in logged and chip_id in (None, logged[key]) and (x or y)  # (0, 0) may go by its id
        for key, chip_id, x, y in zip(own, names.ids, names.x, names.y, strict=True)
    ]
    plain, their_keys = list(compress(range(count), is_plain)), list(compress(own, is_plain))
    found = Found([1] * count, [False] * count, plain, their_keys)
    if others := [at for at in range(count) if not is_plain[at]]:
        more = _by_the_rule(connection, names.take(others))
        for at, fits, is_loose in zip(others, more.fits, more.is_loose, strict=True):
            found.fits[at], found.is_loose[at] = fits, is_loose
        found.positions.extend(map(others.__getitem__, more.positions))
        found.chip_keys.extend(more.chip_keys)
    return found


def _by_the_rule(connection: sql.Connection, names: Names) -> Found:
    those = bulk.among(connection, decisions.c.id, _namesakes(connection, names))
    chip_keys, models, passed, files, *spelt = bulk.fetch(
        connection, sql.select(*decisions.c[_OF_CHIPS]).where(those)
    )
    chips = _identity(Names(*spelt)).with_fields(model=Coded.of(models))
    of_files = Coded.of(files).map(datalogs.of_ids(connection, files).get)
    failed = np.array(passed, np.float64) == 0
    found = match(chips.with_fields(datalog=of_files), failed, named := _identity(names))

    order = np.argsort(found.chips)
    starts, ends = (
        np.searchsorted(found.chips[order], found.rows, side) for side in ("left", "right")
    )
    positions = np.repeat(np.arange(len(starts)), ends - starts)
    theirs = order[np.arange(len(positions)) + (ends - np.cumsum(ends - starts))[positions]]
    is_loose = found.fits == 0
    for field in "lot", "wafer":
        lacks = np.append(chips.codes(field) == NONE, True)[found.examples]
        is_loose |= lacks & (named.codes(field) != NONE)
    fits = np.maximum(found.fits, 2 * found.ambiguous).tolist()
    return Found(
        fits, is_loose.tolist(), positions.tolist(), [chip_keys[n] for n in theirs.tolist()]
    )


def _identity(names: Names) -> Identity:
    placed = np.array(names.placed, np.bool_)
    fields: dict[str, list[Any]] = {"lot": names.lots, "wafer": names.wafers, "chip_id": names.ids}
    places = {"x": Coded.of(names.x).only(placed), "y": Coded.of(names.y).only(placed)}
    return Identity(len(placed), {name: Coded.of(own) for name, own in fields.items()} | places)


def _namesakes(connection: sql.Connection, names: Names) -> set[int]:
    """The standing decisions that have these ids or places.

    A name with a lot is sought in it and among the chips of none; any other, in every lot.
    """
    searches = defaultdict[tuple[str, bool, bool], list[int]](list)
    for at, (lot, wafer, chip_id, _, _, placed) in enumerate(zip(*names, strict=True)):
        if chip_id:
            length = "short id" if len(chip_id) <= keys.SHORT_ID else "long id"
            searches[length, bool(lot), bool(wafer)].append(at)
        if placed:
            searches["place", bool(lot), bool(wafer)].append(at)
    found, has_lotless = set[int](), bulk.execute(connection, _ANY_WITH_NO_LOT)
    for (key, has_lot, has_wafer), positions in searches.items():
        sent = dict(zip(decisions.c[NAMES], names.take(positions), strict=True))
        few = bulk.one_of(
            connection, _FEW_CHIPS.format(_condition(connection, key, has_lot, has_wafer))
        )
        joins = f"JOIN {decisions} AS found ON found.id {few}"
        for lots in ({}, {decisions.c.lot_key: ""}) if has_lot and has_lotless else ({},):
            cells = {decisions.c.wafer_key: sent[decisions.c.wafer_key]} | sent | lots
            found.update(*bulk.look_up(connection, cells, ["found.id"], joins))
    return found


def _condition(connection: sql.Connection, key: str, has_lot: bool, has_wafer: bool) -> str:
    """SQL that matches a name. It follows the index of ids, or that of places."""
    lots = "= sent.lot_key" if has_lot else bulk.one_of(connection, _EVERY_LOT)
    same = {
        "short id": [f"own.id_lot {lots}", "own.id_key = sent.id_key"],
        "long id": ["own.id_lot = ''", "own.id_key = sent.id_key"],
        "place": [f"own.lot_key {lots}", "own.placed", "own.x = sent.x", "own.y = sent.y"],
    }[key]
    same += ["own.lot_key = sent.lot_key"] if has_lot and key != "place" else []
    same += ["own.wafer_key IN (sent.wafer_key, '')"] if has_wafer else []
    return " AND ".join(same)
