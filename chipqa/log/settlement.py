"""Which of a unit's decisions stand, by the rule in `core.runs`, from all its runs.

It is worked out without the write lock, and written if nothing that it rests on has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags, Indices
from chipqa.core.identity import Identity
from chipqa.core.runs import Standing, standing
from chipqa.log import keys, requests, same_key, units
from chipqa.log.decisions import next_id, time_before
from chipqa.log.logged import Logged
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import IS_IN_FORCE, RunState, decisions, runs, states
from chipqa.log.units import Totals, Unit
from chipqa.model.decision import ACCEPTS

_ROW = decisions.c


class _States(NamedTuple):
    """The decisions' states, as in their table, with 0 for none."""

    superseded: Indices
    first_accepted: Flags
    overruled: Indices


@dataclass(frozen=True, eq=False)
class Settlement:
    """Which of a unit's decisions stand. Each array has a place for each decision."""

    unit: Unit
    since: int  # the id of the first decision that it has not seen
    last_arrival: int
    ids: Indices
    accepted: Flags
    is_own: Flags  # with no lot, a serial number's other decisions are of other units
    may_change: Flags  # the others are there only to tell which datalogs are retests
    stored: _States
    stands: Standing

    @classmethod
    def of(
        cls,
        connection: sql.Connection,
        unit: Unit,
        adding: Sequence[int] = (),
        dropping: Any = sql.false(),  # noqa: B008
        *,
        alone: bool = False,
    ) -> tuple[Self, Logged, Identity]:
        """Settles a unit, with the pending runs `adding`, and without the decisions `dropping`.

        If those runs are taken `alone`, their chips are all new ones.
        """
        is_counted = bulk.among(connection, runs.c.id, adding)
        if alone:
            unit = unit.with_totals(Totals())
        else:
            is_counted |= runs.c.state == RunState.logged
        select = sql.select(runs.c.id).where(runs.c.unit == unit.id, is_counted)
        own_runs = connection.scalars(select).all()
        wanted, changed = bulk.among(connection, _ROW.run, own_runs), None
        if not unit.lot_key:
            changed, needed = _reach(connection, set(own_runs), adding)
            wanted = bulk.among(connection, _ROW.id, needed)
        logged = Logged.where(connection, wanted, _ROW.why.is_(None), ~dropping)
        ids, accepted = np.array(logged.id, np.intp), ACCEPTS[np.array(logged.reason, np.intp)]
        identity = logged.identity(connection)
        stands = standing(identity, logged.tester.bad, lambda: ~accepted)
        since = next_id(connection)
        settlement = cls(
            unit,
            since=since,
            last_arrival=time_before(connection, since),
            ids=ids,
            accepted=accepted,
            is_own=np.isin(logged.run, own_runs),
            may_change=np.isin(ids, ids if changed is None else list(changed)),
            stored=_stored(connection, wanted, ids, accepted),
            stands=stands,
        )
        return settlement, logged, identity

    @property
    def overruled(self) -> Indices:
        """For each chip, the wafer step's reject, which no retest undoes; or 0."""
        found = np.zeros(len(self.stands.records), np.intp)
        np.maximum.at(found, self.stands.chips, self.stored.overruled)
        return found

    def is_current(self, connection: sql.Connection, *, for_every_chip: bool) -> bool:
        """Whether it can still be written: the unit was not settled since, and no later request
        is of its chips. Unless `for_every_chip`, only the chips that datalogs have count, as
        requests keep the others up to date themselves.
        """
        now = units.get(connection, self.unit.id)
        last_arrival = time_before(connection, self.since)
        if now.settled != self.unit.settled or last_arrival != self.last_arrival:
            return False
        is_new = _ROW.id >= self.since, bulk.hidden(_ROW.model) == now.model, _ROW.datalog.is_(None)
        new = same_key.of_decisions(connection, *is_new)
        ids, files = same_key.every(connection, *new, "id", "datalog")
        return not np.isin(ids if for_every_chip else list(compress(ids, files)), self.ids).any()

    def write(
        self, connection: sql.Connection, time: int, overruled: Indices | None = None
    ) -> Unit:
        """Stores the states, under the write lock. The caller saves the unit that it returns."""
        chips, records, first = self.stands
        stands = records[chips] == np.arange(len(chips))
        new = _States(
            np.where(stands, 0, np.where(self.stored.superseded, self.stored.superseded, time)),
            self.accepted[first[chips]],
            np.where(stands, (self.overruled if overruled is None else overruled)[chips], 0),
        )
        differs = np.not_equal(new, self.stored).any(axis=0) & self.may_change
        superseded, first_accepted, rejects = (column[differs].tolist() for column in new)
        superseded, rejects = ([cell or None for cell in own] for own in (superseded, rejects))
        requests.store(connection, self.ids[differs].tolist(), superseded, first_accepted, rejects)

        counted, screened = stands & self.is_own, self.accepted & (new.overruled > 0)
        flags = counted, self.accepted & ~screened, new.first_accepted & ~screened, screened
        totals = Totals(*(int((own & counted).sum()) for own in flags))
        now = units.get(connection, self.unit.id)
        newest = int(self.ids[self.is_own].max(initial=0))
        if now.newest >= self.since or not self.unit.chips:  # those it has not seen may be newer
            newest = max(newest, now.newest)
        now = now._replace(settled=now.settled + 1, newest=newest)
        return now.with_totals(now.totals.plus(totals).plus(self.unit.totals, times=-1))


class _Linked(NamedTuple):
    """What serial numbers link to some runs that name no lot."""

    ids: set[int]  # of the decisions on those runs' chips
    runs: set[int]  # those, and the runs of all datalogs that have any of the chips

    @classmethod
    def to(cls, connection: sql.Connection, own: set[int], adding: Sequence[int]) -> Self:
        is_own = bulk.among(connection, _ROW.run, own)
        names, chip_keys = same_key.of_decisions(connection, is_own)
        serials = [n for n, key in enumerate(chip_keys) if not keys.holds_only_in_its_datalog(key)]
        wanted = names.take(serials), [chip_keys[n] for n in serials]
        those = bulk.among(connection, _ROW.id, *same_key.every(connection, *wanted, "id"))
        is_counted = sql.or_(IS_IN_FORCE, bulk.among(connection, bulk.hidden(_ROW.run), adding))
        select = sql.select(*_ROW["id", "run", "datalog"]).where(those, is_counted)
        ids, in_runs, files = bulk.fetch(connection, select)
        return cls({*ids, *_ids_in(connection, own)}, own.union(compress(in_runs, files)))


def _reach(
    connection: sql.Connection, own: set[int], adding: Sequence[int]
) -> tuple[set[int], set[int]]:
    """The ids of the decisions that runs with no lot can change, and of all that the rule needs.

    A datalog can make a retest of one that it shares parts with. That changes all of that one's
    chips, whose other datalogs are retests or not by their own neighbours. So three links do.
    """
    near = _Linked.to(connection, own, adding)
    changed = near if near.runs == own else _Linked.to(connection, near.runs, adding)
    if changed.runs == near.runs:
        return changed.ids, changed.ids
    far = _Linked.to(connection, changed.runs, adding)
    return changed.ids, far.ids.union(_ids_in(connection, far.runs))


def _ids_in(connection: sql.Connection, in_runs: set[int]) -> list[int]:
    select = sql.select(_ROW.id).where(bulk.among(connection, _ROW.run, in_runs))
    return bulk.fetch(connection, select)[0]


def _stored(connection: sql.Connection, wanted: Any, ids: Indices, accepted: Flags) -> _States:
    select = sql.select(states).join(decisions, _ROW.id == states.c.decision).where(wanted)
    theirs, *columns = bulk.fetch(connection, select)
    stored = _States(np.zeros_like(ids), accepted.copy(), np.zeros_like(ids))
    is_kept = np.isin(theirs, ids)
    at = np.searchsorted(ids, np.array(theirs, np.intp)[is_kept])
    for own, cells in zip(stored, columns, strict=True):
        own[at] = np.array([cell or 0 for cell in cells], np.intp)[is_kept]
    return stored
