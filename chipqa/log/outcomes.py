"""What became of chips after their decision: recording it, and reading it back."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, Identity
from chipqa.core.join import has_real_place
from chipqa.log import matching, names
from chipqa.log.names import BY_PLACE, KEYS, SCOPE
from chipqa.log.receipt import Examples, Receipt, Verdict
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import matches, outcomes

if TYPE_CHECKING:
    from chipqa.log.database import Database

NO_STAGE = "unstated"
_ROWS_AT_ONCE = 2_000  # in a transaction, so that decisions never wait long for the write lock
_ROW_BYTES = 300
_EXAMPLES = 3


class NamelessError(InputError):
    def __init__(self, rows: Sequence[int]) -> None:
        super().__init__("name the chip: give chip_id, or x and y with a lot or a wafer")
        self.rows = rows


def as_rows(identity: Identity, good: Flags, *, returns: bool = False) -> Rows:
    """With `returns`, the bad ones came back, of all that were shipped."""
    rows = names.with_keys({name: identity[name].tolist() for name in (*matching.SPELT, *BY_PLACE)})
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
            ids += (added := matching.add(log, some))
            if correct:
                _correct(log, added, keep=ids)
    with database.reading() as connection:
        return _receipt(connection, rows, ids)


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
    namesakes = matching.namesakes(connection, goods)
    corrected = set(bulk.tuples(goods, goods))
    for outcome, verdict, *name in bulk.tuples(namesakes, ("id", "verdict", *goods)):
        if verdict > Verdict.good and tuple(name) in corrected:
            undone.add(outcome)
    matching.delete(connection, undone.difference(keep))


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
