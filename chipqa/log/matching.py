"""Which chips the outcomes are of, by the rule in `core.join`. All here holds the write lock.

An outcome is matched as it comes, and joins those chips' decisions by their keys. One that found
no chip, or only one that is named less fully, stays open, and is matched again with each chip or
outcome of its name. So it does not matter how they are split or ordered.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.identity import NONE, Coded, Identity
from chipqa.core.join import match
from chipqa.core.same_chip import MOST_TESTS_OF_A_CHIP
from chipqa.log import datalogs, keys
from chipqa.log.keys import NAMES, Names
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions, matches, outcomes, runs, states, units

_ROW = outcomes.c
# So many chips show that a name is no one chip's, and more would say no more.
_MOST_NAMESAKES = 2 * MOST_TESTS_OF_A_CHIP
_OF_CHIPS = "id", "chip_key", "model", "passed", "datalog", "lot", "wafer", "chip_id", *NAMES[3:]
_FEW_CHIPS = f"""
SELECT own.id FROM {decisions} AS own LEFT JOIN {states} AS state ON state.decision = own.id
WHERE {{}} AND own.why IS NULL AND state.superseded IS NULL
    AND (own.datalog IS NULL OR (SELECT state FROM {runs} WHERE id = own.run) = 0)
LIMIT {_MOST_NAMESAKES}
"""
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
    chip_keys: list[Sequence[str]]  # none unless it fits one chip, which may have several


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
    """For chips that have just been logged."""
    if ids := open_ones(connection, names):
        stored = Outcomes.of_ids(connection, ids)
        store(connection, stored, find_chips(connection, stored.names))


def store(connection: sql.Connection, stored: Outcomes, found: Found) -> None:
    """One that is not open keeps its chip, though its name has since been used again."""
    unlink(connection, compress(stored.ids, stored.is_open))
    link(connection, stored.ids, stored.verdicts, found)
    each = zip(stored.is_open, found.is_loose, found.fits, strict=True)
    is_open = [
        bool(was or is_loose) and fits <= MOST_TESTS_OF_A_CHIP for was, is_loose, fits in each
    ]
    bulk.update(connection, {_ROW.id: stored.ids, _ROW.fits: found.fits, _ROW.is_open: is_open})


def link(connection: sql.Connection, ids: list[int], verdicts: list[int], found: Found) -> None:
    each = zip(found.chip_keys, ids, verdicts, strict=True)
    links = [(key, outcome, verdict) for own, outcome, verdict in each for key in own]
    if links:
        columns = map(list, zip(*links, strict=True))
        bulk.insert(
            connection, dict(zip(matches.c, columns, strict=True)), "ON CONFLICT DO NOTHING"
        )


def unlink(connection: sql.Connection, ids: Iterable[int]) -> None:
    connection.execute(matches.delete().where(bulk.among(connection, matches.c.outcome, ids)))


def find_chips(connection: sql.Connection, names: Names) -> Found:
    _, chip_keys, models, passed, files, *spelt, x, y, placed = _namesakes(connection, names)
    chips = _identity(*spelt, x, y, placed).with_fields(model=Coded.of(models))
    of_files = Coded.of(files).map(datalogs.of_ids(connection, files).get)
    failed = np.array(passed, np.float64) == 0
    found = match(chips.with_fields(datalog=of_files), failed, named := _identity(*names))

    of_number = {NONE: list[str]()}
    for number, key in zip(found.chips.tolist(), chip_keys, strict=True):
        of_number.setdefault(number, []).append(key)
    is_loose = found.fits == 0
    for field in "lot", "wafer":
        lacks = np.append(chips.codes(field) == NONE, True)[found.examples]
        is_loose |= lacks & (named.codes(field) != NONE)
    fits = np.maximum(found.fits, 2 * found.ambiguous).tolist()
    return Found(fits, is_loose.tolist(), [of_number[number] for number in found.rows.tolist()])


def _identity(*columns: list[Any]) -> Identity:
    """From those of `Names`, in any spelling."""
    *cells, placed = columns
    lots, wafers, ids, x, y = map(Coded.of, cells)
    places = {"x": x.only(has_place := np.array(placed, np.bool_)), "y": y.only(has_place)}
    return Identity(len(placed), {"lot": lots, "wafer": wafers, "chip_id": ids} | places)


def _namesakes(connection: sql.Connection, names: Names) -> list[list[Any]]:
    """The columns `_OF_CHIPS` of the standing decisions that have these ids or places."""
    searches = defaultdict[tuple[str, ...], set[Any]](set)
    no_lot = [""] if bulk.execute(connection, _ANY_WITH_NO_LOT) else []
    for lot, wafer, chip_id, x, y, placed in zip(*names, strict=True):
        # A name with a lot is sought in it and among the chips of none; any other, in every lot.
        scope = ("lot",) * bool(lot) + ("wafer",) * bool(wafer)
        for own in (lot, *no_lot) if lot else ("",):
            if chip_id:
                length = "short id" if len(chip_id) <= keys.SHORT_ID else "long id"
                searches[length, *scope].add((own, wafer, chip_id, None, None))
            if placed:
                searches["place", *scope].add((own, wafer, None, x, y))
    found = dict[int, tuple[Any, ...]]()
    for (key, *scope_fields), wanted in searches.items():
        sent = dict(zip(decisions.c[NAMES], map(list, zip(*wanted, strict=True)), strict=False))
        few = bulk.one_of(connection, _FEW_CHIPS.format(_condition(connection, key, scope_fields)))
        joins = f"JOIN {decisions} AS found ON found.id {few}"
        rows = bulk.look_up(connection, sent, [f"found.{name}" for name in _OF_CHIPS], joins)
        found.update(zip(rows[0], zip(*rows, strict=True), strict=True))
    return list(map(list, zip(*found.values(), strict=True))) or [[] for _ in _OF_CHIPS]


def _condition(connection: sql.Connection, key: str, scope: Sequence[str]) -> str:
    """It follows the index of ids, or that of places."""
    lots = "= sent.lot_key" if "lot" in scope else bulk.one_of(connection, _EVERY_LOT)
    same = {
        "short id": [f"own.id_lot {lots}", "own.id_key = sent.id_key"],
        "long id": ["own.id_lot = ''", "own.id_key = sent.id_key"],
        "place": [f"own.lot_key {lots}", "own.placed", "own.x = sent.x", "own.y = sent.y"],
    }[key]
    same += ["own.lot_key = sent.lot_key"] if "lot" in scope and key != "place" else []
    same += ["own.wafer_key IN (sent.wafer_key, '')"] if "wafer" in scope else []
    return " AND ".join(same)
