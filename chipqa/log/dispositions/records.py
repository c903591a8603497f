"""The table of dispositions. One stands until a later row undoes it."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Self, TypeVar

import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.signature import Signature
from chipqa.core.text import printable, storable
from chipqa.log.errors import NotReadyError
from chipqa.log.query import to_datetime
from chipqa.log.results import Disposition
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import dispositions
from chipqa.log.units import Extent, Scope
from chipqa.wafer.dispositions import Ink

_ROW, _UNDO = dispositions.c, dispositions.alias("undo").c
_UNDONE = sql.select(_UNDO.id).where(_UNDO.undoes == _ROW.id).scalar_subquery()
_LISTS = "scopes", "dies", "holds", "sha256s", "datalogs"
_Value = TypeVar("_Value")


class Said(NamedTuple):
    """Why, and by whom."""

    reason: str
    by: str | None = None
    account: str | None = None

    @classmethod
    def of(cls, reason: str, by: str | None, account: str | None) -> Self:
        if not reason.strip():
            raise InputError(f"{parameter('reason')} must say why")
        signature = Signature.of(by, account)
        return cls(storable(reason.strip()), signature.by, signature.account)

    def clause(self, done: str) -> str:
        """What was done, and why. It may go to a chat or a customer, so it has no account."""
        by = f" by {self.by}" if self.by else ""
        return printable(f"{done}{by}: {' '.join(self.reason.split()).removesuffix('.')}")


class Record(NamedTuple):
    """A row of the table, before it has its id."""

    action: str
    message: str
    said: Said
    scopes: list[Extent]
    models: Collection[str] = ()
    lot: str | None = None  # as they were spelt
    wafer: str | None = None
    file: str | None = None
    dies: Collection[tuple[int, int]] = ()
    holds: Collection[int] = ()
    sha256s: Collection[str] = ()
    datalogs: Collection[int] = ()
    undoes: int | None = None

    @property
    def lots(self) -> list[Scope]:
        return sorted({extent.scope.lot for extent in self.scopes})

    def covers(self, scope: Scope) -> bool:
        return not set(Extent.around(scope)).isdisjoint(self.scopes)

    def is_of(self, models: Iterable[str] | None) -> bool:
        """Whether it is of any of these models. None stands for any."""
        return models is None or not set(self.models).isdisjoint(models)

    def as_ink(self) -> Ink:
        (extent,) = self.scopes
        message = self.said.clause("It was inked") + "."
        lot, wafer = extent.lot_key or None, extent.wafer_key or None
        return Ink(lot, wafer, self.file, list(self.dies), message)


class Stored(NamedTuple):
    id: int
    time: int
    undone: int | None
    record: Record

    def listed(self) -> Disposition:
        record = self.record
        action: Any = record.action
        return Disposition(
            id=self.id,
            time=to_datetime(self.time),
            action=action,
            message=record.message,
            reason=record.said.reason,
            by=record.said.by,
            account=record.said.account,
            lot=record.lot,
            wafer=record.wafer,
            file=record.file,
            dies=list(map(list, record.dies)),
            holds=list(record.holds),
            undoes=record.undoes,
            undone=self.undone,
        )


def add(connection: sql.Connection, record: Record, now: int | None = None) -> int:
    """Adds a disposition, under the write lock, and returns its id."""
    if record.undoes and of_ids(connection, [record.undoes])[record.undoes].undone:
        raise NotReadyError("somebody else has just undone that")
    row = record._asdict()
    row |= row.pop("said")._asdict() | {name: _as_json(list(row[name])) for name in _LISTS}
    row |= {"id": bulk.next_id(connection, dispositions), "time": now or time.time_ns()}
    row |= {"models": ",".join(sorted(record.models)), "message": printable(record.message)}
    row["lot_key"] = the_only(extent.lot_key for extent in record.scopes)
    connection.execute(dispositions.insert(), row)
    return int(row["id"])


def the_only(values: Iterable[_Value]) -> _Value | None:
    """The value that they all have."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _as_json(value: object) -> str:
    return orjson.dumps(value, default=tuple).decode()


def _find(connection: sql.Connection, *conditions: Any) -> list[Stored]:
    """Oldest first."""
    found = []
    select = sql.select(dispositions, _UNDONE.label("undone")).where(*conditions)
    for row in connection.execute(select.order_by(_ROW.id)):
        own = {name: getattr(row, name) for name in Record._fields if name != "said"}
        own |= {name: orjson.loads(own[name]) for name in _LISTS}
        own["scopes"] = list(map(Extent._make, own["scopes"]))
        own["dies"] = list(map(tuple, own["dies"]))
        own |= {
            "models": row.models.split(",") if row.models else [],
            "said": Said(row.reason, row.by, row.account),
        }
        found.append(Stored(row.id, row.time, row.undone, Record(**own)))
    return found


def is_an_id(number: int) -> bool:
    """A database refuses to look for a number that its columns cannot hold."""
    return 0 < number < 2**63


def of_ids(connection: sql.Connection, ids: Iterable[int | None]) -> dict[int, Stored]:
    wanted = set(ids) - {None}
    found = _find(connection, bulk.among(connection, _ROW.id, wanted)) if wanted else []
    return {each.id: each for each in found}


def standing(connection: sql.Connection, action: str, lot_keys: Iterable[str]) -> list[Stored]:
    in_lots = bulk.among(connection, _ROW.lot_key, set(lot_keys))
    return _find(connection, in_lots, _ROW.action == action, _UNDONE.is_(None))


class Scraps:
    """The scraps that stand in some lots."""

    def __init__(self, connection: sql.Connection, lot_keys: Iterable[str]) -> None:
        self._by_extent = defaultdict[Extent, list[Stored]](list)
        for each in standing(connection, "scrap", lot_keys):
            self._by_extent[each.record.scopes[0]].append(each)

    def on(self, extent: Extent, file: str | None, models: Iterable[str] | None) -> Stored | None:
        """A wafer's scrap, or its whole lot's. A file tells apart the wafers of one scope."""
        for own in extent, Extent(extent.lot_key, None, extent.datalog):
            for each in self._by_extent.get(own, ()):
                if each.record.file in (None, file) and each.record.is_of(models):
                    return each
        return None


def in_lot(connection: sql.Connection, lot_key: str) -> list[Stored]:
    """A lot's dispositions, with those that may be of it among other lots."""
    of_several = _ROW.lot_key.is_(None) & _ROW.scopes.contains(_as_json(lot_key), autoescape=True)
    return _find(connection, (_ROW.lot_key == lot_key) | of_several)


def of_file(connection: sql.Connection, sha256s: Collection[str]) -> list[Stored]:
    """A file's withdrawals, and their undos."""
    found = _find(connection, _ROW.action == "withdraw") if sha256s else []
    own = [each for each in found if set(each.record.sha256s).intersection(sha256s)]
    return [*own, *of_ids(connection, (each.undone for each in own)).values()]


def lots_since(connection: sql.Connection, first: int) -> set[Scope]:
    """The lots that the dispositions from this id concern."""
    return {lot for each in _find(connection, _ROW.id >= first) for lot in each.record.lots}
