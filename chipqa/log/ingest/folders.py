"""Following folders. They are polled, as a network share tells of no change."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chipqa.core.errors import InputError
from chipqa.files.options import ReadOptions
from chipqa.log import files
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.ingest.datalogs import Ingested, ingest, path_name, scopes_in, unreadable
from chipqa.log.ingest.wafers import WaferEvent, screen_wafers
from chipqa.log.sql import bulk
from chipqa.log.wafers import Scope
from chipqa.log.wafers.shipping import MapFolder
from chipqa.store.artifact import Artifact
from chipqa.store.repository import Repository

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 60.0  # for a file that could not be opened, as while another program holds it
# What copying tools call a file until it is whole, and what file managers leave about.
_HIDDEN_STARTS = ".", "~"
_HIDDEN_ENDS = ".tmp", ".part", ".partial", ".filepart", ".crdownload", "thumbs.db", "desktop.ini"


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
    if not path.is_dir():
        return {path: _State((found := path.stat()).st_size, found.st_mtime_ns)}
    states: dict[Path, _State] = {}
    with os.scandir(path) as entries:
        for entry in entries:
            name = entry.name.lower()
            is_hidden = name.startswith(_HIDDEN_STARTS) or name.endswith(_HIDDEN_ENDS)
            if not is_hidden and (entry.is_file() or entry.is_dir(follow_symlinks=False)):
                with suppress(FileNotFoundError):  # it was renamed just now
                    states |= _listed(Path(entry))
    return states


def watch(
    database: Database,
    repository: Repository,
    version: str | None,
    paths: Sequence[Path],
    options: ReadOptions,
    settle_seconds: float,
    maps: MapFolder | None = None,
) -> Iterator[Ingested | WaferEvent | Exception]:
    """For ever. It yields an error of the log, the model or a folder once, and waits that out."""
    follower, last_error = _Follower(database, repository, version, options, maps), None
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
    def __init__(
        self,
        database: Database,
        repository: Repository,
        version: str | None,
        options: ReadOptions,
        maps: MapFolder | None = None,
    ) -> None:
        self._database, self._repository = database, repository
        self._version, self._options, self._maps = version, options, maps
        self._artifact: Artifact | None = None
        self._seen: dict[Path, tuple[_State, float]] = {}  # and since when it has been so
        self._logged: dict[str, _State] | None = None
        self._failed: dict[Path, tuple[_State, str]] = {}  # and under which version
        self._to_screen: set[Scope] = set()

    def poll(self, paths: Sequence[Path], settle_seconds: float) -> Iterator[Ingested | WaferEvent]:
        if self._maps:  # first, as a map that is out of date must go even if the folder is away
            yield from self._maps.follow()
        yield from self._take_in(paths, settle_seconds)
        if self._to_screen:
            name, scopes = self._repository.name, sorted(self._to_screen)
            yield from screen_wafers(self._database, name, self._live(), scopes, self._maps)
            self._to_screen.clear()

    def _take_in(self, paths: Sequence[Path], settle_seconds: float) -> Iterator[Ingested]:
        """By our own clock: a copy may keep a file's time, and a share's clock may be wrong."""
        now, name = time.monotonic(), self._repository.name
        states = {file: state for path in paths for file, state in _listed(path).items()}
        self._seen = {
            file: seen if (seen := self._seen.get(file)) and seen[0] == state else (state, now)
            for file, state in states.items()
        }
        if self._logged is None:
            with self._database.reading() as connection:
                rows = files.of_model(connection, name)
            known = bulk.tuples(rows, ("path", "size", "modified"))
            self._logged = {path: _State(*state) for path, *state in known}
            # The last run may have ended before it screened them, or wrote their maps.
            here = set(map(path_name, states))
            logged = bulk.tuples(rows, ("path", "wafers"))
            self._to_screen.update(scopes_in(wafers for path, wafers in logged if path in here))
        self._forget_removed(paths)

        for file in sorted(states, key=lambda file: (states[file].modified, file)):
            state, since = self._seen[file]
            if now - since < settle_seconds or self._logged.get(path_name(file)) == state:
                continue
            artifact = self._live()
            if self._failed.get(file) == (state, artifact.version) or not _is_still(file, state):
                continue
            try:
                result = ingest(self._database, name, artifact, file, self._options)
            except LogUnavailableError:
                raise
            except Exception as error:  # one file must not stop the others
                result = unreadable(self._database, name, artifact, file, repr(error))
            if result.cause is None:
                self._logged[path_name(file)] = state
            elif _opens(file):
                self._failed[file] = state, artifact.version
            else:
                self._seen[file] = state, now + _RETRY_SECONDS
            self._to_screen.update(result.wafers)
            yield result

    def _live(self) -> Artifact:
        wanted = self._version or self._repository.live_version()
        if self._artifact is None or self._artifact.version != wanted:
            self._artifact = self._repository.load(wanted)
        return self._artifact

    def _forget_removed(self, paths: Sequence[Path]) -> None:
        """An operator clears the report of a bad file by taking the file away."""
        name = self._repository.name
        with self._database.reading() as connection:
            reported = {file["path"] for file in files.newest_files(connection, name, True, None)}
        ours = {
            each for each in reported if any(Path(each).is_relative_to(path_name(p)) for p in paths)
        }
        if ours and (gone := ours.difference(map(path_name, self._seen))):
            with self._database.writing() as connection:
                files.forget_unreadable(connection, name, gone)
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
