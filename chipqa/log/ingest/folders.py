"""Following folders. They are polled, as a network share tells of no change."""

import time
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chipqa.core.errors import InputError
from chipqa.files.folders import files_in
from chipqa.log import files
from chipqa.log.errors import LogUnavailableError
from chipqa.log.ingest.datalogs import Ingested, ingest, path_name, scopes_in, unreadable
from chipqa.log.ingest.intake import Intake
from chipqa.log.ingest.wafers import WaferEvent
from chipqa.log.sql import bulk

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 60.0  # for a file that could not be opened, as while another program holds it


class _State(NamedTuple):
    size: int
    modified: int


def files_under(paths: Sequence[Path]) -> list[Path]:
    """The files among these, and all under the folders, of which the oldest come first."""
    found: list[Path] = []
    for path in paths:
        states = _listed(path)
        found += sorted(states, key=lambda file: (states[file].modified, file))
    return found


def _listed(path: Path) -> dict[Path, _State]:
    states = {}
    for file in files_in(path):
        try:
            states[file] = _State((found := file.stat()).st_size, found.st_mtime_ns)
        except FileNotFoundError:
            if file == path:  # any other was renamed just now
                raise
    return states


def watch(
    intake: Intake, paths: Sequence[Path], settle_seconds: float
) -> Iterator[Ingested | WaferEvent | Exception]:
    """For ever. It yields an error of the log, a model or a folder once, and waits that out."""
    follower, last_error = _Follower(intake), None
    while True:
        try:
            yield from follower.poll(paths, settle_seconds)
            last_error = None
        except (LogUnavailableError, InputError, OSError) as error:
            if str(error) != last_error:
                yield error
            last_error = str(error)
        time.sleep(_POLL_SECONDS)


class _Follower:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._database = intake, intake.database
        self._seen: dict[Path, tuple[_State, float]] = {}  # and since when it has been so
        self._logged: dict[str, _State] | None = None
        self._failed: dict[Path, tuple[_State, object]] = {}  # and under which versions

    def poll(self, paths: Sequence[Path], settle_seconds: float) -> Iterator[Ingested | WaferEvent]:
        # First, as a map that is out of date must go even if the folder is away.
        for maps in self._intake.map_folders().values():
            yield from maps.follow()
        yield from self._take_in(paths, settle_seconds)
        if self._intake.to_screen:
            self._intake.refresh()
            yield from self._intake.screen()

    def _take_in(self, paths: Sequence[Path], settle_seconds: float) -> Iterator[Ingested]:
        """By our own clock: a copy may keep a file's time, and a share's clock may be wrong."""
        now, intake = time.monotonic(), self._intake
        states = {file: state for path in paths for file, state in _listed(path).items()}
        self._seen = {
            file: seen if (seen := self._seen.get(file)) and seen[0] == state else (state, now)
            for file, state in states.items()
        }
        if self._logged is None:
            self._logged = self._resumed(set(map(path_name, states)))
        self._forget_removed(paths)

        is_fresh = False
        for file in sorted(states, key=lambda file: (states[file].modified, file)):
            state, since = self._seen[file]
            if now - since < settle_seconds or self._logged.get(path_name(file)) == state:
                continue
            if not is_fresh:  # not for each of the many files that may have been passed over
                intake.refresh()
                is_fresh = True
            attempt = state, intake.router.models.versions
            if self._failed.get(file) == attempt or not _is_still(file, state):
                continue
            is_fresh = False  # a version may be promoted while this one is read
            try:
                results = ingest(self._database, intake.router, file)
            except LogUnavailableError:
                raise
            except Exception as error:  # one file must not stop the others
                results = [unreadable(self._database, intake.router, file, repr(error))]
            if all(result.model and result.cause is None for result in results):
                self._logged[path_name(file)] = state
            elif _opens(file):
                self._failed[file] = attempt
            else:
                self._seen[file] = state, now + _RETRY_SECONDS
            yield from list(map(intake.note, results))

    def _resumed(self, here: Container[str]) -> dict[str, _State]:
        """The logged files. The last run may have ended before it screened or mapped them."""
        logged = {}
        for model in self._intake.router.models.wanted:
            with self._database.reading() as connection:
                rows = files.of_model(connection, model)
            for path, wafers, *state in bulk.tuples(rows, ("path", "wafers", "size", "modified")):
                logged[path] = _State(*state)
                if path in here:
                    self._intake.to_screen[model].update(scopes_in([wafers]))
        reported = set[str]().union(*self._reported().values())  # some of it is not logged
        return {path: state for path, state in logged.items() if path not in reported}

    def _reported(self) -> dict[str, set[str]]:
        """By model, the files that could not be read."""
        with self._database.reading() as connection:
            return {
                model: {file["path"] for file in files.newest_files(connection, model, True, None)}
                for model in self._intake.router.models.wanted
            }

    def _forget_removed(self, paths: Sequence[Path]) -> None:
        """An operator clears the report of a bad file by taking the file away."""
        for model, reported in self._reported().items():
            ours = {f for f in reported if any(Path(f).is_relative_to(path_name(p)) for p in paths)}
            if ours and (gone := ours.difference(map(path_name, self._seen))):
                with self._database.writing() as connection:
                    files.forget_unreadable(connection, model, gone)
        self._failed = {file: how for file, how in self._failed.items() if file in self._seen}


def _is_still(file: Path, state: _State) -> bool:
    """The files before it may have taken long."""
    with suppress(FileNotFoundError):
        return _listed(file).get(file) == state
    return False


def _opens(file: Path) -> bool:
    with suppress(OSError), file.open("rb"):
        return True
    return False
