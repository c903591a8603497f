"""What became of chips after their decision: recording it, and reading it back."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags
from chipqa.core.identity import Coded, Identity, describe
from chipqa.core.join import has_real_place
from chipqa.log import matching
from chipqa.log.errors import NamelessError
from chipqa.log.keys import NAMES, Names, joined, taken
from chipqa.log.matching import Outcomes
from chipqa.log.results import Examples, Receipt, Verdict
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import matches, outcomes

if TYPE_CHECKING:
    from chipqa.log.database import Database

NO_STAGE = "unstated"

_ROW = outcomes.c
_ROWS_AT_ONCE = 5_000  # in a transaction, so that decisions never wait long for the write lock
_ROW_BYTES = 300
_EXAMPLES = 3
_SPELT = "lot", "wafer", "chip_id"
_SAME_CONTENT = f"JOIN {outcomes} AS found ON found.content = sent.content"


class Sent(NamedTuple):
    """Outcomes to record, with a value for each in every list."""

    spelt: Sequence[list[Any]]  # the lots, the wafers and the ids
    names: Names
    stages: list[str]
    verdicts: list[int]

    @classmethod
    def of(cls, identity: Identity, good: Flags, *, returns: bool = False) -> Self:
        """These chips' outcomes. With `returns`, the bad ones came back, of all shipped."""
        sent = cls.named(identity, good, returns=returns)
        has_name = enumerate(zip(sent.names.ids, sent.names.placed, strict=True))
        if nameless := [at for at, (chip_id, placed) in has_name if not (chip_id or placed)]:
            raise NamelessError(nameless)
        return sent

    @classmethod
    def named(cls, identity: Identity, good: Flags, *, returns: bool = False) -> Self:
        """Does as `of`, but those that name no chip are not refused."""
        columns = {name: identity[name].tolist() for name in (*_SPELT, "x", "y")}
        names = Names.of(columns, len(identity))
        # In a request, a placeholder is told among all the outcomes that have named its place.
        is_real = has_real_place(identity).tolist() if "datalog" in identity else names.placed
        scopes = zip(is_real, names.lots, names.wafers, strict=True)
        names = names._replace(placed=[own and bool(lot or wafer) for own, lot, wafer in scopes])
        if (afresh := identity["datalog"].where(lambda datalog: datalog.has_own_numbers)).any():
            names = names._replace(ids=Coded.of(names.ids).only(~afresh).tolist())
        stages = identity["stage"].map(lambda stage: stage.strip().casefold()).tolist()
        verdicts = np.where(good, Verdict.good, Verdict.returned if returns else Verdict.bad)
        spelt = [columns[name] for name in _SPELT]
        return cls(spelt, names, [stage or NO_STAGE for stage in stages], verdicts.tolist())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        spelt, names = joined(own.spelt for own in parts), joined(own.names for own in parts)
        return cls(spelt, Names(*names), *joined((own.stages, own.verdicts) for own in parts))

    def take(self, positions: Sequence[int]) -> Self:
        others = taken([self.stages, self.verdicts], positions)
        return type(self)(taken(self.spelt, positions), self.names.take(positions), *others)

    def contents(self, verdict: Verdict | None = None) -> list[str]:
        """All that each one says, or would say with another verdict."""
        lots, wafers, ids, *places = self.names
        at = (f"{x},{y}" if placed else "" for x, y, placed in zip(*places, strict=True))
        verdicts = [int(verdict)] * len(lots) if verdict else self.verdicts
        rows = zip(lots, wafers, ids, at, verdicts, self.stages, strict=True)
        return [
            f"{lot}\t{w}\t{i or ''}\t{place}\t{v}{stage}" for lot, w, i, place, v, stage in rows
        ]

    def describe(self, at: int) -> str:
        columns = zip((*_SPELT, "x", "y"), (*self.spelt, self.names.x, self.names.y), strict=True)
        return describe({name: own[at] for name, own in columns})


def add(database: "Database", sent: Sent, *, correct: bool = False) -> Receipt:
    """Durable on return. With `correct`, a good one undoes its chip's bad ones of that stage."""
    now, ids, count = time.time_ns(), list[int](), len(sent.stages)
    for start in range(0, count, _ROWS_AT_ONCE):
        some = sent.take(range(start, min(start + _ROWS_AT_ONCE, count)))
        with database.writing(len(some.stages) * _ROW_BYTES, after_others=bool(ids)) as connection:
            ids += (added := record(connection, some, [now] * len(some.stages)))
            if correct:
                _correct(connection, some, added, keep=ids, now=now)
    with database.reading() as connection:
        return _receipt(connection, sent, ids)


def record(connection: sql.Connection, sent: Sent, times: list[int]) -> list[int]:
    """Stores outcomes, under the write lock. Returns their ids; a repeat has the first's."""
    contents = sent.contents()
    ids = _ids_of(connection, contents)
    again = {*ids.values(), *matching.open_ones(connection, sent.names)}
    positions = {content: at for at, content in enumerate(contents) if content not in ids}
    new = sent if len(positions) == len(contents) else sent.take(list(positions.values()))
    stored = Outcomes.of_ids(connection, again)

    # Together, as outcomes from two wafers cannot both be of one chip.
    both = Names(*joined([stored.names, new.names]))
    found, count = matching.find_chips(connection, both), len(stored.ids)
    matching.restate(connection, stored, found)
    arrivals = [times[at] for at in positions.values()]
    added = insert(
        connection, new, [*positions], arrivals, found.fits[count:], found.is_loose[count:]
    )
    matching.link(connection, stored.ids + added, stored.verdicts + new.verdicts, found)
    ids.update(zip(positions, added, strict=True))
    return list(map(ids.__getitem__, contents))


def insert(
    connection: sql.Connection,
    new: Sent,
    contents: list[str],
    times: list[int],
    fits: list[int],
    is_open: list[bool],
) -> list[int]:
    ids = list(range(first := bulk.next_id(connection, outcomes), first + len(contents)))
    cells: dict[Any, Any] = {_ROW.id: ids, _ROW.time: times, _ROW.content: contents}
    cells |= {_ROW.stage: new.stages, _ROW.verdict: new.verdicts}
    cells |= {_ROW.fits: fits, _ROW.is_open: is_open}
    cells |= dict(zip(_ROW[_SPELT], new.spelt, strict=True))
    bulk.insert(connection, cells | dict(zip(_ROW[NAMES], new.names, strict=True)))
    return ids


def _ids_of(connection: sql.Connection, contents: list[str]) -> dict[str, int]:
    joins = f"{_SAME_CONTENT} AND found.corrected IS NULL"
    found = bulk.look_up(connection, {_ROW.content: contents}, ["found.content", "found.id"], joins)
    return dict(zip(*found, strict=True))


def _correct(
    connection: sql.Connection, sent: Sent, ids: list[int], keep: Sequence[int], now: int
) -> None:
    """Ends the bad outcomes of the same stage, and of the same chip or the very same name."""
    is_good, undone = [verdict == Verdict.good for verdict in sent.verdicts], set[int]()
    for stage in set(sent.stages):
        good = compress(
            ids, (own and at == stage for own, at in zip(is_good, sent.stages, strict=True))
        )
        chip_keys = _linked(connection, "chip_key", "outcome", good)
        theirs = bulk.among(
            connection, _ROW.id, _linked(connection, "outcome", "chip_key", chip_keys)
        )
        is_bad = _ROW.verdict > Verdict.good, _ROW.stage == stage
        undone.update(*bulk.fetch(connection, sql.select(_ROW.id).where(theirs, *is_bad)))
    for verdict in Verdict.returned, Verdict.bad:
        undone.update(_ids_of(connection, list(compress(sent.contents(verdict), is_good))).values())
    matching.unlink(connection, ended := list(undone.difference(keep)))
    bulk.update(
        connection, {_ROW.id: ended, _ROW.corrected: now, _ROW.is_open: False, _ROW.fits: 0}
    )


def _linked(connection: sql.Connection, wanted: str, by: str, values: Iterable[Any]) -> list[Any]:
    select = sql.select(matches.c[wanted]).where(bulk.among(connection, matches.c[by], values))
    return bulk.fetch(connection, select)[0]


def _receipt(connection: sql.Connection, sent: Sent, ids: Sequence[int]) -> Receipt:
    """The receipt, from what is stored, as a later row may have made an earlier one ambiguous."""
    # As a join, PostgreSQL would start from all the bad outcomes that there are.
    own, others = matches.alias(), matches.alias()
    of_key = sql.select(sql.func.max(others.c.verdict)).where(others.c.chip_key == own.c.chip_key)
    worst = sql.select(sql.func.max(of_key.scalar_subquery())).where(own.c.outcome == _ROW.id)
    is_contradicted = (_ROW.verdict == Verdict.good) & (worst.scalar_subquery() > Verdict.good)
    is_odd = bulk.among(connection, _ROW.id, ids) & ((_ROW.fits != 1) | is_contradicted)
    odd = dict(
        zip(*bulk.fetch(connection, sql.select(_ROW.id, _ROW.fits).where(is_odd)), strict=True)
    )
    fits = [(at, odd[outcome]) for at, outcome in enumerate(ids) if outcome in odd]
    unmatched, ambiguous = [at for at, n in fits if n == 0], [at for at, n in fits if n > 1]
    return Receipt(
        recorded=len(ids) - len(ambiguous),
        matched=len(ids) - len(ambiguous) - len(unmatched),
        unmatched=len(unmatched),
        ambiguous=len(ambiguous),
        conflicting=len(fits) - len(unmatched) - len(ambiguous),
        examples=Examples(
            unmatched=list(map(sent.describe, unmatched[:_EXAMPLES])),
            ambiguous=list(map(sent.describe, ambiguous[:_EXAMPLES])),
        ),
    )


def by_stage(connection: sql.Connection, chip_keys: Iterable[str]) -> dict[str, dict[str, bool]]:
    """Whether each of these chips that has outcomes was good at each stage."""
    select = sql.select(matches.c.chip_key, _ROW.stage, matches.c.verdict).where(
        bulk.among(connection, matches.c.chip_key, chip_keys), _ROW.id == matches.c.outcome
    )
    stages = defaultdict[str, dict[str, bool]](dict)
    for chip, stage, verdict in sorted(zip(*bulk.fetch(connection, select), strict=True)):
        stages[chip][stage] = verdict == Verdict.good  # the worst comes last
    return stages


def has_any(connection: sql.Connection) -> bool:
    return bulk.next_id(connection, outcomes) > 1
