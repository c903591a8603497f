"""A test's histogram. The log's modules are imported late, in the query process."""

from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.core.text import listed
from chipqa.log.query import DecisionQuery
from chipqa.store.artifact import Artifact, Histogram
from service.api.errors import invalid
from service.api.routes.decisions import ChipsQuery, model_for, reading
from service.api.state import StateOf

router = APIRouter(tags=["Charts"])

_SAMPLE_BINS = 30  # for a sample of at most 600 chips


class HistogramQuery(ChipsQuery):
    test: str


class Counts(Histogram):
    """`good` and `bad` are training's chips; `accepted` and `rejected` are the line's."""

    accepted: list[int]
    rejected: list[int]
    unmeasured: int = Field(description="The line's chips that have no score on the test.")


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
        line = {"accepted": nothing, "rejected": nothing, "unmeasured": 0}
    else:
        edges = _edges(trained.low, trained.high, len(trained.good) - 2)
        arguments = url, chips, query.last_or_default, query.test, edges
        line = await state.query_process.run_for(request, count_line, *arguments)
    return Response(orjson.dumps(dict(trained) | line), media_type="application/json")


def count_line(url: str, query: DecisionQuery, last: int | None, test: str, edges: Floats) -> Any:
    from chipqa.monitoring.charts import histogram

    try:
        with reading(url) as connection:
            return histogram(connection, query, last, test, edges)
    except InputError as error:
        raise invalid(str(error), "query", "last") from None


def position_of(artifact: Artifact, test: str) -> int:
    if test not in artifact.model.tests:
        raise invalid(f"the model's tests are {listed(artifact.model.tests)}", "query", "test")
    return artifact.model.tests.index(test)


def _edges(low: float, high: float, bins: int) -> Floats:
    """Of equal bins, after one for all lower scores and before one for all higher."""
    return np.array([-np.inf, *np.linspace(low, high, bins + 1), np.inf])


def _training_histogram(artifact: Artifact, test: int) -> Histogram:
    """An artifact of format 1 has none, and its sample of chips stands in."""
    profile = artifact.profiles[test]
    if profile.histogram:
        return profile.histogram
    margin = (profile.max - profile.min) / 10 or abs(profile.min) / 10 or 1.0
    low, high = profile.min - margin, profile.max + margin
    edges = _edges(low, high, _SAMPLE_BINS)
    scores, is_good = artifact.sample_scores[:, test], np.array(artifact.sample.good)
    good, bad = (np.histogram(scores[some], edges)[0].tolist() for some in (is_good, ~is_good))
    return Histogram(low=low, high=high, good=good, bad=bad)
