"""From the names that a person gives to what they mean in the log."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed, printable, storable
from chipqa.log import files, units
from chipqa.log.errors import NotLoggedError
from chipqa.log.keys import key_of
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import datalogs, runs
from chipqa.log.units import Extent, Unit
from chipqa.log.wafers import screenings
from chipqa.store.products import LiveModels

_UNIT = schema.units.c


class Named(NamedTuple):
    lot: str | None = None
    wafer: str | None = None
    file: str | None = None

    @classmethod
    def of(cls, *names: object) -> Self:
        """A wafer may come as a number, and a file as a path."""
        return cls(*(None if name is None else storable(str(name)) for name in names))

    def __str__(self) -> str:
        given = (f"{kind} {name}" for kind, name in self._asdict().items() if name is not None)
        return printable(", ".join(given))

    def check(self) -> None:
        """An empty wafer, as from a variable that is not set, must not stand for the whole lot."""
        if self == Named():
            raise InputError(
                f"name the {parameter('lot')}, and the {parameter('wafer')} if it is one"
            )
        for kind, name in self._asdict().items():
            if name is not None and not (name.strip() if kind == "file" else key_of(name)):
                raise InputError(f"{parameter(kind)} names nothing: {name!r}")

    def conditions(self) -> list[Any]:
        """The conditions on units. With no lot or file, they pick the wafers with no lot."""
        found = [] if self.wafer is None else [_UNIT.wafer_key == key_of(self.wafer)]
        return (
            found if self.lot is None and self.file else [*found, _UNIT.lot_key == key_of(self.lot)]
        )


def datalogs_called(connection: sql.Connection, name: str) -> set[int]:
    """The datalogs in files of this path, name or checksum; or else of this name in a file."""
    theirs = bulk.among(connection, schema.files.c.sha256, files.called(connection, name))
    stored = connection.scalars(sql.select(schema.files.c.datalogs).where(theirs, files.IS_LOGGED))
    within = sql.select(datalogs.c.id).where(datalogs.c.name == printable(name))
    return files.datalogs_in(stored) or set(connection.scalars(within))


def units_called(
    connection: sql.Connection, named: Named, models: Collection[str] | None
) -> list[Unit]:
    """The units of these names, even if their results were pruned or withdrawn."""
    named.check()
    conditions = [*named.conditions(), _UNIT.revision > 0]
    if named.file:
        theirs = bulk.among(connection, runs.c.datalog, datalogs_called(connection, named.file))
        conditions.append(_UNIT.id.in_(sql.select(runs.c.unit).where(theirs)))
    found = [u for u in units.find(connection, *conditions) if models is None or u.model in models]
    if not found:
        by = "" if models is None else f" under model {printable(listed(models))}"
        raise NotLoggedError(f"the log has no results of {named}{by}")
    return found


class Target(NamedTuple):
    """One product's wafer, or its whole lot."""

    extent: Extent
    models: set[str]  # all that the product goes by
    lot: str | None  # as they were spelt
    wafer: str | None
    file: str | None  # where those do not say which it is
    units: list[Unit]

    def __str__(self) -> str:
        name = str(Named(self.lot, self.wafer, self.file))
        is_packaged = self.extent.wafer_key == "" and not self.file
        return f"the packaged parts of {name}" if is_packaged else name


def target_of(
    connection: sql.Connection, live: LiveModels, model: str | None, named: Named
) -> Target:
    wanted = None if model is None else live.siblings(model) if model in live.artifacts else [model]
    found = [unit for unit in units_called(connection, named, wanted) if unit.newest or unit.pruned]
    if not found:
        raise NotLoggedError(f"all the results of {named} were withdrawn or corrected")
    stored = screenings.of_units(connection, found)
    products = [_product_of(unit, live, stored[unit.id]) for unit in found]
    if len({product for product, _ in products}) > 1:
        raise InputError(
            f"{named} has results of several products; choose one of the models "
            f"{listed(sorted({unit.model for unit in found}))} with {parameter('model')}"
        )
    names = {name for own, more in products for name in (own, *more)}
    first = found[0]
    if named.wafer is None and named.file is None:
        return Target(Extent(first.lot_key, None, 0), names, first.lot, None, None, found)

    ids = datalogs_called(connection, named.file) if named.file else {first.datalog}
    own = set(
        connection.scalars(
            sql.select(datalogs.c.name).where(bulk.among(connection, datalogs.c.id, ids))
        )
    )
    if first.lot_key:  # its files tell its wafers apart only if they name none
        own &= {row.file for rows in stored.values() for row in rows}
    if len({unit.scope for unit in found}) > 1 or len(own) > 1:
        raise InputError(
            f"{named} stands for several wafers; name one by its {parameter('wafer')}, or by "
            f"{parameter('file')} with the name of its datalog"
        )
    lot, wafer = first.lot if first.lot_key else None, first.wafer if first.wafer_key else None
    return Target(Extent(*first.scope), names, lot, wafer, min(own, default=None), found)


def _product_of(unit: Unit, live: LiveModels, screened: list[Any]) -> tuple[str, Collection[str]]:
    """A model's product and its other names. For a model that is gone, the log knows them."""
    if unit.model in live.artifacts:
        return live.product_key(unit.model), live.names_of(unit.model)
    product = screened[0].product if screened else None
    return product or unit.model, {unit.model, *screenings.models_of(screened)}
