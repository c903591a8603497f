"""`GET /metrics`: the counts of all workers, and the state of the models, the log and the line."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from service.api.metrics import gauge
from service.api.registry import Served
from service.api.state import StateOf
from service.decisions.alarms import ALARM_DECISIONS
from service.decisions.errors import LogUnavailableError
from service.decisions.query import DecisionQuery
from service.decisions.summary import summarize

if TYPE_CHECKING:
    from service.decisions.database import Database

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(state: StateOf) -> Response:
    """In Prometheus's text format."""
    live, problems = state.registry.live, state.registry.problems
    gauges = [
        gauge(
            "chipqa_model_info",
            "The version being served.",
            ["model", "version"],
            {(name, served.decider.version): True for name, served in live.items()},
        ),
        gauge(
            "chipqa_model_load_failed",
            "1 while the version that should be live cannot be loaded.",
            ["model"],
            {(name,): name in problems for name in live | problems},
        ),
    ]
    if log := state.log:
        text = "1 while decisions can be recorded."
        gauges.append(gauge("chipqa_decision_log_up", text, [], {(): not log.failure}))
    if log and not log.failure:
        # The counts are wanted most when the database is in trouble, so they do not wait for it.
        with suppress(LogUnavailableError, TimeoutError):
            states = await asyncio.wait_for(asyncio.to_thread(_alarms, log.database, live), 2)
            text = "1 while the reject rate is out of control, or a test has drifted."
            gauges.append(gauge("chipqa_alarm", text, ["model", "kind", "test"], states))
    return Response(state.metrics.render(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _alarms(database: "Database", live: dict[str, Served]) -> dict[tuple[str, ...], bool]:
    """From the log, so that every worker and replica tells the same."""
    from service.decisions.latest import latest_chips

    states: dict[tuple[str, ...], bool] = {}
    for name, served in live.items():
        chips = latest_chips(database, DecisionQuery(model=name), ALARM_DECISIONS)
        states[name, "reject_rate", ""] = False
        states |= {(name, "drift", test): False for test in served.decider.tests}
        for alarm in summarize(name, served.artifact, chips, lambda _: None).alarms:
            states[name, alarm.kind, alarm.test or ""] = True
    return states
