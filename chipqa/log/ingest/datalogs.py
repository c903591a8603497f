"""One file into the log, whole or not at all."""

import hashlib
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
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
from chipqa.core.runs import standing
from chipqa.core.same_chip import is_die
from chipqa.core.text import printable
from chipqa.files.layout import WaferLayout
from chipqa.files.routing import PassedOver, Router
from chipqa.log import decisions, files, names
from chipqa.log.database import Database, size_of
from chipqa.log.record import IDENTITY, MAX_NAME, Decider, Record, pack_columns
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import datalogs
from chipqa.log.wafers import Scope, holds
from chipqa.model.datalogs import decide_chips, differences
from chipqa.model.decision import Decisions
from chipqa.store.artifact import Artifact
from chipqa.store.products import LiveModels
from chipqa.wafer.screening import as_tested

_READ_BYTES = 2**20
_READERS, _LARGE_BYTES = 2, 128 * 2**20


class Ingested(NamedTuple):
    path: Path
    model: str | None = None  # None for another product's than the one that was named
    chips: int = 0  # as `score` counts them
    accepted: int = 0
    notes: Sequence[str] = ()
    is_copy: bool = False  # of what is in the log already
    cause: str | None = None  # why it could not be read
    wafers: Sequence[Scope] = ()  # that it has chips of
    passed_over: Sequence[PassedOver] = ()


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


def ingest(database: Database, router: Router, path: Path) -> list[Ingested]:
    """One for each model that takes some of the file, and one for what none does.

    A file that cannot be read is recorded as such. Only the log's failures are raised.
    """
    return _write_all(database, router, _read(database, router, path))


def ingest_all(database: Database, router: Router, paths: Sequence[Path]) -> Iterator[Ingested]:
    """In their order. While one is written, the next few are read, unless they are large."""
    read, ahead = partial(_read, database, router), deque[Future[list[_File]]]()
    write = partial(_write_all, database, router)
    database.migrate()
    with ThreadPoolExecutor(_READERS) as readers:
        for path in paths:
            while ahead and (len(ahead) > _READERS or _is_large(path)):
                yield from write(ahead.popleft().result())
            if _is_large(path):
                yield from write(read(path))
            else:
                ahead.append(readers.submit(copy_context().run, read, path))
        while ahead:
            yield from write(ahead.popleft().result())


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size > _LARGE_BYTES
    return False


def _read(database: Database, router: Router, path: Path) -> list[_File]:
    models = router.models
    try:
        found = path.stat()
        whole: dict[str, Any] = {"size": found.st_size, "modified": found.st_mtime_ns}
        whole["sha256"] = _sha256(path, whole["size"])
        known = {model: _known(database, models, model, path, whole) for model in models.wanted}
        if all(file.copied for file in known.values()):
            return list(known.values())
        records, passed_over = router.read(path)
        for chips in records.values():
            if chips.reading.files[0].sha256 != whole["sha256"]:
                raise InputError(f"{printable(path.name)} changed while it was being read")
            _check_names(chips)
    except (InputError, OSError) as error:
        return [_unreadable(models, path, str(error))]

    read = [
        known[model]
        if known[model].copied
        else _decided(known[model], models.artifacts[model], chips)
        for model, chips in records.items()
    ]
    if unclaimed := [each.message for each in passed_over if each.is_unclaimed]:
        rest = _unreadable(models, path, " ".join(unclaimed).removesuffix("."))
        read.append(rest._replace(result=rest.result._replace(passed_over=passed_over)))
    elif passed_over:
        notes = [each.message for each in passed_over]
        read.append(_File({}, Ingested(path, notes=notes, passed_over=passed_over)))
    return read


def _known(
    database: Database, models: LiveModels, model: str, path: Path, whole: dict[str, Any]
) -> _File:
    """What one model's part of the log has of the file already."""
    row = _row(models, model, path) | whole
    with database.reading() as connection:
        copied = files.of_model(connection, model, sha256=row["sha256"])
        earlier = files.of_model(connection, model, path=row["path"])
    beginnings = [
        number
        for number, size, sha256 in bulk.tuples(earlier, ("id", "size", "sha256"))
        if size < row["size"] and _sha256(path, size) == sha256
    ]
    result = Ingested(path, model, is_copy=bool(copied["id"]), wafers=scopes_in(copied["wafers"]))
    return _File(row, result, copied["id"], beginnings)


def _row(models: LiveModels, model: str, path: Path) -> dict[str, Any]:
    return {"model": model, "version": models.artifacts[model].version, "path": path_name(path)}


def _unreadable(models: LiveModels, path: Path, cause: str) -> _File:
    """It is recorded under some model, though it may be of none."""
    model = models.fallback or models.wanted[0]
    return _File(_row(models, model, path), Ingested(path, model, cause=printable(cause)))


def _decided(file: _File, artifact: Artifact, chips: Chips) -> _File:
    chips = as_tested(chips)
    decided = decide_chips(artifact.model, chips)
    stands = standing(chips.identity, chips.tester.bad, lambda: ~decided.accepted).records
    notes = [*map(printable, [*chips.reading.notes, *differences(artifact.model, chips)])]
    count, accepted = len(stands), int(decided.accepted[stands].sum())
    tests = tuple(test.name for test in chips.tests)
    decider = Decider(file.row["model"], artifact.version, artifact.model.threshold, tests)
    return file._replace(
        row=file.row | {"chips": count, "accepted": accepted, "notes": "\n".join(notes)},
        result=file.result._replace(chips=count, accepted=accepted, notes=notes),
        passes=list(_passes(decider, chips, decided)),
    )


def _write_all(database: Database, router: Router, read: Sequence[_File]) -> list[Ingested]:
    return [_write(database, router, file) if file.result.model else file.result for file in read]


def _write(database: Database, router: Router, file: _File) -> Ingested:
    row, result, copied, beginnings, passes = file
    size = sum(size_of(each.records) for each in passes)
    with database.writing(size, after_others=bool(passes)) as connection:
        if result.cause:
            files.record(connection, **row, cause=result.cause)
            return result
        _withdraw(connection, beginnings)
        for model in router.models.wanted:
            files.forget_unreadable(connection, model, [row["path"]])
        if copied:
            if router.options.layout is not None:
                _restate_geometry(connection, copied, router.given_axes)
            return result
        is_new, wafers = _add(connection, row, passes)
    result = result if is_new else Ingested(result.path, result.model, is_copy=True)
    return result._replace(wafers=wafers)


def scopes_in(stored: Iterable[str]) -> list[Scope]:
    """From the `wafers` of logged files."""
    return sorted({Scope(*keys) for text in stored for keys in orjson.loads(text)})


def unreadable(database: Database, router: Router, path: Path, cause: str) -> Ingested:
    return _write(database, router, _unreadable(router.models, path, cause))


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
    connection: sql.Connection, file_ids: Sequence[int], stated: WaferLayout
) -> None:
    """A wafer that was logged with no axes, or wrong ones, must still be able to get its map."""
    ids = connection.scalars(sql.select(datalogs.c.id).where(datalogs.c.file.in_(file_ids))).all()
    for number, datalog in names.datalogs_of(connection, ids).items():
        text = names.as_row(stated.overruling(datalog))["geometry"]
        if text != names.as_row(datalog)["geometry"]:
            bulk.update(connection, datalogs, {"id": [number], "geometry": [text]})
            decisions.outdate_screenings(connection, number)


def _withdraw(connection: sql.Connection, file_ids: Sequence[int]) -> None:
    for datalog in connection.execute(datalogs.select().where(datalogs.c.file.in_(file_ids))).all():
        decisions.withdraw(connection, datalog)
        file = connection.execute(schema.files.select().filter_by(id=datalog.file)).one()
        for scope in scopes_in([file.wafers]):
            holds.end_since(connection, file.model, scope, file.time)
