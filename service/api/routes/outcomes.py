"""`POST /outcomes`: what became of chips at final test, at burn-in or in the field."""

from typing import TYPE_CHECKING, Annotated, NotRequired

from pydantic import Field, TypeAdapter, with_config
from pydantic_core import to_json
from starlette.types import Scope
from typing_extensions import TypedDict

from chipqa.log.errors import NamelessError
from chipqa.log.record import MAX_STAGE
from service.api.access import Headers
from service.api.asking import Asking
from service.api.deciding.documents import has_over, parse, refuse_repeats
from service.api.errors import JSON, Fields, invalid
from service.api.limits import MAX_CHIPS
from service.api.schemas import STRICT, Coordinate, Identifier
from service.api.state import State

if TYPE_CHECKING:
    from chipqa.decision_log import DecisionLog

# Strict, or "false" would pass for a verdict. A misspelt field is refused, or a lot would be lost.
Stage = Annotated[
    str, Field(max_length=MAX_STAGE, pattern=r"^[^\x00]*$")
]  # PostgreSQL takes no NUL


@with_config(STRICT)
class ChipOutcome(TypedDict):
    """An outcome, which names its chip by `chip_id`, or by `x` and `y` with a lot or a wafer."""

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
    correct: NotRequired[
        Annotated[bool, Field(description="A good outcome undoes a bad one of the same stage.")]
    ]


_BATCH = TypeAdapter(OutcomeBatch)


async def outcomes(
    state: State, _scope: Scope, _headers: Headers, body: bytes
) -> tuple[bytes, Fields]:
    asked = Asking(state).to_write()
    return await asked.in_process(_record, asked.log, body), JSON


def _record(log: "DecisionLog", body: bytes) -> bytes:
    """The parsing too is done outside the server, as a body may have 100,000 outcomes."""
    if has_over(2 + MAX_CHIPS, b"{[", body):  # two for the batch, and one for each outcome
        raise invalid(f"List should have at most {MAX_CHIPS} items", "body", "outcomes")
    batch = parse(_BATCH, body)
    sent = batch["outcomes"]
    refuse_repeats(body, keys_read=len(batch) + sum(map(len, sent)))
    try:
        return to_json(log.record_outcomes(sent, correct=batch.get("correct", False)))
    except NamelessError as error:
        raise invalid(str(error), "body", "outcomes", error.rows[0]) from None
