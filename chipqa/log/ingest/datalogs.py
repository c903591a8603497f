"""One file into the log, whole or not at all."""

import hashlib
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, Datalog
from chipqa.core.same_chip import is_die, last_records
from chipqa.core.text import printable
from chipqa.files.layout import Layout
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import read_records
from chipqa.log import decisions, files, names
from chipqa.log.database import Database, size_of
from chipqa.log.record import IDENTITY, MAX_NAME, Decider, Record, pack_columns
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import datalogs
from chipqa.log.wafers import Scope, holds
from chipqa.model.datalogs import decide_chips, differences
from chipqa.model.decision import Decisions
from chipqa.store.artifact import Artifact
from chipqa.wafer.screening import as_tested

_READ_BYTES = 2**20
_READERS, _LARGE_BYTES = 2, 128 * 2**20


class Ingested(NamedTuple):
    path: Path
    chips: int = 0  # as `score` counts them
    accepted: int = 0
    notes: Sequence[str] = ()
    is_copy: bool = False  # of what is in the log already
    cause: str | None = None  # why it could not be read
    wafers: Sequence[Scope] = ()  # that it has chips of


class _Pass(NamedTuple):
    """A datalog of the file, ready to be written."""

    row: dict[str, Any]
    records: list[Record]
    wafers: list[tuple[str, str]]  # the keys of each one's lot and of itself


class _File(NamedTuple):
    """As it was read, before anything is written."""

    row: dict[str, Any]
    result: Ingested
    copied: Sequence[int] = ()  # the logged files that have the same bytes
    beginnings: Sequence[int] = ()  # those that were logged while it was still being written
    passes: Sequence[_Pass] = ()


def ingest(
    database: Database, model: str, artifact: Artifact, path: Path, options: ReadOptions
) -> Ingested:
    """A file that cannot be read is recorded as such. Only the log's failures are raised."""
    return _write(database, options, _read(database, model, artifact, options, path))


def ingest_all(
    database: Database, model: str, artifact: Artifact, paths: Sequence[Path], options: ReadOptions
) -> Iterator[Ingested]:
    """In their order. While one is written, the next few are read, unless they are large."""
    read, ahead = partial(_read, database, model, artifact, options), deque[Future[_File]]()
    database.migrate()
    with ThreadPoolExecutor(_READERS) as readers:
        for path in paths:
            while ahead and (len(ahead) > _READERS or _is_large(path)):
                yield _write(database, options, ahead.popleft().result())
            if _is_large(path):
                yield _write(database, options, read(path))
            else:
                ahead.append(readers.submit(copy_context().run, read, path))
        while ahead:
            yield _write(database, options, ahead.popleft().result())


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size > _LARGE_BYTES
    return False


def _read(
    database: Database, model: str, artifact: Artifact, options: ReadOptions, path: Path
) -> _File:
    row: dict[str, Any] = {"model": model, "version": artifact.version, "path": path_name(path)}
    try:
        found = path.stat()
        whole: dict[str, Any] = row | {"size": found.st_size, "modified": found.st_mtime_ns}
        whole["sha256"] = _sha256(path, whole["size"])
        with database.reading() as connection:
            copied = files.of_model(connection, model, sha256=whole["sha256"])
            earlier = files.of_model(connection, model, path=whole["path"])
        beginnings = [
            number
            for number, size, sha256 in bulk.tuples(earlier, ("id", "size", "sha256"))
            if size < whole["size"] and _sha256(path, size) == sha256
        ]
        if copied["id"]:
            result = Ingested(path, is_copy=True, wafers=scopes_in(copied["wafers"]))
            return _File(whole, result, copied["id"], beginnings)
        chips = read_records(path, Expected.by(artifact), options)
        if chips.reading.files[0].sha256 != whole["sha256"]:
            raise InputError(f"{printable(path.name)} changed while it was being read")
        _check_names(chips)
    except (InputError, OSError) as error:
        return _File(row, Ingested(path, cause=printable(str(error))))

    chips = as_tested(chips)
    decided = decide_chips(artifact.model, chips)
    stands = last_records(chips.identity, chips.tester.bad) == np.arange(len(chips))
    notes = [*map(printable, [*chips.reading.notes, *differences(artifact.model, chips)])]
    result = Ingested(path, int(stands.sum()), int(decided.accepted[stands].sum()), notes)
    whole |= {"chips": result.chips, "accepted": result.accepted, "notes": "\n".join(notes)}
    tests = tuple(test.name for test in chips.tests)
    decider = Decider(model, artifact.version, artifact.model.threshold, tests)
    return _File(whole, result, (), beginnings, list(_passes(decider, chips, decided)))


def _write(database: Database, options: ReadOptions, file: _File) -> Ingested:
    row, result, copied, beginnings, passes = file
    size = sum(size_of(each.records) for each in passes)
    with database.writing(size, after_others=bool(passes)) as connection:
        if result.cause:
            files.record(connection, **row, cause=result.cause)
            return result
        _withdraw(connection, beginnings)
        if copied:
            _restate_geometry(connection, copied, options)
            files.forget_unreadable(connection, row["model"], [row["path"]])
            return result
        is_new, wafers = _add(connection, row, passes)
    return (result if is_new else Ingested(result.path, is_copy=True))._replace(wafers=wafers)


def scopes_in(stored: Iterable[str]) -> list[Scope]:
    """From the `wafers` of logged files."""
    return sorted({Scope(*keys) for text in stored for keys in orjson.loads(text)})


def unreadable(
    database: Database, model: str, artifact: Artifact, path: Path, cause: str
) -> Ingested:
    file = {"model": model, "version": artifact.version, "path": path_name(path)}
    with database.writing() as connection:
        files.record(connection, **file, cause=printable(cause))
    return Ingested(path, cause=printable(cause))


def path_name(path: Path) -> str:
    return printable(str(path.absolute()))


def _sha256(path: Path, size: int) -> str:
    """Of its first so many bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while part := file.read(min(_READ_BYTES, size - file.tell())):
            digest.update(part)
    return digest.hexdigest()


def _check_names(chips: Chips) -> None:
    origin = chips.reading.files[0].name
    for field in IDENTITY:
        for value in chips.identity[field].values:
            if len(value) > MAX_NAME if type(value) is str else not -(2**31) <= value < 2**31:
                raise InputError(f"{origin} has a {field} too long to log: {str(value)[:20]!r}...")


def _passes(decider: Decider, chips: Chips, decided: Decisions) -> Iterator[_Pass]:
    of_chips, die = chips.identity["datalog"], is_die(chips.identity, chips.tester.bad)
    for code in np.unique(of_chips.codes).tolist():
        own = of_chips.codes == code
        yield _pass(decider, of_chips.values[code], chips.take(own), decided.take(own), die[own])


def _pass(
    decider: Decider, datalog: Datalog, chips: Chips, decided: Decisions, die: Flags
) -> _Pass:
    fields = (field for field in (*IDENTITY, "retest") if field in chips.identity)
    columns = {field: chips.identity[field].tolist() for field in fields}
    columns["passed"] = Coded.of(chips.tester.good.tolist()).only(chips.tester.given).tolist()
    columns |= {"bin": chips.bins.tolist(), "soft_bin": chips.soft_bins.tolist()}
    lot = chips.identity["lot"][int(die.argmin())]
    row = names.as_row(datalog) | {
        "model": decider.model,
        "lot_of_parts": None if die.all() else names.key_of(lot or ""),
    }
    # The same whatever the model knows, and however the datalog was named or packed.
    stated = [datalog.started, datalog.step, datalog.earlier_runs, len(chips)]
    digest = hashlib.sha256(orjson.dumps([*stated, *map(columns.get, IDENTITY), columns["bin"]]))
    for at in sorted(range(len(decider.tests)), key=decider.tests.__getitem__):
        if not np.isnan(scores := chips.scores[:, at]).all():
            digest.update(np.where(np.isnan(scores), np.nan, scores).tobytes())
    digest.update(chips.tester.bad.tobytes())
    records = pack_columns(decider, chips.scores, decided, columns, None)
    spelt = set(zip(*(chips.identity[field].tolist() for field in ("lot", "wafer")), strict=True))
    wafers = [(names.key_of(lot or ""), names.key_of(wafer or "")) for lot, wafer in spelt]
    return _Pass(row | {"digest": digest.hexdigest()}, records, wafers)


def _add(
    connection: sql.Connection, file: dict[str, Any], passes: Sequence[_Pass]
) -> tuple[bool, list[Scope]]:
    """Returns whether any of its datalogs was new, and its wafers."""
    number, records, scopes = files.record(connection, **file), list[Record](), set[Scope]()
    first = bulk.next_id(connection, schema.decisions)
    for row, own, wafers in passes:
        same = (datalogs.c[name] == row[name] for name in ("digest", "model"))
        datalog = connection.scalar(sql.select(datalogs.c.id).where(*same).limit(1))
        if not datalog:
            count, datalog = sum(record.chips for record in own), bulk.next_id(connection, datalogs)
            span = {"first_decision": first, "last_decision": first + count - 1}
            row = row | span | {"id": datalog, "file": number}
            bulk.insert(connection, datalogs, {name: [value] for name, value in row.items()})
            records += [r._replace(rows=r.rows | {"datalog": [datalog] * r.chips}) for r in own]
            first += count
        scopes.update(Scope.of(*keys, datalog) for keys in wafers)
    text = orjson.dumps(list(map(tuple, sorted(scopes)))).decode()
    bulk.update(connection, schema.files, {"id": [number], "wafers": [text]})
    decisions.add(connection, records, [time.time_ns()] * len(records))
    return bool(records), sorted(scopes)


def _restate_geometry(
    connection: sql.Connection, file_ids: Sequence[int], options: ReadOptions
) -> None:
    """A wafer that was logged with no axes, or wrong ones, must still be able to get its map."""
    if options.layout is None:
        return
    stated = Layout.stated(Path(options.layout)).wafer
    ids = connection.scalars(sql.select(datalogs.c.id).where(datalogs.c.file.in_(file_ids))).all()
    for number, datalog in names.datalogs_of(connection, ids).items():
        if (geometry := stated.over(datalog.geometry)) != datalog.geometry:
            text = names.as_row(replace(datalog, geometry=geometry))["geometry"]
            bulk.update(connection, datalogs, {"id": [number], "geometry": [text]})
            decisions.outdate_screenings(connection, number)


def _withdraw(connection: sql.Connection, file_ids: Sequence[int]) -> None:
    for datalog in connection.execute(datalogs.select().where(datalogs.c.file.in_(file_ids))).all():
        decisions.withdraw(connection, datalog)
        file = connection.execute(schema.files.select().filter_by(id=datalog.file)).one()
        for scope in scopes_in([file.wafers]):
            holds.end_since(connection, file.model, scope, file.time)
