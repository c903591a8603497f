"""`POST /outcomes`: what became of chips at final test, at burn-in or in the field."""

from typing import Annotated, NotRequired

import orjson
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from starlette.types import Scope
from typing_extensions import TypedDict

from service.api.access import Headers
from service.api.errors import JSON, Fields, from_validation, invalid
from service.api.limits import MAX_CHIPS
from service.api.routes.decisions import log_url, opened
from service.api.schemas import Coordinate, Identifier
from service.api.state import State
from service.decisions.chips import MAX_STAGE, NO_STAGE, Chip
from service.decisions.errors import LogUnavailableError

# Strict, or "false" would pass for a verdict. A misspelt field is refused, or a lot would be lost.
_STRICT = ConfigDict(strict=True, extra="forbid")


@with_config(_STRICT)
class ChipOutcome(TypedDict):
    """It names its chip by `chip_id`, or by `x` and `y` with a lot or a wafer."""

    chip_id: NotRequired[Identifier | None]
    lot: NotRequired[Identifier | None]
    wafer: NotRequired[Identifier | None]
    x: NotRequired[Coordinate | None]
    y: NotRequired[Coordinate | None]
    good: bool
    stage: NotRequired[Annotated[str, Field(max_length=MAX_STAGE)] | None]


@with_config(_STRICT)
class OutcomeBatch(TypedDict):
    outcomes: Annotated[list[ChipOutcome], Field(fail_fast=True, max_length=MAX_CHIPS)]


_BATCH = TypeAdapter(OutcomeBatch)


async def outcomes(
    state: State, scope: Scope, _headers: Headers, body: bytes
) -> tuple[bytes, Fields]:
    url = log_url(state)
    if scope["query_string"]:
        raise invalid("this route takes no parameters: an outcome holds for every model", "query")
    if state.log and state.log.failure:
        raise LogUnavailableError(state.log.failure)
    return await state.query_process.run(record_outcomes, url, body), JSON


def record_outcomes(url: str, body: bytes) -> bytes:
    from service.decisions.outcomes import Outcome, add_outcomes

    try:
        sent = _BATCH.validate_json(body)["outcomes"]
    except ValidationError as error:
        raise from_validation(error, "body") from None
    new = []
    for at, each in enumerate(sent):
        names = each.get("lot"), each.get("wafer"), each.get("chip_id")
        lot, wafer, chip_id = (None if name is None else str(name) for name in names)
        chip = Chip(lot, wafer, chip_id, each.get("x"), each.get("y"))
        if chip.key is None:
            why = "name the chip: give chip_id, or x and y with a lot or a wafer"
            raise invalid(why, "body", "outcomes", at)
        new.append(Outcome(chip, each.get("stage") or NO_STAGE, each["good"]))
    with opened(url) as database:
        return orjson.dumps(add_outcomes(database, new))
