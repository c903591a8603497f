"""Histograms, Cpk and alarms."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from chipqa.monitoring import charts
from chipqa.monitoring.charts import Capabilities, Counts
from chipqa.monitoring.summary import Alarms
from service.api.asking import Asking, check_test
from service.api.routes.decisions import ChipsQuery
from service.api.schemas import ModelQuery
from service.api.state import StateOf

router = APIRouter(tags=["Charts"])


class HistogramQuery(ChipsQuery):
    test: str


@router.get("/histogram")
async def histogram(
    state: StateOf, request: Request, query: Annotated[HistogramQuery, Query()]
) -> Counts:
    """One test's scores on the line and in training, in the same bins."""
    if state.log is None:
        served = await state.registry.choose(query.model, None)
        check_test(served.artifact, query.test)
        return charts.histogram(served.artifact, query.test, ())
    asked = await Asking(state, request).about(query.model, query.lot)
    check_test(asked.artifact, query.test)
    return await asked.in_process(asked.log.histogram, **dict(query))


@router.get("/capability")
async def capability(
    state: StateOf, request: Request, query: Annotated[ChipsQuery, Query()]
) -> Capabilities:
    """Each test's Cpk on the line, against the live version's limits."""
    asked = await Asking(state, request).about(query.model, query.lot)
    return await asked.in_process(asked.log.capability, **dict(query))


@router.get("/alarms")
async def alarms(state: StateOf, request: Request, query: Annotated[ModelQuery, Query()]) -> Alarms:
    """The alarms that `/metrics` has, in words, and the outcomes behind the one for escapes."""
    asked = await Asking(state, request).about(query.model)
    return await asked.in_process(asked.log.alarms)
