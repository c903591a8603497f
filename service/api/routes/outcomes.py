"""`POST /outcomes`: what became of chips at final test, at burn-in or in the field."""

from typing import Annotated, NotRequired

from pydantic import Field, TypeAdapter, with_config
from starlette.types import Scope
from typing_extensions import TypedDict

from chipqa.log.chips import MAX_STAGE, Chip
from chipqa.log.errors import LogUnavailableError
from service.api.access import Headers
from service.api.deciding.documents import has_over, parse, refuse_repeats
from service.api.errors import JSON, Fields, invalid
from service.api.limits import MAX_CHIPS
from service.api.routes.decisions import log_url, opened
from service.api.schemas import STRICT, Coordinate, Identifier
from service.api.state import State

# Strict, or "false" would pass for a verdict. A misspelt field is refused, or a lot would be lost.
Stage = Annotated[
    str, Field(max_length=MAX_STAGE, pattern=r"^[^\x00]*$")
]  # PostgreSQL takes no NUL


@with_config(STRICT)
class ChipOutcome(TypedDict):
    """It names its chip by `chip_id`, or by `x` and `y` with a lot or a wafer."""

    chip_id: NotRequired[Identifier | None]
    lot: NotRequired[Identifier | None]
    wafer: NotRequired[Identifier | None]
    x: NotRequired[Coordinate | None]
    y: NotRequired[Coordinate | None]
    good: bool
    stage: NotRequired[Stage | None]


@with_config(STRICT)
class OutcomeBatch(TypedDict):
    outcomes: Annotated[list[ChipOutcome], Field(fail_fast=True, max_length=MAX_CHIPS)]


_BATCH = TypeAdapter(OutcomeBatch)


async def outcomes(
    state: State, _scope: Scope, _headers: Headers, body: bytes
) -> tuple[bytes, Fields]:
    url = log_url(state)
    if state.log and state.log.failure:
        raise LogUnavailableError(state.log.failure)
    return await state.query_process.run(record_outcomes, url, body), JSON


def record_outcomes(url: str, body: bytes) -> bytes:
    from chipqa.log.outcomes import Outcome, add_outcomes

    if has_over(2 + MAX_CHIPS, b"{[", body):  # two for the batch, and one for each outcome
        raise invalid(f"List should have at most {MAX_CHIPS} items", "body", "outcomes")
    sent = parse(_BATCH, body)["outcomes"]
    refuse_repeats(body, keys_read=1 + sum(map(len, sent)))
    new = []
    for at, each in enumerate(sent):
        names = each.get("lot"), each.get("wafer"), each.get("chip_id")
        lot, wafer, chip_id = (None if name is None else str(name) for name in names)
        chip = Chip(lot, wafer, chip_id, each.get("x"), each.get("y"))
        if chip.key is None:
            why = "name the chip: give chip_id, or x and y with a lot or a wafer"
            raise invalid(why, "body", "outcomes", at)
        new.append(Outcome(chip, each.get("stage") or "", each["good"]))
    with opened(url) as database:
        return add_outcomes(database, new).model_dump_json().encode()
