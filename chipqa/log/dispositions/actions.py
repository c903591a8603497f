"""Hold, scrap, ink, withdraw and undo. Each is on record and in force together, or not at all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from operator import index
from typing import NamedTuple, get_args

import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed, printable
from chipqa.log import units
from chipqa.log.database import Database
from chipqa.log.dispositions import records, releases, withdrawal
from chipqa.log.dispositions.records import Record, Said
from chipqa.log.dispositions.targets import Named, Target, target_of
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of
from chipqa.log.results import Action, Disposed
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import IS_IN_FORCE, decisions, runs
from chipqa.log.units import Scope
from chipqa.log.wafers import handouts, holds, recalls
from chipqa.log.wafers.screening import Inking, NotScreened, inks_on, screen_units
from chipqa.store.products import LiveModels


class Disposer(NamedTuple):
    """Carries out what one person has decided."""

    database: Database
    live: LiveModels
    said: Said

    def dispose(
        self,
        action: Action,
        model: str | None,
        named: Named,
        dies: Sequence[Sequence[int]],
        number: int | None,
    ) -> Disposed:
        if action not in get_args(Action):
            raise InputError(
                f"the action must be one of {listed(get_args(Action))}, not {action!r}"
            )
        # Or a scrap that was meant for some dies would take their wafer.
        if len(dies) and action != "ink":
            raise InputError(f"{action} takes no {parameter('dies')}")
        if number is not None and action != "undo":
            raise InputError(f"{action} takes no {parameter('id')}")
        match action:
            case "hold":
                return self._hold(model, named)
            case "scrap":
                return self._scrap(model, named)
            case "ink":
                return self._ink(model, named, _places(dies))
            case "withdraw":
                return self._withdraw(named)
            case "undo":
                return self._undo(number, named)

    def _hold(self, model: str | None, named: Named) -> Disposed:
        def add(connection: sql.Connection) -> Record:
            target = target_of(connection, self.live, model, named)
            record = self._record("hold", f"Held {target}.", target)
            number = self._add_hold(connection, target, "held")
            holds.announce(connection, [number])
            return record._replace(holds=[number])

        return self._at_once(add)

    def _scrap(self, model: str | None, named: Named) -> Disposed:
        def add(connection: sql.Connection) -> Record:
            target = target_of(connection, self.live, model, named)
            scraps = records.Scraps(connection, [target.extent.lot_key])
            earlier = scraps.on(target.extent, target.file, target.models)
            # A wafer's own scrap may follow its lot's, and then outlasts the undoing of that.
            if earlier and earlier.record.scopes == [target.extent]:
                raise NotReadyError(f"{target} is scrapped already, by disposition {earlier.id}")
            record = self._record("scrap", f"Scrapped {target}.", target)
            # A station ships what `/screen` gives no hold for.
            return record._replace(holds=[self._add_hold(connection, target, "scrapped")])

        return self._at_once(add)

    def _add_hold(self, connection: sql.Connection, target: Target, done: str) -> int:
        clause = self.said.clause(done)
        return holds.add_manual(
            connection, target.units[0], target.extent, target.models, clause, target.file
        )

    def _ink(self, model: str | None, named: Named, dies: Sequence[tuple[int, int]]) -> Disposed:
        if not dies:
            raise InputError(f"ink needs {parameter('dies')}")
        if named.wafer is None and named.file is None:
            raise InputError(f"name the {parameter('wafer')} whose dies are inked")
        with self.database.reading() as connection:
            target = target_of(connection, self.live, model, named)
            _check_dies(connection, target, dies)
        places = listed((f"({x}, {y})" for x, y in dies), 8)
        message = f"Inked {counted(len(dies), 'die')} of {target}: {places}."
        return self._with_ink(self._record("ink", message, target)._replace(dies=dies))

    def _withdraw(self, named: Named) -> Disposed:
        if named.file is None:
            raise InputError(f"withdraw needs {parameter('file')}")
        with self.database.reading() as connection:
            record = withdrawal.planned(connection, named, self.said)
        return self._with_runs(withdrawn=record, record=record)

    def _undo(self, number: int | None, named: Named) -> Disposed:
        if number is None:
            raise InputError(f"undo needs {parameter('id')}")
        if named.file is not None:
            raise InputError(f"undo takes no {parameter('file')}")
        with self.database.reading() as connection:
            stored = records.is_an_id(number) and records.of_ids(connection, [number]).get(number)
        if not stored:
            raise NotLoggedError(f"there is no disposition {number}; a lot's history lists them")
        earlier = stored.record
        if stored.undone:
            raise NotReadyError(f"disposition {number} is undone already, by {stored.undone}")
        if earlier.action == "undo":
            raise InputError(f"disposition {number} is itself an undo; decide anew instead")
        lot, wafer = (name and key_of(name) for name in (named.lot, named.wafer))
        if (lot or wafer) and not any(
            lot in (None, each.lot_key) and wafer in (None, each.wafer_key)
            for each in earlier.scopes
        ):
            raise InputError(f"disposition {number} is not of {named}: {earlier.message[:-1]}")
        message = f"Undid disposition {number}: {earlier.message}"
        names = earlier.lot, earlier.wafer, earlier.file
        record = Record(
            "undo", message, self.said, earlier.scopes, earlier.models, *names, undoes=number
        )
        if earlier.action == "ink":
            return self._with_ink(record)
        if earlier.action == "withdraw":
            return self._with_runs(withdrawn=earlier, record=record)

        def add(connection: sql.Connection) -> Record:
            if earlier.action == "release":
                releases.undo(connection, number, earlier.holds)
            else:
                holds.lapse(connection, holds.made_by(connection, stored))
            return record

        return self._at_once(add)

    def _record(self, action: str, message: str, target: Target) -> Record:
        names = target.lot, target.wafer, target.file
        return Record(action, message, self.said, [target.extent], target.models, *names)

    def _at_once(
        self, change: Callable[[sql.Connection], Record], outdated: Collection[Scope] = ()
    ) -> Disposed:
        with self.database.writing() as connection:
            record = change(connection)
            number = records.add(connection, record)
            for lot in record.lots:
                recalls.check(connection, lot, outdated)
        return self._done(number, record, [])

    def _with_ink(self, record: Record) -> Disposed:
        """The wafer is judged without the write lock, and again under it if it has changed."""
        scope = record.scopes[0].scope

        def judged(connection: sql.Connection) -> Iterator[Inking]:
            found = units.find(connection, *scope.is_in(schema.units), schema.units.c.newest > 0)
            for model in self._of_each_product({u.model for u in found if record.is_of([u.model])}):
                inks = inks_on(connection, self.live.names_of(model), scope)
                own = [ink for number, ink in inks.items() if number != record.undoes]
                yield Inking.of(
                    connection,
                    self.live,
                    model,
                    scope,
                    own if record.undoes else [*own, record.as_ink()],
                )

        with self.database.reading() as connection:
            inkings = list(judged(connection))

        def add(connection: sql.Connection) -> Record:
            is_current = all(each.is_current(connection) for each in inkings)
            for each in inkings if is_current else list(judged(connection)):
                each.write(connection)
            return record

        return self._at_once(add, outdated=[scope])

    def _with_runs(self, withdrawn: Record, record: Record) -> Disposed:
        """Withdraws or restores a file. Its wafers then have no map until they are screened."""
        products = self._of_each_product(withdrawn.models)
        number, due = withdrawal.apply(self.database, withdrawn, record)
        warnings = []
        for model in products:
            scopes = {unit.scope for unit in due if unit.model in self.live.judged_with(model)}
            for event in screen_units(self.database, self.live, model, scopes, on_request=False):
                if isinstance(event, NotScreened):
                    warnings.append(f"Not screened again, as {event.error}.")
        with self.database.writing() as connection:
            for lot in record.lots:
                recalls.check(connection, lot, [extent.scope for extent in record.scopes])
        return self._done(number, record, warnings)

    def _of_each_product(self, models: Collection[str]) -> list[str]:
        """One model for each set that is judged together. Those no longer live are skipped."""
        live = [model for model in sorted(models) if model in self.live.artifacts]
        if models and not live:
            raise InputError(
                f"model {listed(sorted(models))} is not live in {self.live.folder}, so its wafers "
                "cannot be judged again"
            )
        return list({self.live.judged_with(model)[0]: model for model in live}.values())

    def _done(self, number: int, record: Record, warnings: list[str]) -> Disposed:
        with self.database.reading() as connection:
            stored = records.of_ids(connection, [number])[number]
        for lot in record.lots:
            warnings += handouts.take_back(self.database, lot, since=stored.time)
        return Disposed(**stored.listed(), warnings=list(map(printable, warnings)))


def _places(dies: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    try:
        return list(dict.fromkeys((index(x), index(y)) for x, y in dies))
    except (TypeError, ValueError):
        raise InputError("each die must be its x and y, as whole numbers") from None


def _check_dies(
    connection: sql.Connection, target: Target, dies: Collection[tuple[int, int]]
) -> None:
    """A slip in a coordinate would leave the die that was meant to ship."""
    row, run = decisions.c, runs.c
    theirs = sql.select(run.id).where(
        bulk.among(connection, run.unit, (u.id for u in target.units))
    )
    if target.file:
        theirs = theirs.where(
            run.datalog.in_(sql.select(schema.datalogs.c.id).filter_by(name=target.file))
        )
    select = sql.select(row.x, row.y).where(row.run.in_(theirs), row.placed, IS_IN_FORCE)
    known = set(zip(*bulk.fetch(connection, select), strict=True))
    if absent := [f"({x}, {y})" for x, y in dies if (x, y) not in known]:
        raise InputError(f"{target} has no die at {listed(absent, 8)}, so none was inked")
