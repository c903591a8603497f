"""`GET /metrics`: the counts of all workers, and the state of the models, the log and the line."""

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from service.api.alarm_watch import AlarmWatch
from service.api.metrics import gauge
from service.api.state import StateOf

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(state: StateOf, request: Request) -> Response:
    """The metrics, in Prometheus's text format."""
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
    if log := state.writer:
        text = "1 while decisions can be recorded."
        gauges.append(gauge("chipqa_decision_log_up", text, [], {(): not log.failure}))
    if log and not log.failure:
        if not hasattr(request.app.state, "alarms"):
            request.app.state.alarms = AlarmWatch(state)
        states = await request.app.state.alarms.states()
        text = "1 while the reject rate, a test's mean or the escapes are out of control."
        gauges.append(gauge("chipqa_alarm", text, ["model", "kind", "test"], states))
        watch = request.app.state.alarms
        for name, text, counts in (
            ("chipqa_unreadable_files", "Files that ingest could not read.", watch.unreadable),
            ("chipqa_open_holds", "Holds that wait for a person.", watch.open_holds),
        ):
            values: Any = {(model,): n for model, n in (dict.fromkeys(live, 0) | counts).items()}
            gauges.append(gauge(name, text, ["model"], values))
    return Response(state.metrics.render(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)
