"""A folder of maps that follows the log. Each change of a map is handed to it once."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.core.text import printable
from chipqa.log import units
from chipqa.log.database import Database
from chipqa.log.dispositions import records
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import handouts, holds
from chipqa.log.units import Scope
from chipqa.log.wafers import left_out, recalls, screenings
from chipqa.log.wafers.holds import IS_OPEN, is_of
from chipqa.log.wafers.shipping import Shipping, standings
from chipqa.store.atomic import write_atomically
from chipqa.store.products import LiveModels
from chipqa.wafer.maps import SUFFIXES, MapFormat, WaferMap, is_of_device

_ROW = handouts.c


class MapChange(NamedTuple):
    path: Path
    written: bool  # or else withdrawn
    fault: str | None = None  # why that was not done


class _Map(NamedTuple):
    """A name in the folder, and what a product should have there."""

    models: list[str]
    scope: Scope
    name: str
    handed: dict[str, Any]  # by format, the last time that it was
    screening: int | None = None  # none if it may not ship
    drawn: WaferMap | None = None
    fault: str | None = None  # why a released wafer has none
    no_map: str | None = None  # that, if its screening says so
    told: str | None = None  # the fault that the log has of it


def _key_of(folder: Path) -> str:
    return printable(str(folder.resolve()))


def has_handed_to(connection: sql.Connection, folder: Path) -> bool:
    if not sql.inspect(connection).has_table(handouts.name):  # an earlier format
        return False
    return bool(connection.scalar(sql.exists().where(_ROW.folder == _key_of(folder)).select()))


class MapFolder:
    def __init__(self, database: Database, folder: Path, map_format: MapFormat) -> None:
        self._database, self._folder, self._format = database, folder, map_format
        self._key = _key_of(folder)
        self._faults: dict[Path, str] = {}  # as they were last told
        self._to_retry = set[Scope]()
        self._seen: tuple[int, int, int, set[tuple[Any, ...]]] | None = None

    def withdraw(self, models: LiveModels, scopes: Iterable[Scope]) -> Iterator[MapChange]:
        """The maps in these wafers' lots that are held or out of date."""
        for lot in sorted({scope.lot for scope in scopes}):
            for each in self._changes(models, lot):
                yield from self._withdraw(models, each)

    def update(self, models: LiveModels, scopes: Iterable[Scope]) -> Iterator[MapChange]:
        """Updates these wafers' lots. Wrong maps go first, in case nothing can be written."""
        lots = sorted({scope.lot for scope in scopes})
        yield from self.withdraw(models, lots)
        for lot in lots:
            if changes := [each for each in self._changes(models, lot) if each.screening]:
                yield from self._write(models, changes)
                yield from self.withdraw(models, [lot])  # a retest may have come meanwhile

    def follow(self, models: LiveModels) -> Iterator[MapChange]:
        """Updates the lots that changed since the last call; at first, those in the folder."""
        with self._database.reading() as connection:
            select = sql.select(*holds.c["id", *Scope._fields]).where(IS_OPEN)
            held = set(zip(*bulk.fetch(connection, select), strict=True))
            ids = (bulk.next_id(connection, t) for t in (schema.screenings, schema.dispositions))
            now = units.next_revision(connection), next(ids), next(ids), held
            revision, screening, disposition, were_held = self._seen or now
            disposed = records.lots_since(connection, disposition)
            row, unit = schema.screenings.c, schema.units.c
            if self._seen:
                is_news = row.id >= screening
            else:
                names = {printable(path.stem) for path in self._folder.glob("*")}
                is_news = bulk.among(connection, row.name, names)
            changed = units.find(connection, unit.revision >= revision)
            changed += units.find(connection, unit.id.in_(sql.select(row.unit).where(is_news)))
        scopes = {*(unit.scope for unit in changed), *(Scope(*h[1:]) for h in were_held ^ held)}
        to_retry, self._to_retry = self._to_retry, set()
        try:
            yield from self.update(models, scopes | disposed | to_retry)
        except BaseException:
            self._to_retry |= to_retry
            raise
        self._seen = now

    def _changes(self, models: LiveModels, lot: Scope) -> list[_Map]:
        """All but the maps that were handed out as they now are."""
        products = {tuple(models.judged_with(name)) for name in models.shipping}
        with self._database.reading() as connection:
            select = handouts.select().where(*lot.lot_is_in(handouts), _ROW.folder == self._key)
            rows = connection.execute(select.order_by(_ROW.id)).all()
            found = [
                each for own in sorted(products) for each in _maps(connection, [*own], lot, rows)
            ]
            changes = []
            for each in found:
                last = each.handed.get(self._format)
                if each.screening and (rival := _rival(models, each, found)) and not each.handed:
                    fault = f"model {rival}, of another product, has a wafer of this name"
                    changes.append(each._replace(fault=fault))
                elif not each.screening or each.fault:
                    changes.append(each)
                elif each.told or not self._is_as_handed(each, last):
                    changes.append(
                        each._replace(drawn=screenings.map_of(connection, each.screening))
                    )
        return changes

    def _is_as_handed(self, each: _Map, last: Any) -> bool:
        """Whether this screening's map was handed out, and nothing else has taken its place."""
        if not (_standing(last) and last.screening == each.screening):
            return False
        with suppress(OSError):  # it was collected
            there = (self._folder / (each.name + SUFFIXES[self._format])).read_bytes()
            return bool(hashlib.sha256(there).hexdigest() == last.sha256)
        return True

    def _withdraw(self, models: LiveModels, each: _Map) -> Iterator[MapChange]:
        for kind, suffix in SUFFIXES.items():
            path = self._folder / (each.name + suffix)
            try:
                content = _content(path)
                is_right = each.drawn and content and content == each.drawn.content(kind)
                if content is not None and not is_right and _is_own(models, each, content):
                    # In this order, being killed in between leaves a map that is withdrawn again.
                    try:
                        self._record([(each, kind, None)])
                    finally:
                        path.unlink(missing_ok=True)
                    if not each.drawn or kind != self._format:
                        yield MapChange(path, written=False)
            except OSError as error:
                self._to_retry.add(each.scope)
                yield from self._fault(path, False, error.strerror or str(error))

    def _write(self, models: LiveModels, changes: list[_Map]) -> Iterator[MapChange]:
        done: list[tuple[_Map, MapFormat, str | None]] = []
        faults: dict[int | None, str | None] = {}  # by screening, where the log has another
        try:
            for each in changes:
                path = self._folder / (each.name + SUFFIXES[self._format])
                last = each.handed.get(self._format)
                if not each.drawn:
                    if each.fault not in (each.no_map, each.told):
                        faults[each.screening] = each.fault
                    yield from self._fault(path, True, str(each.fault))
                    continue
                try:
                    content, there = each.drawn.content(self._format), _content(path)
                    checksum = hashlib.sha256(content).hexdigest()
                    is_due = there != content and _standing(last) != checksum
                    if is_due and there is not None and not _is_own(models, each, there):
                        raise FileExistsError("another product's map has this name")
                    if is_due:
                        self._folder.mkdir(parents=True, exist_ok=True)
                        write_atomically(path, content)
                except Exception as error:  # one map must not stop the others
                    self._to_retry.add(each.scope)
                    fault = printable(getattr(error, "strerror", None) or str(error))
                    if fault != each.told:
                        faults[each.screening] = fault
                    yield from self._fault(path, True, fault)
                    continue
                if each.told:
                    faults[each.screening] = None
                done.append((each, self._format, checksum))
                self._faults.pop(path, None)
                if is_due:
                    yield MapChange(path, written=True)
        finally:
            self._record(done)
            if faults:
                with self._database.writing() as connection:
                    row = schema.screenings.c
                    bulk.update(connection, {row.id: [*faults], row.fault: [*faults.values()]})

    def _fault(self, path: Path, written: bool, fault: str) -> Iterator[MapChange]:
        if self._faults.get(path) != fault:
            self._faults[path] = fault
            yield MapChange(path, written, fault)

    def _record(self, done: Collection[tuple[_Map, MapFormat, str | None]]) -> None:
        """Each map with its checksum, or with none if it was taken back."""
        if not done:
            return
        with self._database.writing() as connection:
            for each, kind, checksum in done:
                if (
                    (last := each.handed.get(kind))
                    and last.sha256 == checksum
                    and not last.recalled
                ):
                    same = handouts.update().filter_by(id=last.id)
                    connection.execute(same.values(screening=each.screening))
                    continue
                own = {"folder": self._key, "screening": each.screening, "sha256": checksum}
                _add(connection, each.models, each.scope, name=each.name, map_format=kind, **own)
            for lot in {each.scope.lot for each, _, checksum in done if checksum}:
                recalls.check(connection, lot)  # it may have changed while they were written


def _standing(handout: Any) -> str | None:
    """A handout's checksum, unless it was taken back or recalled."""
    return None if handout is None or handout.recalled else handout.sha256


def _add(connection: sql.Connection, models: Iterable[str], scope: Scope, **handout: Any) -> None:
    row = {"id": bulk.next_id(connection, handouts), "time": time.time_ns(), **scope._asdict()}
    connection.execute(handouts.insert(), row | handout | {"models": ",".join(models)})


def record_download(
    connection: sql.Connection, models: list[str], wafer: Shipping, content: bytes, **how: str
) -> None:
    """Records a download's `map_format` and `account`, once, under the write lock."""
    own, checksum = {"name": wafer.name, **how}, hashlib.sha256(content).hexdigest()
    select = handouts.select().where(*wafer.scope.is_in(handouts))
    select = select.filter_by(**own, models=",".join(models))
    if _standing(connection.execute(select.order_by(_ROW.id.desc())).first()) != checksum:
        _add(connection, models, wafer.scope, screening=wafer.screening, sha256=checksum, **own)


def take_back(database: Database, lot: Scope, since: int) -> Iterator[str]:
    """Removes a lot's recalled maps where this machine has them, and says so.

    Of those that are out of reach, it tells only the ones that were recalled `since` that time.
    """
    with database.reading() as connection:
        wrong = recalls.not_taken_back(connection, lot)
    for row in wrong:
        name, is_news = row.name + SUFFIXES[row.map_format], row.recalled >= since
        if not row.folder:
            if is_news:
                yield f"{name} was downloaded, and is now wrong. Tell whoever has it."
            continue
        path = Path(row.folder, name)
        try:
            if hashlib.sha256(_content(path) or b"").hexdigest() != row.sha256:
                if is_news:
                    yield f"{path} is now wrong, and not there to take back. Tell whoever has it."
                continue
            with database.writing() as connection:  # first, as in `MapFolder._withdraw`
                own = {key: getattr(row, key) for key in ("folder", "name", "map_format")}
                _add(
                    connection, row.models.split(","), lot._replace(wafer_key=row.wafer_key), **own
                )
            path.unlink(missing_ok=True)
            yield f"{path} is now wrong, and was taken back."
        except OSError as error:
            yield f"{path} is now wrong, and could not be taken back: {error.strerror}."


def _maps(
    connection: sql.Connection, models: list[str], lot: Scope, rows: Iterable[Any]
) -> Iterator[_Map]:
    """A product's, in one lot. Only a released wafer's has a `screening`."""
    handed: dict[tuple[Scope, str], dict[str, Any]] = {}
    for name, scope in screenings.names_of_emptied(connection, models, lot).items():
        handed[scope, name] = {}  # release 0.3.0 did not record its handouts
    for row in (row for row in rows if is_of(row, models)):
        scope = lot._replace(wafer_key=row.wafer_key)
        handed.setdefault((scope, row.name), {})[row.map_format] = row
    for each in (each for each in standings(connection, models, [lot]) if each.name):
        name = str(each.name)
        own = _Map(models, each.scope, name, handed.pop((each.scope, name), {}))
        if each.state == "released":
            yield own._replace(
                screening=each.screening, fault=each.no_map, no_map=each.no_map, told=each.fault
            )
        elif (
            each.state != "unscreened"
            or not each.is_pruned
            or left_out.of_unit(connection, models, each.scope)
        ):
            yield own  # pruning alone takes no map back
    # What is left has lost its name or its results.
    yield from (_Map(models, *key, own) for key, own in handed.items())


def _rival(models: LiveModels, own: _Map, found: Iterable[_Map]) -> str | None:
    """Models that state no product may be two steps of one, so neither's map is whole."""
    for other in found:
        if other.name == own.name and other.models != own.models:
            both = (models.artifacts[each.models[0]].wafer_step.trained_on for each in (own, other))
            if not all(each.product for each in both):
                return other.models[0]
    return None


def _is_own(models: LiveModels, each: _Map, content: bytes) -> bool:
    """Release 0.3.0 wrote the model's name for the device."""
    if hashlib.sha256(content).hexdigest() in {row.sha256 for row in each.handed.values()}:
        return True
    devices = models.product_of(each.models[0]).name, *each.models
    return any(is_of_device(content, device) for device in devices)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
