"""From files to the log, and on to their wafers' screenings and maps."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.text import printable
from chipqa.files.folders import entries_under
from chipqa.files.options import ReadOptions
from chipqa.files.routing import Router
from chipqa.log import files, units
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.ingest import reading, writing
from chipqa.log.ingest.reading import File, Ingested, Source, holds_start
from chipqa.log.notices import outbox
from chipqa.log.results import Hold
from chipqa.log.sql import bulk, schema
from chipqa.log.units import Scope
from chipqa.log.wafers import holds, left_out
from chipqa.log.wafers.handouts import MapChange, MapFolder
from chipqa.log.wafers.left_out import Missing
from chipqa.log.wafers.screening import NotScreened, Screened, screen_units
from chipqa.store.products import LiveModels

_ROW = schema.files.c
_READERS, _LARGE_BYTES = 2, 128 * 2**20


class Held(NamedTuple):
    holds: list[Hold]


class Trouble(NamedTuple):
    """A folder that is passed over; or, for a watcher, what it is waiting out."""

    error: Exception
    is_waiting: bool = False


Event = Ingested | Screened | NotScreened | Held | MapChange | Trouble
FileState = tuple[int, int]  # when it was modified, and its size


def listed(path: Path, errors: list[InputError]) -> dict[str, FileState]:
    """The file itself, or all under the folder. Subfolders that fail go to `errors`."""
    try:
        if not path.is_dir():
            return {str(path): ((found := path.stat()).st_mtime_ns, found.st_size)}
    except OSError as error:
        raise InputError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    states = {}
    for entry in entries_under(path, errors.append):
        try:
            states[entry.path] = (found := entry.stat()).st_mtime_ns, found.st_size
        except FileNotFoundError:  # renamed just now
            continue
        except OSError:  # reading it will say why
            states[entry.path] = 0, 0
    return states


class Intake:
    def __init__(
        self, database: Database, models: LiveModels, options: ReadOptions, maps: MapFolder | None
    ) -> None:
        self.database, self.router, self.maps = database, Router(models, options), maps
        self.to_screen = defaultdict[str, set[Scope]](set)  # by model
        self.not_screened = defaultdict[str, set[Scope]](set)  # for a watcher to try again

    @property
    def models(self) -> LiveModels:
        return self.router.models

    def refresh(self) -> None:
        """Follows promotions."""
        if (models := self.models.now()) is not self.models:
            self.router = Router(models, self.router.options)

    def take_all(self, paths: Sequence[Path]) -> Iterator[Event]:
        """The oldest files come first. While one is written, the next few are read."""
        errors, ahead, found = list[InputError](), deque[Future[File]](), list[tuple[Path, int]]()
        for path in paths:
            states = listed(path, errors)
            in_order = sorted(states, key=lambda file: (states[file][0], file))
            found += ((Path(file), states[file][1]) for file in in_order)
        self.database.migrate()
        yield from map(Trouble, errors)
        with ThreadPoolExecutor(_READERS) as readers:
            for path, size in found:
                is_large = size > _LARGE_BYTES
                while ahead and (len(ahead) > _READERS or is_large):
                    yield from self.write(ahead.popleft().result())
                if is_large:
                    yield from self.write(self.read(path))
                else:
                    ahead.append(readers.submit(copy_context().run, self.read, path))
            while ahead:
                yield from self.write(ahead.popleft().result())
        yield from self.screen()
        if self.maps:
            yield from self.maps.follow(self.models)

    def read(self, path: Path) -> File:
        return reading.read(self.database, self.router, path)

    def note(self, source: Source) -> None:
        """Records the file as unfinished until `write` is done, in case the process is killed."""
        model = self.models.wanted[0]
        with self.database.writing() as connection:
            version = self.models.versions[model]
            files.add(connection, **source._asdict(), model=model, version=version)

    def write(self, file: File) -> Iterator[Ingested | MapChange]:
        """A result for each model that takes some of it, and one for what none does."""
        with self.database.reading() as connection:
            is_withdrawn = file.source.sha256 in files.Withdrawn.of(connection).sha256s
        if is_withdrawn:
            with self.database.writing() as connection:  # a watcher's note that it is reading it
                files.forget(connection, _ROW.path == file.source.path, _ROW.sha256.is_(None))
            yield Ingested(file.path, self.models.wanted[0], is_withdrawn=True)
            return
        results, logged = list[Ingested](), dict[str, list[Scope]]()
        for model, original in file.copied.items():
            results.append(Ingested(file.path, model, is_copy=True))
            logged[model] = original.scopes
            if original.path != file.source.path:
                with self.database.writing() as connection:
                    files.add_copy(connection, original.file, **file.source._asdict())
        if len(file.decided) + bool(file.passed_over) > 1:
            self.note(file.source)
        try:
            for decided in file.decided:
                model = decided.decider.model
                is_new, logged[model] = writing.write(self.database, file, decided)
                results.append(
                    decided.result if is_new else Ingested(file.path, model, is_copy=True)
                )
        except LogUnavailableError:
            raise
        except Exception as error:  # one file must not stop the others
            file = reading.unreadable(self.router, file.path, file.source, repr(error))
        if logged:
            writing.restate_axes(self.database, [file.source.sha256], self.router)
        concerned = self._report(file, results, logged)
        files.sweep(self.database)
        for model, scopes in logged.items():
            self.to_screen[model].update(scopes)
        for model in self.models.wanted if concerned else ():
            self.to_screen[model].update(concerned)
        for each in results:
            is_void = each.model in logged and not each.cause and not logged[each.model]
            yield each._replace(is_withdrawn=is_void and self._is_withdrawn(file))
        if self.maps and (file.decided or concerned):  # at once, as the next file may take long
            yield from self.maps.withdraw(self.models, concerned.union(*logged.values()))

    def _is_withdrawn(self, file: File) -> bool:
        """Whether a file is withdrawn, going by its records, as it may be repacked or grown."""
        with self.database.reading() as connection:
            rows = connection.execute(
                schema.files.select().filter_by(sha256=file.source.sha256)
            ).all()
            return any(map(files.Withdrawn.of(connection).has, rows))

    def _report(
        self, file: File, results: list[Ingested], logged: dict[str, list[Scope]]
    ) -> set[Scope]:
        """Records what is left out of a file, and clears what it mends. Returns their units."""
        models, source = self.models, file.source
        unclaimed = " ".join(each.message for each in file.passed_over if each.is_unclaimed)
        cause = file.cause or printable(unclaimed.removesuffix("."))
        reporter = models.fallback or models.wanted[0]  # though the file may be of no model
        if cause:
            results.append(Ingested(file.path, reporter, cause=cause))
        elif file.passed_over:
            results.append(Ingested(file.path, notes=[each.message for each in file.passed_over]))

        failed = _ROW.path == source.path, bulk.hidden(_ROW.model).in_(models.wanted)
        with self.database.reading() as connection:
            missing = _missing(connection, models, file)
            earlier = _earlier(connection, self.router, file, logged, missing)
            was_noted = connection.scalar(
                sql.select(_ROW.id).where(*failed, ~files.IS_LOGGED).limit(1)
            )
        if not (cause or missing or earlier or was_noted):
            return set()
        with self.database.writing() as connection:
            files.forget(connection, *failed)
            if cause:
                made = {"model": reporter, "version": models.versions[reporter], "cause": cause}
                files.add(connection, **source._asdict(), **made)
                event: Any = "unreadable_file" if file.cause else "unclaimed_file"
                text = [f"{source.path} is not logged: {cause}."]
                fields = {"file": source.path, "sha256": source.sha256, "cause": cause}
                outbox.add(connection, event, text, fields, key=f"{source.sha256} {source.path}")
            return left_out.replace(connection, earlier, missing)

    def screen(self) -> Iterator[Event]:
        """The maps come last, as a lot's last wafer may hold the whole lot."""
        models, products = self.models, defaultdict[tuple[str, ...], set[Scope]](set)
        for model in self.to_screen.keys() & models.wanted:
            products[tuple(models.judged_with(model))] |= self.to_screen[model]
        for names, scopes in sorted(products.items()):
            for event in screen_units(self.database, models, names[0], scopes, on_request=False):
                if isinstance(event, NotScreened):
                    self.not_screened[names[0]].add(event.scope)
                yield event
            with self.database.reading() as connection:
                held = holds.on(connection, names, scopes)
            if held:
                yield Held(held)
        if self.maps:
            yield from self.maps.update(models, set[Scope]().union(*products.values()))
        self.to_screen.clear()


def _missing(connection: sql.Connection, models: LiveModels, file: File) -> set[Missing]:
    """The wafers in what could not be read of a file, or was passed over."""
    path, size, _, sha256 = file.source
    as_read: Any = {"path": path, "size": size, "sha256": sha256, "whole_sha256": sha256}
    found = {
        Missing(model, lot, wafer, datalog=0, name=each.file, is_unreadable=False, **as_read)
        for each in file.passed_over
        for model in each.models
        for lot, wafer in each.wafers
    }
    named = {(lot, wafer, 0) for lot, wafer in file.remains.wafers}
    if named and file.remains.telling and _begins_a_logged_file(connection, file):
        return found
    if file.cause:  # a wafer with no lot is known only by its file
        last = sql.select(schema.files.c.datalogs).filter_by(path=path).where(files.IS_LOGGED)
        stored = connection.scalars(last.order_by(schema.files.c.id.desc()).limit(1))
        named |= {scope for scope in files.scopes_in(connection, stored) if not scope.lot_key}
    name, marks = printable(file.path.name), "\n".join(sorted(file.remains.telling))
    as_written = as_read | dict(zip(("size", "sha256"), file.written, strict=True))
    return found | {
        Missing(model, *scope, name=name, is_unreadable=True, marks=marks, **as_written)
        for model in models.wanted
        for scope in named
    }


def _begins_a_logged_file(connection: sql.Connection, file: File) -> bool:
    """A copy that was cut short has nothing that its original lacks.

    It must have a start time or a chip, as all of a lot's files may begin alike before those.
    """
    row, (lot, _) = schema.files.c, min(file.remains.wafers, key=lambda wafer: wafer[0])
    in_lot = [unit.id for unit in units.find(connection, schema.units.c.lot_key == lot)]
    theirs = sql.select(schema.runs.c.file).where(
        bulk.among(connection, schema.runs.c.unit, in_lot)
    )
    select = sql.select(*row["path", "sha256"]).where(row.id.in_(theirs), files.IS_LOGGED)
    for path, digest in connection.execute(select.where(row.sha256 != file.source.sha256)).all():
        with suppress(OSError):
            is_start = holds_start(original := Path(path), *file.written)
            if is_start and Source.of(original).hashed(original).sha256 == digest:
                return True
    return False


def _earlier(
    connection: sql.Connection,
    router: Router,
    file: File,
    logged: dict[str, list[Scope]],
    missing: set[Missing],
) -> set[Missing]:
    """What was missing of this file before, and now is either logged or `missing` anew.

    A file is known by its bytes. Testers use a path again, so that counts only if the file starts
    alike and its wafers' runs came from there: a copy of some other file mends nothing.
    """
    scopes = set(chain(*logged.values()))
    lots = {row.lot_key for row in missing} | {scope.lot_key for scope in scopes}
    if not (rows := left_out.in_lots(connection, router.models.wanted, lots)):
        return rows
    here = {row for row in rows if row.path == file.source.path}
    remains = reading.remains(router, file.path) if here and not file.cause else file.remains
    from_here = sql.select(schema.files.c.id).filter_by(path=file.source.path)
    theirs = units.of_runs(connection, schema.runs.c.file.in_(from_here))
    brought = scopes.intersection(unit.scope for unit in theirs)
    wafers = {(row.lot_key, key) for row in missing for key in (row.wafer_key, None)}
    wafers |= {(lot, key) for lot, wafer, _ in brought for key in (wafer, None)}
    mended = {
        row
        for row in here
        if (row.lot_key, row.wafer_key) in wafers
        if not row.is_unreadable or remains.starts_like(row.marks.splitlines())
    }
    others = here if missing else here | {r for r in rows if r.marks or not r.is_unreadable}
    begun = {s for s in {(row.size, row.sha256) for row in others} if holds_start(file.path, *s)}
    return mended | {row for row in others if (row.size, row.sha256) in begun}
