"""Screening the wafers of the files that have just come in."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from chipqa.core.errors import InputError
from chipqa.core.text import natural_order
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.wafers import Scope, holds, screen_wafer
from chipqa.log.wafers.shipping import MapChange
from chipqa.store.products import LiveModels
from chipqa.wafer.screening import Screening


class Held(NamedTuple):
    holds: list[dict[str, Any]]


class NotScreened(NamedTuple):
    cause: str


WaferEvent = Screening | NotScreened | Held | MapChange


def screen_wafers(
    database: Database,
    model: str,
    models: LiveModels,
    scopes: Sequence[Scope],
) -> Iterator[WaferEvent]:
    for scope in sorted(scopes, key=lambda each: [*map(natural_order, each[:2]), each.datalog]):
        try:
            if screening := screen_wafer(database, model, models, scope, by_any_version=True):
                yield screening
        except LogUnavailableError:
            raise
        except Exception as error:  # one wafer must not stop the others
            yield NotScreened(str(error) if isinstance(error, InputError) else repr(error))
    with database.reading() as connection:
        held = holds.on(connection, model, scopes)
    if held:
        yield Held(held)
