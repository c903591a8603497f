"""Which logged chips are screened together."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import datalogs, decisions

_ROW = decisions.c


class Scope(NamedTuple):
    """A wafer, or the chips of a lot that name none, by their keys. An empty key names nothing."""

    lot_key: str
    wafer_key: str
    datalog: int  # of chips that have no lot, as another file's may be of another; else 0

    @classmethod
    def of(cls, lot_key: str, wafer_key: str, datalog: int | None) -> Self:
        return cls(lot_key, wafer_key, 0 if lot_key else datalog or 0)

    def is_in(self, table: sql.Table, model: str) -> Sequence[Any]:
        return *self.lot_is_in(table, model), table.c.wafer_key == bulk.storable(self.wafer_key)

    def lot_is_in(self, table: sql.Table, model: str) -> Sequence[Any]:
        lot = table.c.lot_key == bulk.storable(self.lot_key)
        return lot, table.c.datalog == self.datalog, bulk.hidden(table.c.model) == model

    def decisions(self, connection: sql.Connection, model: str) -> Chosen:
        """Those of the chip step."""
        keys = ("lot_key", self.lot_key), ("wafer_key", self.wafer_key)
        same = [bulk.hidden(_ROW[name]) == bulk.storable(key) for name, key in keys]
        if self.datalog:
            span = sql.select(*datalogs.c["first_decision", "last_decision"])
            ends = connection.execute(span.where(datalogs.c.id == self.datalog)).first() or (0, 0)
            own = _ROW.id.between(*ends), _ROW.datalog == self.datalog
            return Chosen((*own, *same, _ROW.why.is_(None)), _ROW.id)
        query = DecisionQuery(model=model, lot=self.lot_key or None, wafer=self.wafer_key or None)
        chosen = Chosen.decisions(connection, query).where(*same, _ROW.why.is_(None))
        return chosen if self.lot_key else chosen.where(_ROW.datalog.is_(None))

    def newest(self, connection: sql.Connection, model: str) -> int | None:
        """The id of its last decision of the chip step."""
        return next(iter(self.decisions(connection, model).some(connection, (), 1)["id"]), None)
