"""Format 3 had no runs, and kept in each decision's row whether it stood.

Every id stays, and so do the blocks of scores. What stood is copied, and not worked out anew.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
import sqlalchemy as sql

from chipqa.core.copies import opening
from chipqa.core.specs import TestSpec
from chipqa.log import datalogs, keys, requests, units
from chipqa.log.dispositions import releases
from chipqa.log.dispositions.records import Said
from chipqa.log.errors import LogDamagedError
from chipqa.log.keys import Names
from chipqa.log.logged import Logged
from chipqa.log.outcomes import Sent
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState
from chipqa.log.units import Scope, Totals
from chipqa.model.decision import ACCEPTS

_STEP_ROWS, _STEP_DECISIONS = 500, 10_000

Mover = Callable[[sql.Connection, Sequence[Any]], None]


def _old(name: str) -> str:
    return f"chipqa_3_{name}"


def set_aside(connection: sql.Connection) -> None:
    """Renames the old tables. Their indexes go, which frees their names and their space."""
    connection.exec_driver_sql("DROP VIEW IF EXISTS chipqa_chips")
    connection.exec_driver_sql("DROP TABLE chipqa_lots")
    listing = "SELECT name FROM sqlite_master WHERE type = 'index' AND name"
    if connection.dialect.name != "sqlite":
        listing = (
            "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND indexname"
        )
    for name in (*_MOVERS, "matches"):
        for index in connection.scalars(sql.text(f"{listing} LIKE 'chipqa_{name}_by_%'")).all():
            connection.exec_driver_sql(f"DROP INDEX {index}")
        connection.exec_driver_sql(f"ALTER TABLE chipqa_{name} RENAME TO {_old(name)}")
    for index in schema.blocks.indexes:  # a restored backup has none
        index.create(connection, checkfirst=True)
    connection.exec_driver_sql(f"CREATE INDEX {_old('by_file')} ON {_old('datalogs')} (file)")


def _move(name: str, mover: Mover, connection: sql.Connection) -> bool:
    most = _STEP_DECISIONS if name in ("decisions", "outcomes") else _STEP_ROWS
    rows = connection.exec_driver_sql(f"SELECT * FROM {_old(name)} ORDER BY id LIMIT {most}").all()
    if rows:
        mover(connection, rows)
        connection.exec_driver_sql(f"DELETE FROM {_old(name)} WHERE id <= {rows[-1].id}")
    return bool(rows)


def _columns(rows: Sequence[Any]) -> dict[str, list[Any]]:
    return dict(zip(rows[0]._fields, map(list, zip(*rows, strict=True)), strict=True))


def _insert(connection: sql.Connection, table: sql.Table, columns: dict[str, Any]) -> None:
    """Inserts those of the columns that the table still has."""
    bulk.insert(
        connection, {table.c[name]: own for name, own in columns.items() if name in table.c}
    )


def _move_files(connection: sql.Connection, rows: Sequence[Any]) -> None:
    first, last, own = rows[0].id, rows[-1].id, defaultdict(list)
    select = f"SELECT file, id FROM {_old('datalogs')} WHERE file BETWEEN {first} AND {last}"
    for file, datalog in connection.exec_driver_sql(select):
        own[file].append(datalog)
    texts = [None if row.cause else orjson.dumps(own[row.id]).decode() for row in rows]
    _insert(connection, schema.files, _columns(rows) | {"datalogs": texts})


def _move_decisions(connection: sql.Connection, rows: Sequence[Any]) -> None:
    columns, groups = _columns(rows), defaultdict[tuple[str, int | None], list[int]](list)
    for at, row in enumerate(rows):
        groups[row.model, row.datalog].append(at)
    chip_keys, runs = [""] * len(rows), [0] * len(rows)
    for (model, datalog), positions in groups.items():
        own = [rows[at] for at in positions]
        names = Names(*keys.taken((columns[name] for name in keys.NAMES), positions))
        numbers = [row.chip for row in own]  # for those with no name
        if datalog:
            found = keys.of_datalog(model, names, datalog, numbers)
        else:
            found = keys.of_requests(model, names, numbers)
        in_runs = _runs(connection, model, datalog, own)
        for at, key, run in zip(positions, found, in_runs, strict=True):
            chip_keys[at], runs[at] = key, run
    new = {"chip_key": chip_keys, "run": runs, "is_trial": False}
    _insert(
        connection,
        schema.decisions,
        columns | new | {"id_lot": keys.id_lots(columns["lot_key"], columns["id_key"])},
    )

    odd = [
        (row.id, row.superseded, bool(row.first_accepted), row.overruled)
        for row in rows
        if not row.why
        and (row.superseded or row.overruled or row.first_accepted != ACCEPTS[row.reason])
    ]
    if odd:
        requests.store(connection, *map(list, zip(*odd, strict=True)))
    sent = {schema.decisions.c.id: columns["chip"], schema.decisions.c.chip_key: chip_keys}
    joins = f"JOIN {_old('matches')} AS old ON old.chip = sent.id AND old.verdict > 0"
    links = bulk.look_up(connection, sent, ["sent.chip_key", "old.outcome", "old.verdict"], joins)
    bulk.insert(
        connection, dict(zip(schema.matches.c, links, strict=True)), "ON CONFLICT DO NOTHING"
    )


def _runs(
    connection: sql.Connection, model: str, datalog: int | None, rows: Sequence[Any]
) -> list[int]:
    """Returns each decision's run, and counts it in its unit, whose revision is its last id."""
    scopes = [Scope.of(_text(row.lot_key), _text(row.wafer_key), datalog) for row in rows]
    spellings = {scope: (row.lot, row.wafer) for scope, row in zip(scopes, rows, strict=True)}
    found = {scope: unit for scope, (unit, _) in units.named(connection, model, spellings).items()}
    run = schema.runs.c
    theirs = bulk.among(connection, run.unit, (unit.id for unit in found.values()))
    select = sql.select(run.unit, run.id).where(theirs, run.datalog == datalog)
    by_unit = dict(zip(*bulk.fetch(connection, select), strict=True))
    of_datalog = f"SELECT file FROM {_old('datalogs')} WHERE id = {datalog}"
    file = connection.exec_driver_sql(of_datalog).scalar() if datalog else None
    runs = units.add_runs(
        connection, [u for u in found.values() if u.id not in by_unit], datalog, file
    )
    bulk.update(connection, {run.id: list(runs.values()), run.state: int(RunState.logged)})
    for scope, row in zip(scopes, rows, strict=True):
        unit = found[scope]
        if not row.why and row.id > unit.newest:
            unit = unit._replace(revision=row.id, newest=row.id, time=row.time)
        if not row.superseded:
            chip = Totals.of_chip(ACCEPTS.item(row.reason), row.first_accepted, row.overruled)
            unit = unit.with_totals(unit.totals.plus(chip))
        found[scope] = unit
    units.save(connection, list(found.values()))
    return [runs.get(scope) or by_unit[found[scope].id] for scope in scopes]


def _text(stored: str) -> str:
    return stored.replace(schema.NUL, "\0")


def _move_datalogs(connection: sql.Connection, rows: Sequence[Any]) -> None:
    unstated = {"own_axes": "{}", "is_cut": False, "opening": ""}
    _insert(connection, schema.datalogs, _columns(rows) | unstated)
    found = datalogs.of_ids(connection, (row.id for row in rows))
    for row in rows:
        first, tests = Logged.of_ids(connection, [row.first_decision]), found[row.id].tests
        if first.datalog == [row.id]:  # else it is pruned
            with suppress(LogDamagedError):  # whoever reads those scores is told
                record = first.chips(
                    connection, [*map(TestSpec, tests)], first.identity(connection)
                )
                own = schema.datalogs.update().filter_by(id=row.id)
                connection.execute(own.values(opening=opening(record)))


def _move_wafers(connection: sql.Connection, rows: Sequence[Any]) -> None:
    for row in rows:
        scope = Scope(_text(row.lot_key), _text(row.wafer_key), row.datalog)
        unit, _ = units.named(connection, row.model, {scope: (row.lot_key, row.wafer_key)})[scope]
        units.save(
            connection, [unit._replace(pruned=bool(row.pruned), revision=unit.revision or 1)]
        )
        own = {name: value for name, value in row._asdict().items() if name in schema.screenings.c}
        new = {"unit": unit.id, "revision": row.newest, "models": row.model}
        connection.execute(schema.screenings.insert(), own | new)
        kept = {"id": row.id, "time": row.time, "version": row.version, "file": row.file}
        connection.execute(schema.limits.insert(), kept | {"unit": unit.id})


def _move_holds(connection: sql.Connection, rows: Sequence[Any]) -> None:
    columns = _columns(rows)
    numbers = [
        row.reason and releases.record(connection, [row], Said(_text(row.reason)), row.ended)
        for row in rows
    ]
    lapsed = [None if row.reason else row.ended for row in rows]
    new = {"models": columns["model"], "release": numbers, "lapsed": lapsed}
    _insert(connection, schema.holds, columns | new)


def _move_outcomes(connection: sql.Connection, rows: Sequence[Any]) -> None:
    columns = _columns(rows)
    names = Names(*(columns[name] for name in keys.NAMES))
    contents = Sent([], names, columns["stage"], columns["verdict"]).contents()
    is_open = [(bool(row.early) or not row.fits) and row.fits <= 1 for row in rows]
    new = {"content": contents, "is_open": is_open}
    _insert(connection, schema.outcomes, columns | new)


_MOVERS: dict[str, Mover] = {
    "files": _move_files,
    "decisions": _move_decisions,
    "datalogs": _move_datalogs,
    "wafers": _move_wafers,
    "holds": _move_holds,
    "outcomes": _move_outcomes,
}
MOVERS: dict[str, Callable[[sql.Connection], bool]] = {
    **{_old(name): partial(_move, name, mover) for name, mover in _MOVERS.items()},
    _old("matches"): lambda _: False,  # they went with the decisions
}
COUNTS = dict.fromkeys(map(_old, ("decisions", "outcomes")), "count(*)")
