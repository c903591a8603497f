"""What became of chips after their decision.

Every outcome is kept, and is matched again whenever a chip or an outcome of its name arrives. So
it does not matter how they are split or ordered.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError
from chipqa.core.identity import NO_COORDINATE, NONE, Coded, Identity
from chipqa.core.join import has_real_place, match
from chipqa.core.same_chip import MOST_TESTS_OF_A_CHIP
from chipqa.log import names
from chipqa.log.names import BY_ID, BY_PLACE, KEYS, SCOPE, Search
from chipqa.log.receipt import Examples, Receipt, Verdict
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import decisions, matches, outcomes

if TYPE_CHECKING:
    from chipqa.log.database import Database

NO_STAGE = "unstated"
_ROWS_AT_ONCE = 2_000  # in a transaction, so that decisions never wait long for the write lock
_ROW_BYTES = 300
_EXAMPLES = 3

_SPELT = "lot", "wafer", "chip_id"
_SAME = *KEYS, "placed", "stage", "verdict"  # in two copies of one outcome
_CHIPS = Search(
    decisions,
    ("id", "chip", "model", "passed", "datalog", "placed", *_SPELT, *KEYS),
    (),
    or_none=True,
    where="own.superseded IS NULL",
)
# A die's decisions at other steps, or by other models, share its outcomes, whatever their ids.
_DIES = _CHIPS._replace(keys=BY_PLACE, or_none=False, where=f"{_CHIPS.where} AND own.placed")
_OUTCOMES = Search(outcomes, ("id", "fits", "early", *_SAME), (), or_none=True)
# One that fits many chips already is not matched anew for every further one.
_OPEN_OUTCOMES = _OUTCOMES._replace(where=f"own.fits <= {MOST_TESTS_OF_A_CHIP}")


class NamelessError(InputError):
    def __init__(self, rows: Sequence[int]) -> None:
        super().__init__("name the chip: give chip_id, or x and y with a lot or a wafer")
        self.rows = rows


def as_rows(identity: Identity, good: Flags, *, returns: bool = False) -> Rows:
    """With `returns`, the bad ones came back, of all that were shipped."""
    rows = names.with_keys({name: identity[name].tolist() for name in (*_SPELT, *BY_PLACE)})
    in_scope = np.array(list(map(any, bulk.tuples(rows, SCOPE))), np.bool_)
    # In a request, a placeholder is told among all the outcomes that have named its place.
    is_real = has_real_place(identity) if "datalog" in identity else np.array(rows["placed"], bool)
    rows["placed"] = (in_scope & is_real).tolist()
    afresh = identity["datalog"].where(lambda datalog: datalog.has_own_numbers)
    if afresh.any():
        rows["id_key"] = Coded.of(rows["id_key"]).only(~afresh).tolist()
    if nameless := [
        at for at, has in enumerate(bulk.tuples(rows, ("id_key", "placed"))) if not any(has)
    ]:
        raise NamelessError(nameless)
    stages = identity["stage"].map(lambda stage: stage.strip().casefold())
    rows["stage"] = [stage or NO_STAGE for stage in stages.tolist()]
    bad = Verdict.returned if returns else Verdict.bad
    return rows | {"verdict": np.where(good, Verdict.good, bad).tolist()}


def add_outcomes(database: "Database", rows: Rows, *, correct: bool = False) -> Receipt:
    """Durable on return. With `correct`, a good one undoes its chip's bad ones of that stage."""
    rows, ids = rows | {"time": [time.time_ns()] * bulk.count_of(rows)}, list[int]()
    for start in range(0, bulk.count_of(rows), _ROWS_AT_ONCE):
        some = bulk.part_of(rows, slice(start, start + _ROWS_AT_ONCE))
        with database.writing(size=bulk.count_of(some) * _ROW_BYTES, after_others=bool(ids)) as log:
            ids += (added := add(log, some))
            if correct:
                _correct(log, added, keep=ids)
    with database.reading() as connection:
        return _receipt(connection, rows, ids)


def add(connection: sql.Connection, rows: Rows) -> list[int]:
    """Under the write lock. Returns each row's id, which is an earlier copy's if there is one."""
    chips, stored = _related(connection, _OUTCOMES, _named(connection, _OUTCOMES, rows), rows)
    ids = dict(zip(bulk.tuples(stored, _SAME), stored["id"], strict=True))
    first, is_new = bulk.next_id(connection, outcomes), []
    offset = first - len(ids)
    for outcome in bulk.tuples(rows, _SAME):
        is_new.append(outcome not in ids)
        ids.setdefault(outcome, offset + len(ids))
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
        scope = (lot, wafer) if lot and wafer else (lot or wafer,) if lot or wafer else ()
        fields = bool(lot), bool(wafer)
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
    count = bulk.count_of(stored)

    # A chip that was first tested after an outcome had found its own casts no doubt on that.
    is_open = [n <= 1 or early != 0 for n, early in zip(fits, rows["early"], strict=True)]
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
    bulk.update(connection, outcomes, {"id": stored["id"], "fits": fits[:count]})
    bulk.insert(connection, matches, bulk.from_tuples(matches.c.keys(), links))
    return fits[count:]


def _correct(connection: sql.Connection, added: Sequence[int], keep: Sequence[int]) -> None:
    """Deletes the bad outcomes of the same stage, and of the same chip or the very same name."""
    good, bad, mine, theirs = outcomes.alias(), outcomes.alias(), matches.alias(), matches.alias()
    is_new = bulk.among(connection.dialect, good.c.id, added) & (good.c.verdict == Verdict.good)
    of_chip = sql.select(bad.c.id).where(
        is_new,
        mine.c.outcome == good.c.id,
        mine.c.verdict == Verdict.good,
        theirs.c.chip == mine.c.chip,
        theirs.c.verdict > Verdict.good,
        bad.c.id == theirs.c.outcome,
        bad.c.stage == good.c.stage,
    )
    undone = set(bulk.fetch(connection, of_chip)["id"])
    goods = bulk.fetch(connection, sql.select(*good.c[*KEYS, "stage"]).where(is_new))
    namesakes = bulk.from_tuples(_OUTCOMES.columns, _named(connection, _OUTCOMES, goods))
    corrected = set(bulk.tuples(goods, goods))
    for outcome, verdict, *name in bulk.tuples(namesakes, ("id", "verdict", *goods)):
        if verdict > Verdict.good and tuple(name) in corrected:
            undone.add(outcome)
    delete(connection, undone.difference(keep))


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


def _receipt(connection: sql.Connection, rows: Rows, ids: Sequence[int]) -> Receipt:
    """From what is stored, as a later row may have made an earlier one ambiguous."""
    own, others = matches.alias(), matches.alias()
    of_outcome = sql.select(sql.func.max(own.c.verdict)).where(own.c.outcome == outcomes.c.id)
    of_chip = of_outcome.with_only_columns(sql.func.max(others.c.verdict))
    select = sql.select(
        outcomes.c.id,
        outcomes.c.fits,
        of_outcome.scalar_subquery().label("own"),
        of_chip.where(others.c.chip == own.c.chip).scalar_subquery().label("chip"),
    )
    found = bulk.fetch(connection, select.where(bulk.among(connection.dialect, outcomes.c.id, ids)))
    states = {outcome: state for outcome, *state in bulk.tuples(found, found)}
    unmatched, ambiguous, conflicting = [], [], 0
    for at, outcome in enumerate(ids):
        fits, verdict, of_its_chip = states.get(outcome, (0, 0, 0))
        if not fits:
            unmatched.append(at)
        elif fits > 1 or not verdict:
            ambiguous.append(at)
        elif verdict == Verdict.good < of_its_chip:
            conflicting += 1

    def examples(positions: Sequence[int]) -> list[str]:
        return [names.describe(rows, at) for at in positions[:_EXAMPLES]]

    return Receipt(
        recorded=len(ids) - len(ambiguous),
        matched=len(ids) - len(ambiguous) - len(unmatched),
        unmatched=len(unmatched),
        ambiguous=len(ambiguous),
        conflicting=conflicting,
        examples=Examples(unmatched=examples(unmatched), ambiguous=examples(ambiguous)),
    )


def by_stage(connection: sql.Connection, chips: Iterable[int]) -> dict[int, dict[str, bool]]:
    """Whether each of these chips that has outcomes was good at each stage."""
    select = sql.select(matches.c.chip, outcomes.c.stage, matches.c.verdict).where(
        bulk.among(connection.dialect, matches.c.chip, chips),
        matches.c.verdict > Verdict.none,
        outcomes.c.id == matches.c.outcome,
    )
    rows, stages = bulk.fetch(connection, select), defaultdict[int, dict[str, bool]](dict)
    for chip, stage, verdict in sorted(bulk.tuples(rows, rows)):  # the worst comes last
        stages[chip][stage] = verdict == Verdict.good
    return dict(stages)
