"""From the names that came back with a chip to its logged results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import describe
from chipqa.core.text import listed, printable
from chipqa.log import same_key
from chipqa.log.dispositions.targets import datalogs_called
from chipqa.log.entries import id_at
from chipqa.log.errors import NotLoggedError
from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import IS_IN_FORCE, datalogs, decisions, runs, states
from chipqa.model.decision import ACCEPTS
from chipqa.store.products import LiveModels

_ROW = decisions.c
_MOST_MATCHES = 1_000  # that are looked at, to say which chips are meant

# Of each result, beside its decision's columns.
_FILE = sql.select(datalogs.c.name).where(datalogs.c.id == _ROW.datalog).scalar_subquery()
_STEP = sql.select(datalogs.c.step).where(datalogs.c.id == _ROW.datalog).scalar_subquery()
_UNIT = sql.select(runs.c.unit).where(runs.c.id == _ROW.run).scalar_subquery()
_RESULT = (
    *decisions.c,
    "final_reason",
    states.c.superseded,
    *(_FILE.label("file"), _STEP.label("step"), _UNIT.label("unit")),
)


class Wanted(NamedTuple):
    chip_id: str | None = None
    x: int | None = None
    y: int | None = None
    lot: str | None = None
    wafer: str | None = None
    file: str | None = None
    cursor: str | None = None  # of one of its decisions, in place of all those

    def check(self) -> None:
        if (self.x is None) != (self.y is None) or {self.chip_id, self.x, self.cursor} == {None}:
            place = ", ".join(map(parameter, ("lot", "wafer", "x"))) + f" and {parameter('y')}"
            raise InputError(f"name the chip by its {parameter('chip_id')}, or by {place}")
        if not all(-(2**31) <= (axis or 0) < 2**31 for axis in (self.x, self.y)):
            raise InputError(f"{parameter('x')} and {parameter('y')} must fit in 32 bits")


def results_of(
    connection: sql.Connection, live: LiveModels, model: str | None, wanted: Wanted
) -> list[Any]:
    """One chip's decisions of the chip step, at all its product's steps, with those retested."""
    wanted.check()
    matches = _matches(connection, wanted)
    models = live.shipping if model is None else live.judged_with(model)
    if not (own := [row for row in matches if row.model in models]):
        name = describe(wanted._asdict()) + (f" in {printable(wanted.file)}" if wanted.file else "")
        if not matches:
            raise NotLoggedError(f"the log has no chip of {name}")
        others = printable(listed(sorted({row.model for row in matches})))
        raise InputError(
            f"the chip of {name} was decided by model {others}; make that live, and name it with "
            f"{parameter('model')}"
        )
    # With no lot, a key begins with its model's name, which a product's steps do not share.
    chips = {(live.product_key(r.model), r.lot_key, r.chip_key.partition("\t")[2]): r for r in own}
    if len(chips) > 1:
        raise InputError(_several(list(chips.values())))

    keys = same_key.of_decisions(connection, bulk.among(connection, _ROW.id, [r.id for r in own]))
    ids = {*same_key.every(connection, *keys, "id")[0], *(row.id for row in own)}
    chosen = Chosen((bulk.among(connection, _ROW.id, ids), IS_IN_FORCE), _ROW.id)
    select = chosen.where(_ROW.why.is_(None)).select(*_RESULT).order_by(_ROW.id)
    steps = live.judged_with(own[0].model)
    return _of_one_part([row for row in connection.execute(select) if row.model in steps], own)


def _of_one_part(results: list[Any], matches: Sequence[Any]) -> list[Any]:
    """Parts of one datalog may share a running number. A return is of the one that passed."""
    standing = [row for row in results if row.superseded is None]
    if len({(row.model, row.datalog) for row in standing}) == len(standing):
        return results
    named = [row for row in standing if row.id in {match.id for match in matches}]
    parts = named if len(named) == 1 else [row for row in standing if ACCEPTS[row.reason]]
    if len(parts) != 1:
        raise InputError(
            f"{len(standing)} parts have that name in one datalog; open the record of the one that "
            "you mean in the console, and trace it from there"
        )
    return parts


def _matches(connection: sql.Connection, wanted: Wanted) -> Sequence[Any]:
    """A retest may give a die another id, so those that it replaced are looked at too."""
    query = DecisionQuery(lot=wanted.lot, wafer=wanted.wafer, chip_id=wanted.chip_id)
    chosen = Chosen.decisions(connection, query).where(IS_IN_FORCE)
    chosen = chosen.where(_ROW.id == id_at(wanted.cursor) if wanted.cursor else _ROW.why.is_(None))
    if wanted.x is not None:
        chosen = chosen.where(bulk.hidden(_ROW.x) == wanted.x, bulk.hidden(_ROW.y) == wanted.y)
    if wanted.file is not None:
        called = datalogs_called(connection, wanted.file)
        chosen = chosen.where(bulk.among(connection, _ROW.datalog, called))
    return connection.execute(chosen.select(*_RESULT).limit(_MOST_MATCHES)).all()


def _several(chips: Sequence[Any]) -> str:
    """Names what tells them apart."""
    fields = "lot", "wafer", "x", "y", "chip_id", "file", "model"
    telling = [name for name in fields if len({getattr(row, name) for row in chips}) > 1]
    if not telling:
        return "several chips have that name in one datalog, and nothing tells them apart"
    each = (
        " ".join(f"{name} {value}" for name in telling if (value := getattr(row, name)) is not None)
        for row in chips
    )
    return printable(
        f"several chips have that name ({listed((own or 'none' for own in each), 5)}); say which "
        f"with {' or '.join(map(parameter, telling))}"
    )
