"""The decision log over HTTP."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from typing_extensions import TypedDict

from chipqa.log.query import LAST_BY_DEFAULT, MAX_DECISIONS
from chipqa.log.results import File, Page
from chipqa.model.decision import REASONS
from chipqa.monitoring.summary import By, Summary
from chipqa.store.repository import NAME
from service.api.asking import Asking
from service.api.limits import MAX_IDENTIFIER, MAX_PAGE
from service.api.state import StateOf

router = APIRouter(tags=["Decision log"])

_DEFAULT_PAGE = 100


def _iso_time(text: Any) -> datetime:
    # Not pydantic's parser, which reads 20261231 as seconds since 1970. An unescaped + is a space.
    return datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", str(text)))


Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,19}-[0-9]{1,9}$")]
Text = Annotated[str, Field(max_length=MAX_IDENTIFIER)] | None
Time = Annotated[datetime, BeforeValidator(_iso_time)] | None


class LogFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lot: Text = None
    wafer: Text = None
    site: Text = None
    station: Text = None
    model: Annotated[str, Field(pattern=f"^{NAME.pattern}$")] | None = None
    since: Time = Field(None, description="From this time; UTC unless it has a zone.")
    until: Time = Field(None, description="Before this time.")


class DecisionsQuery(LogFilter):
    chip_id: Text = None
    decision: Literal["accept", "reject"] | None = None
    reason: Literal[REASONS] | None = None  # type: ignore[valid-type]
    limit: int = Field(_DEFAULT_PAGE, ge=1, le=MAX_PAGE)
    cursor: Cursor | None = Field(None, description="`next` of the page before.")


class ChipsQuery(LogFilter):
    last: Annotated[int, Field(ge=1, le=MAX_DECISIONS)] | None = Field(
        None, description=f"Only the newest so many; {LAST_BY_DEFAULT:,} with no lot or time."
    )


class SummaryQuery(ChipsQuery):
    by: By | None = Field(None, description="Add `groups`, with the yield of each.")


class FilesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(pattern=f"^{NAME.pattern}$")] | None = None
    unreadable: bool = Field(False, description="Only those that could not be read.")
    limit: int = Field(_DEFAULT_PAGE, ge=1, le=MAX_PAGE)


class Files(TypedDict):
    files: list[File]


@router.get("/decisions")
async def decisions(
    state: StateOf, request: Request, query: Annotated[DecisionsQuery, Query()]
) -> Page:
    """Recorded decisions, newest first."""
    asked = Asking(state, request)
    is_little = query.chip_id is not None and query.limit <= _DEFAULT_PAGE  # to wait for a summary
    run = asked.in_thread if is_little else asked.in_process
    return await run(asked.log.decisions, **dict(query))


@router.get("/files")
async def files(state: StateOf, query: Annotated[FilesQuery, Query()]) -> Files:
    """The files that `chipqa ingest` has taken in, or could not read, newest first."""
    asked = Asking(state)
    return {"files": await asked.in_thread(asked.log.files, **dict(query))}


@router.get("/summary")
async def summary(
    state: StateOf, request: Request, query: Annotated[SummaryQuery, Query()]
) -> Summary:
    """One model's yield, outcomes, drift and alarms. A chip counts once, by its last decision."""
    asked = await Asking(state, request).about(query.model, query.lot)
    return await asked.in_process(asked.log.summary, **dict(query))
