"""Histograms, Cpk and alarms. The log's modules are imported late, in the query process."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from chipqa.core.errors import InputError
from chipqa.core.text import listed
from chipqa.log.query import DecisionQuery
from chipqa.monitoring import charts
from chipqa.monitoring.alarms import Alarm
from chipqa.monitoring.escapes import OutcomeCounts, Outcomes
from chipqa.monitoring.summary import monitored
from chipqa.store.artifact import Artifact, Histogram
from service.api.alarm_watch import watched_line, watched_outcomes
from service.api.errors import invalid
from service.api.routes.decisions import ChipsQuery, evaluations, log_url, model_for, reading
from service.api.schemas import ModelQuery
from service.api.state import StateOf

router = APIRouter(tags=["Charts"])

_SAMPLE_BINS = 30  # for a sample of at most 600 chips


class HistogramQuery(ChipsQuery):
    test: str


class Shifted(BaseModel):
    low: float
    high: float
    accepted: list[int]
    rejected: list[int]


class Counts(Histogram):
    """`good` and `bad` are training's chips; `accepted` and `rejected` are the line's."""

    accepted: list[int]
    rejected: list[int]
    unmeasured: int = Field(description="The line's chips that have no score on the test.")
    shifted: Shifted | None = Field(
        description="The line's in bins of their own, if over a tenth lie beyond `low` or `high`."
    )


class Capabilities(BaseModel):
    chips: int = Field(description="That `cpk` is of: all, or the newest of very many.")
    cpk: dict[str, float | None] = Field(description="By test; null with no limit or no spread.")


class Alarms(BaseModel):
    alarms: list[Alarm]
    chips: int = Field(description="That `outcomes` is of, from the newest 100,000 decisions.")
    outcomes: Outcomes


@router.get("/histogram", response_model=Counts)
async def histogram(
    state: StateOf, request: Request, query: Annotated[HistogramQuery, Query()]
) -> Response:
    """One test's scores on the line and in training, in the same bins."""
    served = await model_for(state, query)
    trained = _training_histogram(served.artifact, position_of(served.artifact, query.test))
    url, chips = state.settings.decision_log, query.query(served.decider.model)
    if url is None:
        nothing = [0] * len(trained.good)
        line = {"accepted": nothing, "rejected": nothing, "unmeasured": 0, "shifted": None}
    else:
        arguments = url, chips, query.last_or_default, charts.histogram, query.test, trained
        line = await state.query_process.run_for(request, of_chips, *arguments)
    return Response(orjson.dumps(dict(trained) | line), media_type="application/json")


@router.get("/capability", response_model=Capabilities)
async def capability(
    state: StateOf, request: Request, query: Annotated[ChipsQuery, Query()]
) -> Response:
    """Each test's Cpk on the line, against the live version's limits."""
    url, served = log_url(state), await model_for(state, query)
    chips, limits = query.query(served.decider.model), served.model.limits
    arguments = url, chips, query.last_or_default, charts.capabilities, limits
    found = await state.query_process.run_for(request, of_chips, *arguments)
    return Response(orjson.dumps(found), media_type="application/json")


def of_chips(
    url: str, query: DecisionQuery, last: int | None, chart: Callable[..., Any], *arguments: Any
) -> Any:
    from chipqa.log.search import Chosen

    try:
        with reading(url) as connection:
            return chart(connection, Chosen.chips(connection, query, last), *arguments)
    except InputError as error:
        raise invalid(str(error), "query", "last") from None


@router.get("/alarms", response_model=Alarms)
async def alarms(
    state: StateOf, request: Request, query: Annotated[ModelQuery, Query()]
) -> Response:
    """The alarms that `/metrics` has, in words, and the outcomes behind the one for escapes."""
    url, served = log_url(state), await state.registry.choose(query.model, None)
    arguments = url, state.settings.models_dir, served.decider.model, served.artifact
    body = await state.query_process.run_for(request, render_alarms, *arguments)
    return Response(body, media_type="application/json")


def render_alarms(url: str, models: Path, name: str, live: Artifact) -> str:
    with reading(url) as connection:
        of_line = monitored(connection, watched_line(connection, name), live).alarms()
        counts = watched_outcomes(connection, name)
    outcomes, evaluation_of = OutcomeCounts(counts), evaluations(models, name, live)
    return Alarms(
        alarms=outcomes.alarms(evaluation_of) + of_line,
        chips=sum(counts["chips"]),
        outcomes=outcomes.outcomes(live.version, evaluation_of),
    ).model_dump_json()


def position_of(artifact: Artifact, test: str) -> int:
    if test not in artifact.model.tests:
        raise invalid(f"the model's tests are {listed(artifact.model.tests)}", "query", "test")
    return artifact.model.tests.index(test)


def _training_histogram(artifact: Artifact, test: int) -> Histogram:
    """An artifact of format 1 has none, and its sample of chips stands in."""
    profile = artifact.profiles[test]
    if profile.histogram:
        return profile.histogram
    margin = (profile.max - profile.min) / 10 or abs(profile.min) / 10 or 1.0
    low, high = profile.min - margin, profile.max + margin
    scores, is_good = artifact.sample_scores[:, test], np.array(artifact.sample.good)
    good, bad = (charts.binned(scores[of], low, high, _SAMPLE_BINS) for of in (is_good, ~is_good))
    return Histogram(low=low, high=high, good=good, bad=bad)
