"""The decision log over HTTP. Its modules are imported late: a server may run without them."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.log.query import MAX_DECISIONS, DecisionQuery
from chipqa.model.decision import REASONS
from chipqa.monitoring.summary import By, Summary, summarize
from chipqa.store.artifact import Artifact, Evaluation
from chipqa.store.repository import NAME, Repository
from service.api.errors import ApiError, invalid
from service.api.limits import MAX_IDENTIFIER, MAX_PAGE
from service.api.registry import Served
from service.api.state import State, StateOf

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from chipqa.log.database import Database

router = APIRouter(tags=["Decision log"])

LAST_BY_DEFAULT = 100_000
_DEFAULT_PAGE = 100


def _iso_time(text: Any) -> datetime:
    # Not pydantic's parser, which reads 20261231 as seconds since 1970. An unescaped + is a space.
    return datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", str(text)))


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

    def query(self, model: str | None, **more: str | None) -> DecisionQuery:
        places = {"wafer": self.wafer, "site": self.site, "station": self.station}
        return DecisionQuery.of(self.since, self.until, model, self.lot, **places, **more)


class DecisionsQuery(LogFilter):
    chip_id: Text = None
    decision: Literal["accept", "reject"] | None = None
    reason: Literal[REASONS] | None = None  # type: ignore[valid-type]
    limit: int = Field(_DEFAULT_PAGE, ge=1, le=MAX_PAGE)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,19}-[0-9]{1,9}$")] | None = Field(
        None, description="`next` of the page before."
    )


class ChipsQuery(LogFilter):
    last: Annotated[int, Field(ge=1, le=MAX_DECISIONS)] | None = Field(
        None, description=f"Only the newest so many; {LAST_BY_DEFAULT:,} with no lot or time."
    )

    @property
    def last_or_default(self) -> int | None:
        is_bounded = self.lot is not None or self.since or self.until
        return self.last or (None if is_bounded else LAST_BY_DEFAULT)


class SummaryQuery(ChipsQuery):
    by: By | None = Field(None, description="Add `groups`, with the yield of each.")


class StageOutcome(TypedDict):
    stage: str
    good: bool


class Why(TypedDict):
    """The score and the medians are in the test's own unit."""

    message: str
    cut: float | None
    test: str | None
    score: float | None
    wafer_median: float | None
    neighbours_median: float | None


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
    outcome: Annotated[
        Literal["good", "bad"] | None, Field(description="Bad if it failed at any later stage.")
    ]
    outcomes: list[StageOutcome]
    passed: Annotated[bool | None, Field(description="The tester's own verdict.")]
    bin: str | None
    soft_bin: str | None
    file: Annotated[str | None, Field(description="The datalog, for a chip that was ingested.")]
    tested: Annotated[datetime | None, Field(description="Its start, by the tester's clock.")]
    program: str | None
    revision: str | None
    cursor: Annotated[str, Field(description="Of the page that starts with it.")]
    step: Literal["chip", "wafer"]
    overruled: Annotated[bool, Field(description="A reject of the wafer step stands over it.")]
    rule: Annotated[str | None, Field(description="By which the wafer step rejected it.")]
    distance: Annotated[float | None, Field(description="In sigmas; the regression's probability.")]
    why: Why | None


class FilesQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(pattern=f"^{NAME.pattern}$")] | None = None
    unreadable: bool = Field(False, description="Only those that could not be read.")
    limit: int = Field(_DEFAULT_PAGE, ge=1, le=MAX_PAGE)


class File(TypedDict):
    time: datetime
    model: str
    version: str
    path: str
    sha256: str | None
    chips: int | None
    accepted: int | None
    notes: list[str]
    cause: Annotated[str | None, Field(description="Why it could not be read.")]


class Files(TypedDict):
    files: list[File]


class Page(TypedDict):
    decisions: list[Decision]
    next: str | None


@router.get("/decisions", response_model=Page)
async def decisions(
    state: StateOf, request: Request, query: Annotated[DecisionsQuery, Query()]
) -> Response:
    """Recorded decisions, newest first."""
    filters = {"chip_id": query.chip_id, "decision": query.decision, "reason": query.reason}
    arguments = log_url(state), query.query(query.model, **filters), query.limit, query.cursor
    if query.chip_id is not None and query.limit <= _DEFAULT_PAGE:
        body = await asyncio.to_thread(render_page, *arguments)  # too little to wait for a summary
    else:
        body = await state.query_process.run_for(request, render_page, *arguments)
    return Response(body, media_type="application/json")


def render_page(url: str, query: DecisionQuery, limit: int, cursor: str | None) -> bytes:
    from chipqa.log.search import page

    with reading(url) as connection:
        rows, cursor = page(connection, query, limit, cursor)
    return to_json({"decisions": rows, "next": cursor})


@router.get("/files", response_model=Files)
async def files(state: StateOf, query: Annotated[FilesQuery, Query()]) -> Response:
    """The files that `chipqa ingest` has taken in, or could not read, newest first."""
    body = await asyncio.to_thread(_render_files, log_url(state), query)
    return Response(body, media_type="application/json")


def _render_files(url: str, query: FilesQuery) -> bytes:
    from chipqa.log.files import newest_files

    with reading(url) as connection:
        return to_json({"files": newest_files(connection, **dict(query))})


@router.get("/summary", response_model=Summary)
async def summary(
    state: StateOf, request: Request, query: Annotated[SummaryQuery, Query()]
) -> Response:
    """One model's yield, outcomes, drift and alarms. A chip counts once, by its last decision."""
    url, served = log_url(state), await model_for(state, query)
    chips, last = query.query(served.decider.model), query.last_or_default
    arguments = url, state.settings.models_dir, served.artifact, chips, last, query.by
    body = await state.query_process.run_for(request, render_summary, *arguments)
    return Response(body, media_type="application/json")


def render_summary(
    url: str, models: Path, live: Artifact, query: DecisionQuery, last: int | None, by: By | None
) -> str:
    from chipqa.log.search import Chosen

    name = str(query.model)
    try:
        with reading(url) as connection:
            chips = Chosen.chips(connection, query, last)
            summary = summarize(connection, chips, name, live, evaluations(models, name, live), by)
    except InputError as error:
        raise invalid(str(error), "query", "last") from None
    return summary.model_dump_json(by_alias=True)


def evaluations(models: Path, name: str, live: Artifact) -> Callable[[str], Evaluation | None]:
    """Looks up what training promised of a version. One that is gone promises nothing."""

    @cache
    def evaluation_of(version: str) -> Evaluation | None:
        with suppress(InputError, OSError):
            artifact = live if version == live.version else Repository(models, name).load(version)
            return artifact.evaluation
        return None

    return evaluation_of


class OfLot(Protocol):
    @property
    def model(self) -> str | None: ...
    @property
    def lot(self) -> str | None: ...


async def model_for(state: State, query: OfLot) -> Served:
    """The model asked for, else the one that last decided the lot, else the default."""
    name = query.model
    if name is None and query.lot is not None and state.log:
        name = await asyncio.to_thread(_model_of_lot, state.log.database, query.lot)
    return await state.registry.choose(name, None)


def _model_of_lot(database: "Database", lot: str) -> str | None:
    from chipqa.log.lots import model_of

    with database.reading() as connection:
        return model_of(connection, lot)


def log_url(state: State) -> str:
    """For `opened`, in the query process."""
    if state.settings.decision_log is None:
        raise ApiError(404, "the decision log is off; set CHIPQA_DECISION_LOG to keep one")
    return state.settings.decision_log


def opened(url: str) -> "closing[Database]":
    from chipqa.log.database import Database

    return closing(Database(url, create=False))


@contextmanager
def reading(url: str) -> Iterator["Connection"]:
    with opened(url) as database, database.reading() as connection:
        yield connection
