"""Which wafers may ship, and a folder of their maps that is kept in step with the log."""

from collections.abc import Collection, Container, Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import Literal, NamedTuple

import sqlalchemy as sql

from chipqa.core.text import printable
from chipqa.log.database import Database
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions, holds, lots, wafers
from chipqa.log.wafers import results
from chipqa.log.wafers.holds import IS_OPEN
from chipqa.log.wafers.scopes import Scope
from chipqa.store.map_folder import publish_map, withdraw_map
from chipqa.wafer.maps import SUFFIXES, MapFormat

State = Literal["unscreened", "held", "released"]

NOT_SCREENED = "the wafer has not been screened since its last chip was tested"


class Standing(NamedTuple):
    """Of a wafer that has been screened, or of a lot's packaged parts."""

    id: int
    scope: Scope
    name: str | None  # of its map's file; None for packaged parts
    unscreened: int  # accepted, though the screens could not judge them
    state: State
    no_map: str | None  # why none may be handed out


def standings(connection: sql.Connection, model: str, lot: Scope) -> Iterator[Standing]:
    """Of each wafer in the scope's lot."""
    columns = "wafer_key", "file", "by_lot", "message"
    held = bulk.fetch(
        connection, sql.select(*holds.c[columns]).where(IS_OPEN, *lot.lot_is_in(holds, model))
    )
    causes = {
        None if by_lot else (wafer, file): message
        for wafer, file, by_lot, message in bulk.tuples(held, columns)
    }
    select = sql.select(
        *wafers.c["id", "wafer_key", "file", "name", "unscreened", "newest", "no_map"]
    )
    rows = bulk.fetch(connection, select.where(*lot.lot_is_in(wafers, model)))
    for number, wafer, file, name, unscreened, newest, no_map in bulk.tuples(rows, rows):
        scope, state = lot._replace(wafer_key=wafer), "released"
        if (last := scope.newest(connection, model)) is None:  # all of it is pruned
            continue
        if cause := causes.get((wafer, file)) or causes.get(None):
            state, no_map = "held", f"the wafer is held. {cause.removesuffix('.')}"
        elif last != newest:
            state, no_map = "unscreened", NOT_SCREENED
        yield Standing(number, scope, name, unscreened, state, no_map)  # type: ignore[arg-type]


class MapChange(NamedTuple):
    path: Path
    written: bool
    fault: str | None = None  # why a released wafer cannot be drawn


class MapFolder:
    """It writes each map once, so one that has been collected does not come back in this run."""

    def __init__(
        self,
        database: Database,
        model: str,
        folder: Path,
        map_format: MapFormat,
        others: Collection[str] = (),
    ) -> None:
        """`others` are other products' models that write to the same folder."""
        self._database, self._model, self._others = database, model, others
        self._folder, self._format = folder, map_format
        self._told: dict[str, tuple[int, State]] = {}
        self._seen: tuple[int, int, set[tuple[int, str, int]]] | None = None

    def check(self) -> Iterator[MapChange]:
        """Mend the folder's maps that were overtaken while nothing followed the log."""
        with self._database.reading() as connection:
            names = {printable(path.stem) for path in self._folder.glob("*")}
            theirs = bulk.among(connection.dialect, wafers.c.name, names)
            select = sql.select(*wafers.c[Scope._fields]).where(
                bulk.hidden(wafers.c.model) == self._model
            )
            rows = bulk.fetch(connection, select.where(theirs))
        yield from self.update(starmap(Scope, bulk.tuples(rows, rows)), names)

    def update(
        self, scopes: Iterable[Scope], only: Container[str] | None = None
    ) -> Iterator[MapChange]:
        """For every wafer of their lots, as a hold on a lot concerns them all."""
        for lot in sorted({scope._replace(wafer_key="") for scope in scopes}):
            with self._database.reading() as connection:
                changes = [
                    (each, None if each.no_map else results.map_of(connection, each.id))
                    for each in self._standings(connection, lot)
                    if each.name and self._told.get(each.name) != (each.id, each.state)
                    if only is None or each.name in only
                ]
            for each, drawn in changes:
                name, fault = str(each.name), each.no_map if each.state == "released" else None
                if drawn:
                    is_change = publish_map(self._folder, drawn, self._format)
                else:
                    is_change = withdraw_map(self._folder, name)
                self._told[name] = each.id, each.state
                if is_change or fault:
                    path = self._folder / (name + SUFFIXES[self._format])
                    yield MapChange(path, written=bool(drawn), fault=fault)

    def _standings(self, connection: sql.Connection, lot: Scope) -> Iterator[Standing]:
        """Two products' wafers of one name may be two steps of one, so neither gets the map."""
        theirs = wafers.c.lot_key == bulk.storable(lot.lot_key), wafers.c.model.in_(self._others)
        rows = bulk.fetch(connection, sql.select(*wafers.c["name", "model"]).where(*theirs))
        rivals = dict(bulk.tuples(rows, rows))
        for each in standings(connection, self._model, lot):
            cause = f"model {rivals.get(each.name)}, of another product, has a wafer of this name"
            yield each._replace(no_map=each.no_map or cause) if each.name in rivals else each

    def follow(self) -> Iterator[MapChange]:
        """For the lots that were tested, screened, held or released since the last call."""
        with self._database.reading() as connection:
            select = sql.select(*holds.c["id", "lot_key", "datalog"])
            held = bulk.fetch(connection, select.where(IS_OPEN, holds.c.model == self._model))
            ids = bulk.next_id(connection, decisions), bulk.next_id(connection, wafers)
            now = *ids, set(bulk.tuples(held, held))
            decision, wafer, were_held = self._seen or now
            tested = sql.select(lots.c.lot_key, sql.literal(0).label("datalog"))
            tested = tested.where(lots.c.newest >= decision, lots.c.model == self._model)
            screened = sql.select(*wafers.c["lot_key", "datalog"]).where(wafers.c.id >= wafer)
            changed = {(lot, datalog) for _, lot, datalog in were_held ^ now[2]}
            for rows in (bulk.fetch(connection, each) for each in (tested, screened)):
                changed.update(bulk.tuples(rows, rows))
        if self._seen is None:
            yield from self.check()
        yield from self.update(Scope(lot, "", datalog) for lot, datalog in changed)
        self._seen = now
