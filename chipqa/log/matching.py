"""Which chips the outcomes are of. All that writes here holds the write lock.

Every outcome is kept, and is matched again whenever a chip or an outcome of its name arrives. So
it does not matter how they are split or ordered.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress, count
from typing import Any

import sqlalchemy as sql

from chipqa.core.identity import NO_COORDINATE, NONE
from chipqa.core.join import match
from chipqa.core.same_chip import MOST_TESTS_OF_A_CHIP
from chipqa.log import names
from chipqa.log.names import BY_ID, BY_PLACE, KEYS, SCOPE, Search
from chipqa.log.receipt import Verdict
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import decisions, matches, outcomes

SPELT = "lot", "wafer", "chip_id"
_SAME = *KEYS, "placed", "stage", "verdict"  # in two copies of one outcome
_CHIPS = Search(
    decisions,
    ("id", "chip", "model", "passed", "datalog", "placed", *SPELT, *KEYS),
    (),
    or_none=True,
    where="own.superseded IS NULL",
)
# A die's decisions at other steps, or by other models, share its outcomes, whatever their ids.
_DIES = _CHIPS._replace(keys=BY_PLACE, or_none=False, where=f"{_CHIPS.where} AND own.placed")
_OUTCOMES = Search(outcomes, ("id", "fits", "early", *_SAME), (), or_none=True)
# One that fits many chips already is not matched anew for every further one.
_OPEN_OUTCOMES = _OUTCOMES._replace(where=f"own.fits <= {MOST_TESTS_OF_A_CHIP}")


def add(connection: sql.Connection, rows: Rows) -> list[int]:
    """Returns each row's id, which is an earlier copy's if there is one."""
    chips, stored = _related(connection, _OUTCOMES, _named(connection, _OUTCOMES, rows), rows)
    ids = dict(zip(bulk.tuples(stored, _SAME), stored["id"], strict=True))
    first, is_new = bulk.next_id(connection, outcomes), []
    unused = count(first)
    for outcome in bulk.tuples(rows, _SAME):
        is_new.append(outcome not in ids)
        ids[outcome] = ids.get(outcome) or next(unused)
    new = bulk.only(rows, is_new)
    new["id"] = list(range(first, first + bulk.count_of(new)))
    fits = _match(connection, chips, stored, new)
    bulk.insert(connection, outcomes, new | {"fits": fits, "early": [not n for n in fits]})
    return [ids[outcome] for outcome in bulk.tuples(rows, _SAME)]


def find_chips(connection: sql.Connection, *changed: Rows) -> None:
    """Match again the outcomes that may be of these decisions."""
    lots = {lot for rows in changed for lot in rows["lot_key"]}
    if not _any_in(connection, lots):
        return
    rows = bulk.joined([{key: rows[key] for key in KEYS} for rows in changed])
    others = bulk.from_tuples(_CHIPS.columns, _DIES.run(connection, _places(rows)))
    found = _named(connection, _OPEN_OUTCOMES, bulk.joined([rows, {k: others[k] for k in KEYS}]))
    if found:
        _match(connection, *_related(connection, _OPEN_OUTCOMES, found))


def has_any(connection: sql.Connection) -> bool:
    return bulk.next_id(connection, outcomes) > 1


def _any_in(connection: sql.Connection, lots: set[str]) -> bool:
    """A lot that is being decided seldom has outcomes yet, and then no chip need be looked up."""
    if "" in lots:
        return has_any(connection)
    search = Search(outcomes, ("id",), ("lot_key",), ())
    return bool(search.run(connection, [(lot,) for lot in ("", *lots)]))


def _named(connection: sql.Connection, search: Search, rows: Rows) -> set[Any]:
    """The rows with one of these ids or places, and the same lot and wafer where both have one."""
    wanted: dict[Any, set[Any]] = defaultdict(set)
    for lot, wafer, chip_id, x, y in bulk.tuples(rows, KEYS):
        fields = bool(lot), bool(wafer)
        scope = tuple(compress((lot, wafer), fields))
        if chip_id:
            wanted[BY_ID, fields].add((chip_id, *scope))
        if x is not None and y is not None and x != NO_COORDINATE:
            wanted[BY_PLACE, fields].add((x, y, *scope))
            if chip_id and len(scope) < 2:  # many may have either, and few have both
                wanted[BY_ID + BY_PLACE, fields].add((chip_id, x, y, *scope))
    found: set[Any] = set()
    for (keys, fields), listed in wanted.items():
        where = search.where + " AND own.placed" * (keys != BY_ID)
        each = search._replace(keys=keys, scope=tuple(compress(SCOPE, fields)), where=where)
        found |= each.run(connection, listed)
    return found


def _places(rows: Rows) -> set[Any]:
    return set(compress(bulk.tuples(rows, BY_PLACE + SCOPE), rows["wafer_key"]))


def _related(
    connection: sql.Connection, search: Search, found: set[Any], new: Rows | None = None
) -> tuple[Rows, Rows]:
    """All the chips that these outcomes may be of, and all the outcomes that may be of those."""
    chips: set[Any] = set()
    rows = bulk.from_tuples(search.columns, found)
    rows = bulk.joined([rows, new]) if new else rows
    while more_chips := _named(connection, _CHIPS, rows) - chips:
        places = _places(bulk.from_tuples(_CHIPS.columns, more_chips)) - _places(rows)
        more_chips |= _DIES.run(connection, places)
        chips |= more_chips
        more = _named(connection, search, bulk.from_tuples(_CHIPS.columns, more_chips)) - found
        found, rows = found | more, bulk.from_tuples(search.columns, more)
    return (
        bulk.from_tuples(_CHIPS.columns, sorted(chips)),
        bulk.from_tuples(search.columns, sorted(found)),
    )


def _match(
    connection: sql.Connection, chips: Rows, stored: Rows, new: Rows | None = None
) -> list[int]:
    """Stores which chips the outcomes are of. Returns how many each of the new ones fits."""
    rows = bulk.joined([stored, new]) if new else stored
    logged = names.without_placeholders(names.identity_of(connection, chips), chips)
    named = names.without_placeholders(names.identity_of(connection, rows, by_keys=True), rows)
    found = match(logged, names.failed_by_tester(chips), named)
    fits: list[int] = found.fits.tolist()
    old = bulk.count_of(stored)

    # A chip that was first tested after an outcome had found its own casts no doubt on that.
    is_open = [n <= 1 or early for n, early in zip(fits, stored["early"], strict=False)]
    is_open += [True] * (len(fits) - old)
    of_number = defaultdict(list)
    for number, chip in zip(found.chips.tolist(), chips["chip"], strict=True):
        of_number[number].append(chip)
    links = []
    each = zip(
        rows["id"], rows["verdict"], found.rows.tolist(), found.examples.tolist(), strict=True
    )
    for outcome, verdict, number, example in compress(each, is_open):
        if number != NONE:
            links += [(chip, outcome, verdict) for chip in of_number[number]]
        elif example != NONE:
            links.append((chips["chip"][example], outcome, Verdict.none.value))

    if again := list(compress(stored["id"], is_open)):
        those = bulk.among(connection.dialect, matches.c.outcome, again)
        connection.execute(matches.delete().where(those))
    bulk.update(connection, outcomes, {"id": stored["id"], "fits": fits[:old]})
    bulk.insert(connection, matches, bulk.from_tuples(matches.c.keys(), links))
    return fits[old:]


def detach(connection: sql.Connection, chips: Iterable[int]) -> list[int]:
    """Take their outcomes from chips that are gone. Returns those that are now no chip's."""
    theirs = bulk.among(connection.dialect, matches.c.chip, chips)
    ids = set(bulk.fetch(connection, sql.select(matches.c.outcome).where(theirs))["outcome"])
    connection.execute(matches.delete().where(theirs))
    left = sql.select(matches.c.outcome).where(
        bulk.among(connection.dialect, matches.c.outcome, ids)
    )
    return list(ids.difference(bulk.fetch(connection, left)["outcome"]))


def await_chips(connection: sql.Connection, ids: list[int]) -> None:
    """As if these outcomes had come before any chip."""
    bulk.update(
        connection, outcomes, {"id": ids, "fits": [0] * len(ids), "early": [True] * len(ids)}
    )


def delete(connection: sql.Connection, ids: Iterable[int]) -> None:
    ids, dialect = list(ids), connection.dialect
    connection.execute(matches.delete().where(bulk.among(dialect, matches.c.outcome, ids)))
    connection.execute(outcomes.delete().where(bulk.among(dialect, outcomes.c.id, ids)))


def namesakes(connection: sql.Connection, rows: Rows) -> Rows:
    """The outcomes that may be of the same chips as these."""
    return bulk.from_tuples(_OUTCOMES.columns, _named(connection, _OUTCOMES, rows))
