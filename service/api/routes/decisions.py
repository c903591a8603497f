"""The decision log over HTTP. Its modules are imported late: a server may run without them."""

import asyncio
import re
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from typing_extensions import TypedDict

from service.api.errors import ApiError, invalid
from service.api.limits import MAX_IDENTIFIER, MAX_PAGE
from service.api.state import State, StateOf
from service.decisions.query import MAX_DECISIONS, DecisionQuery
from service.decisions.summary import Summary
from service.errors import InputError
from service.store.artifact import Artifact
from service.store.repository import NAME

if TYPE_CHECKING:
    from service.decisions.database import Database

router = APIRouter(tags=["Decision log"])

_LAST_BY_DEFAULT = 100_000


def _iso_time(text: Any) -> datetime:
    # Not pydantic's parser, which reads 20261231 as seconds since 1970. An unescaped + is a space.
    return datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", str(text)))


Text = Annotated[str, Field(max_length=MAX_IDENTIFIER)] | None
Time = Annotated[datetime, BeforeValidator(_iso_time)] | None


class _Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lot: Text = None
    model: Annotated[str, Field(pattern=f"^{NAME.pattern}$")] | None = None
    since: Time = Field(None, description="From this time; UTC unless it has a zone.")
    until: Time = Field(None, description="Before this time.")


class DecisionsQuery(_Filter):
    chip_id: Text = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,19}-[0-9]{1,9}$")] | None = Field(
        None, description="`next` of the page before."
    )


class SummaryQuery(_Filter):
    last: Annotated[int, Field(ge=1, le=MAX_DECISIONS)] | None = Field(
        None, description=f"Only the newest so many; {_LAST_BY_DEFAULT:,} with no lot or time."
    )


class Decision(TypedDict):
    time: datetime
    chip_id: str | None
    lot: str | None
    wafer: str | None
    x: int | None
    y: int | None
    site: str | None
    station: str | None
    decision: str
    reason: str
    failed_test: str | None
    probability: float | None
    threshold: float
    model: str
    version: str
    scores: dict[str, Any]


class Page(TypedDict):
    decisions: list[Decision]
    next: str | None


@router.get("/decisions")
def decisions(state: StateOf, query: Annotated[DecisionsQuery, Query()]) -> Page:
    """Recorded decisions, newest first."""
    database = _database(state)
    from service.decisions.search import page

    selection = DecisionQuery.of(query.since, query.until, query.model, query.lot, query.chip_id)
    rows: Any
    rows, cursor = page(database, selection, query.limit, query.cursor)
    return {"decisions": rows, "next": cursor}


@router.get("/summary", response_model=Summary)
async def summary(
    state: StateOf, request: Request, query: Annotated[SummaryQuery, Query()]
) -> Response:
    """One model's yield, rejects, drift and alarms. A chip counts once, by its last decision."""
    database, name = _database(state), query.model
    if name is None and query.lot is not None:
        name = await asyncio.to_thread(_model_of_lot, database, query.lot)
    served = await state.registry.choose(name, None)
    selection = DecisionQuery.of(query.since, query.until, served.decider.model, query.lot)
    is_filtered = query.lot is not None or query.since or query.until
    last = query.last or (None if is_filtered else _LAST_BY_DEFAULT)
    arguments = state.settings.decision_log, served.artifact, selection, last
    body = await state.query_process.run_for(request, render_summary, *arguments)
    return Response(body, media_type="application/json")


def render_summary(url: str, artifact: Artifact, selection: DecisionQuery, last: int | None) -> str:
    from service.decisions.database import Database
    from service.decisions.latest import latest_decisions
    from service.decisions.summary import summarize

    database = Database(url, create=False)
    try:
        chips = latest_decisions(database, selection, last)
        return summarize(str(selection.model), artifact, chips).model_dump_json(by_alias=True)
    except InputError as error:
        raise invalid(str(error), "query", "last") from None
    finally:
        database.close()


def _model_of_lot(database: "Database", lot: str) -> str | None:
    from service.decisions.search import find

    found = find(database, DecisionQuery(lot=lot), newest_first=True)
    return next((record.model for record, _ in found), None)


def _database(state: State) -> "Database":
    if state.log is None:
        raise ApiError(404, "the decision log is off; set CHIPQA_DECISION_LOG to keep one")
    return state.log.database
