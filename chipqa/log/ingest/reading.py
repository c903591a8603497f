"""One file, read and decided, before anything is written."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.chips import Chips
from chipqa.core.copies import copies_among
from chipqa.core.errors import InputError
from chipqa.core.runs import standing
from chipqa.core.text import printable
from chipqa.files import formats
from chipqa.files.layout import WaferLayout
from chipqa.files.routing import PassedOver, Router
from chipqa.files.salvage import Remains, remains_of
from chipqa.log import files, keys
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.files import path_name
from chipqa.log.keys import Names
from chipqa.log.record import IDENTITY, MAX_NAME, Decider
from chipqa.log.sql import schema
from chipqa.log.units import Scope
from chipqa.model.datalogs import decide_chips, differences
from chipqa.model.decision import Decisions
from chipqa.wafer.screening import as_tested

_READ_BYTES = 2**20


class Ingested(NamedTuple):
    """What became of a file, for one model."""

    path: Path
    model: str | None = None  # None for another product's than the one that was named
    chips: int = 0  # as `score` counts them
    accepted: int = 0
    notes: Sequence[str] = ()
    is_copy: bool = False  # of what is in the log already
    cause: str | None = None  # why it could not be read
    is_withdrawn: bool = False  # so it was not taken in


class Source(NamedTuple):
    """A file as it was found. The fields are columns of the files' table."""

    path: str
    size: int | None = None
    modified: int | None = None
    sha256: str | None = None

    @classmethod
    def of(cls, path: Path) -> Self:
        found = path.stat()
        return cls(path_name(path), found.st_size, found.st_mtime_ns)

    def hashed(self, path: Path) -> Self:
        return self._replace(sha256=self.sha256 or sha256(path, self.size or 0))


class Part(NamedTuple):
    """One datalog of a file."""

    records: Chips
    decided: Decisions
    names: Names


class Decided(NamedTuple):
    """All that one model takes of a file."""

    decider: Decider
    parts: list[Part]
    result: Ingested
    model_axes: WaferLayout


class Original(NamedTuple):
    """The logged file that another is a copy of."""

    file: int
    path: str
    scopes: list[Scope]


@dataclass(frozen=True)
class File:
    path: Path
    source: Source
    decided: Sequence[Decided] = ()
    copied: dict[str, Original] = field(default_factory=dict)  # by model, if it has these bytes
    passed_over: Sequence[PassedOver] = ()
    cause: str | None = None  # why it could not be read
    remains: Remains = field(default_factory=Remains)  # of one that could not be read
    written: tuple[int | None, str | None] = None, None  # its size and hash, less NULs at its end


def read(database: Database, router: Router, path: Path) -> File:
    """Reads and decides a file. Only the log's failures are raised."""
    source = Source(path_name(path))
    try:
        source, copied = Source.of(path), {}
        with database.reading() as connection:
            same_size = sql.select(schema.files.c.id).where(schema.files.c.size == source.size)
            may_be_known = connection.scalar(same_size.where(files.IS_LOGGED).limit(1))
        if may_be_known:  # else it is hashed once, as it is read
            source = source.hashed(path)
            with database.reading() as connection:
                copied = dict(_copied(connection, source, router.models.wanted))
        if len(copied) == len(router.models.wanted):
            return File(path, source, copied=copied)
        records, passed_over = router.read(path)
        if Source.of(path) != source._replace(sha256=None):
            raise InputError(f"{printable(path.name)} changed while it was being read")
        for chips in records.values():
            source = source._replace(sha256=chips.reading.files[0].sha256)
        source = source.hashed(path)
        decided = [_decided(path, router, m, records[m]) for m in records if m not in copied]
        return File(path, source, decided, copied, passed_over)
    except LogUnavailableError:
        raise
    except Exception as error:  # one file must not stop the others
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
    return unreadable(router, path, source, cause)


def unreadable(router: Router, path: Path, source: Source, cause: str) -> File:
    written = source.size, source.sha256
    with suppress(OSError):
        source, size = source.hashed(path), _size_before_nuls(path)
        written = size, source.sha256 if size == source.size else sha256(path, size)
    found = remains(router, path)
    return File(path, source, cause=printable(cause), remains=found, written=written)


def _size_before_nuls(path: Path) -> int:
    """A copy may get its full size first, and a power cut may leave the end unwritten."""
    size = 0
    with path.open("rb") as file:
        while part := file.read(_READ_BYTES):
            if written := len(part.rstrip(b"\0")):
                size = file.tell() - len(part) + written
    return size


def remains(router: Router, path: Path) -> Remains:
    return remains_of(path, router.options.encoding, router.layouts.values())


def _copied(
    connection: sql.Connection, source: Source, models: Sequence[str]
) -> Iterator[tuple[str, Original]]:
    """The models that have logged these bytes, and nothing else under this name since then."""
    row = schema.files.c
    select = sql.select(*row["id", "model", "path", "sha256", "datalogs"]).where(files.IS_LOGGED)
    select = select.where((row.sha256 == source.sha256) | (row.path == source.path))
    found = connection.execute(select).all()
    for model in models:
        own = [each for each in found if each.model == model]
        last = max(own, key=lambda each: (each.path == source.path, each.id), default=None)
        # Release 0.3.0 recorded a corrected file with no datalogs, as it took that for a copy.
        if last and last.sha256 == source.sha256 and last.datalogs != "[]":
            yield model, Original(last.id, last.path, files.scopes_in(connection, [last.datalogs]))


def _decided(path: Path, router: Router, model: str, records: Chips) -> Decided:
    artifact = router.models.artifacts[model]
    _check_names(records)
    records = as_tested(records)
    if copies := copies_among(records):
        records = records.take(~records.identity["datalog"].where(copies.__contains__))
    decided, identity = decide_chips(artifact.model, records), records.identity
    stands = standing(identity, records.tester.bad, lambda: ~decided.accepted).records
    notes = [*map(printable, [*records.reading.notes, *differences(artifact.model, records)])]
    parts, codes = [], identity["datalog"].codes
    for code in np.unique(codes).tolist():
        rows = np.flatnonzero(codes == code)
        own = slice(rows[0], rows[-1] + 1)
        chips = records.take(own)
        parts.append(
            Part(chips, decided.take(own), keys.in_datalog(chips.identity, chips.tester.bad))
        )
    tests = tuple(test.name for test in records.tests)
    decider = Decider(model, artifact.version, artifact.model.threshold, tests)
    accepted = int(decided.accepted[stands].sum())
    result = Ingested(path, model, len(stands), accepted, notes)
    return Decided(decider, parts, result, router.model_axes[model])


def _check_names(chips: Chips) -> None:
    origin = chips.reading.files[0].name
    for name in IDENTITY:
        for value in chips.identity[name].values:
            if len(value) > MAX_NAME if type(value) is str else not -(2**31) <= value < 2**31:
                raise InputError(f"{origin} has a {name} too long to log: {str(value)[:20]!r}...")


def sha256(path: Path, size: int) -> str:
    """The checksum of the file's first so many bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while part := file.read(min(_READ_BYTES, size - file.tell())):
            digest.update(part)
    return digest.hexdigest()


def starts_with(path: Path, size: int | None, digest: str | None) -> bool:
    """Whether it begins with the bytes of a file that had this size and hash."""
    with suppress(OSError):
        return size is not None and size <= path.stat().st_size and sha256(path, size) == digest
    return False


def holds_start(path: Path, size: int | None, digest: str | None) -> bool:
    """As `starts_with`, for it or any file that is packed in it."""
    with suppress(OSError), closing(formats.members_before_damage(path)) as members:
        packed = (member for member in members if member != path)
        return any(starts_with(each, size, digest) for each in chain([path], packed))
    return False
