"""Following folders. They are polled, as a network share tells of no change."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.log import files
from chipqa.log.errors import LogUnavailableError
from chipqa.log.files import path_name
from chipqa.log.ingest import reading, writing
from chipqa.log.ingest.intake import Event, FileState, Intake, Trouble, listed
from chipqa.log.ingest.reading import File, Ingested, Source
from chipqa.log.sql import bulk, schema

_POLL_SECONDS = 1.0
_LISTING_SHARE = 0.02  # of a core, at most: a large folder is listed less often
_RETRY_SECONDS = 60.0  # for a file that could not be opened, or a wafer that was not screened
_MOST_DEATHS = 2

_ROW = schema.files.c


def watch(intake: Intake, paths: Sequence[Path], settle_seconds: float) -> Iterator[Event]:
    """Takes files in for ever. An error of the log, a model or a folder is told, and waited out."""
    watcher, last_error = Watcher(intake, paths, settle_seconds), None
    while True:
        try:
            yield from watcher.poll()
            last_error = None
        except (LogUnavailableError, InputError, OSError, MemoryError) as error:
            if str(error) != last_error:
                yield Trouble(error, is_waiting=True)
            last_error = str(error)
        time.sleep(_POLL_SECONDS)


class Watcher:
    """Takes in each file that has stopped changing.

    It goes by its own clock: a copy may keep a file's time, and a share's clock may be wrong.
    """

    def __init__(self, intake: Intake, paths: Sequence[Path], settle_seconds: float) -> None:
        self._intake, self._database = intake, intake.database
        self._paths, self._settle_seconds = paths, settle_seconds
        self._logged: dict[str, FileState] | None = None  # by path, as it is listed
        self._waiting: dict[str, tuple[FileState, float]] = {}  # and since when it has been so
        self._failed: dict[str, tuple[FileState, object]] = {}  # and under which versions
        self._deaths = Counter[tuple[str, FileState]]()  # of watchers, while they read a file
        self._errors, self._next_listing, self._next_retry = set[str](), 0.0, 0.0

    def poll(self) -> Iterator[Event]:
        intake = self._intake
        if intake.maps:  # first, as a map that is out of date must go even if the folder is away
            yield from intake.maps.follow(intake.models)
        if time.monotonic() >= self._next_listing:
            yield from self._take_in()
        if time.monotonic() >= self._next_retry:
            self._next_retry = time.monotonic() + _RETRY_SECONDS
            while intake.not_screened:
                model, scopes = intake.not_screened.popitem()
                intake.to_screen[model] |= scopes
        if intake.to_screen:
            intake.refresh()
            yield from intake.screen()

    def _take_in(self) -> Iterator[Event]:
        now, started, errors = time.monotonic(), time.thread_time(), list[InputError]()
        states = dict[str, FileState]()
        for path in self._paths:
            try:
                states |= listed(path, errors)
            except InputError as error:  # as of a share that is away
                errors.append(error)
        if self._logged is None:
            self._logged, started = self._resumed(states), time.thread_time()
        new = dict(states.items() - self._logged.items())
        self._waiting = {
            file: seen if (seen := self._waiting.get(file)) and seen[0] == state else (state, now)
            for file, state in new.items()
        }
        self._failed = {file: how for file, how in self._failed.items() if file in new}
        if not errors:
            self._forget_removed()
        self._next_listing = now + (time.thread_time() - started) / _LISTING_SHARE
        yield from (Trouble(error) for error in errors if str(error) not in self._errors)
        self._errors = set(map(str, errors))

        is_fresh = False
        for file in sorted(new, key=lambda file: (new[file][0], file)):
            state, since = self._waiting[file]
            if now - since < self._settle_seconds:
                continue
            if not is_fresh:  # not for each of the many files that may have been passed over
                self._intake.refresh()
                is_fresh = True
            attempt = state, self._intake.models.versions
            if self._failed.get(file) == attempt or not _is_still(file, state):
                continue
            is_fresh = False  # a version may be promoted while this one is read
            events = list(self._intake.write(self._read(Path(file), state)))
            results = [each for each in events if isinstance(each, Ingested)]
            if all(result.model and result.cause is None for result in results):
                self._logged[file] = state
            elif _opens(Path(file)):
                self._failed[file] = attempt
            else:
                self._waiting[file] = state, now + _RETRY_SECONDS
            yield from events

    def _read(self, path: Path, state: FileState) -> File:
        """Reads a file, unless that has killed earlier watchers, as for want of memory."""
        intake, (modified, size) = self._intake, state
        if self._deaths.pop((path_name(path), state), 0) >= _MOST_DEATHS:
            cause = "the watcher was killed twice while it read this file; is memory short?"
            return reading.unreadable(intake.router, path, Source.of(path), cause)
        intake.note(Source(path_name(path), size, modified))
        return intake.read(path)

    def _resumed(self, states: dict[str, FileState]) -> dict[str, FileState]:
        """Returns the logged files. Their wafers are checked, as the last run may have died."""
        intake, here = self._intake, {path_name(Path(file)): file for file in states}
        select = sql.select(
            *_ROW["model", "path", "modified", "size", "sha256", "datalogs", "cause"]
        )
        with self._database.reading() as connection:
            wanted = bulk.among(connection, _ROW.model, intake.models.wanted)
            found = connection.execute(select.where(wanted).order_by(_ROW.id))
            rows = [row for row in found if row.path in here]
            for model in intake.models.wanted:
                own = (row.datalogs for row in rows if row.model == model and row.datalogs)
                intake.to_screen[model].update(files.scopes_in(connection, own))
        logged = [row for row in rows if row.datalogs]
        digests = (row.sha256 for row in logged)
        writing.restate_axes(self._database, digests, intake.router)
        unread = (row for row in rows if not (row.sha256 or row.cause))
        self._deaths.update((row.path, (row.modified, row.size)) for row in unread)
        unfinished = {row.path for row in rows if not row.datalogs}  # some of it is not logged
        return {here[r.path]: (r.modified, r.size) for r in logged if r.path not in unfinished}

    def _forget_removed(self) -> None:
        """An operator clears the report of a bad file by taking the file away."""
        with self._database.reading() as connection:
            is_wanted = bulk.among(connection, _ROW.model, self._intake.models.wanted)
            wanted = is_wanted, files.IS_UNREADABLE
            (reported,) = bulk.fetch(connection, sql.select(_ROW.path).where(*wanted))
        ours = {
            f for f in reported if any(Path(f).is_relative_to(path_name(p)) for p in self._paths)
        }
        if ours and (gone := ours.difference(path_name(Path(file)) for file in self._waiting)):
            with self._database.writing() as connection:
                files.forget(connection, bulk.among(connection, _ROW.path, gone), *wanted)


def _is_still(file: str, state: FileState) -> bool:
    """Whether it is as it was listed: the files before it may have taken long."""
    with suppress(InputError):
        return listed(Path(file), []) == {str(Path(file)): state}
    return state == (0, 0)


def _opens(file: Path) -> bool:
    with suppress(OSError), file.open("rb"):
        return True
    return False
