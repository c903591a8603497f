"""Every model's alarms, for /metrics. They come from the log, so all replicas tell the same."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from chipqa.log.errors import LogUnavailableError
from chipqa.log.query import DecisionQuery
from chipqa.model.decision import ACCEPTS
from chipqa.monitoring.alarms import ALARM_DECISIONS, Alarm, Monitor
from chipqa.monitoring.escapes import OutcomeCounts
from chipqa.store.artifact import Artifact
from service.api.errors import ApiError
from service.api.registry import Served
from service.api.routes.decisions import LAST_BY_DEFAULT, evaluations, log_url, opened
from service.api.state import State

if TYPE_CHECKING:
    from chipqa.log.database import Database

# The counts are wanted most when the database is in trouble, so a scrape waits only so long, and
# then gives the last findings. It waits longer for a model that has none: Prometheus allows 10 s.
_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 2, 8
_ESCAPES_PERIOD = 600 * 10**9  # nanoseconds of decisions, after which escapes are counted again


class AlarmWatch:
    def __init__(self, state: State, database: "Database") -> None:
        self._state, self._database = state, database
        self._line, self._escapes = _Findings(self._judge_line), _Findings(self._judge_escapes)

    async def states(self) -> dict[tuple[str, ...], bool]:
        """By model, kind and test."""
        live = self._state.registry.live
        seconds = _WAIT_SECONDS if live.keys() <= self._line.alarms.keys() else _FIRST_WAIT_SECONDS
        await asyncio.wait([self._line.refresh(live), self._escapes.refresh(live)], timeout=seconds)
        states: dict[tuple[str, ...], bool] = {}
        for name, served in live.items():
            if name in self._line.alarms:
                states[name, "reject_rate", ""] = False
                states |= {(name, "drift", test): False for test in served.model.tests}
            if name in self._escapes.alarms:
                states[name, "escapes", ""] = False
            for alarm in self._line.alarms.get(name, []) + self._escapes.alarms.get(name, []):
                states[name, alarm.kind, alarm.test or ""] = True
        return states

    async def _judge_line(self, findings: "_Findings", live: dict[str, Served]) -> None:
        await asyncio.to_thread(_judge_line, self._database, findings, live)

    async def _judge_escapes(self, findings: "_Findings", live: dict[str, Served]) -> None:
        """In the query process: outcomes come late, so it takes far more decisions to see them."""
        from chipqa.log.outcomes import last_added
        from chipqa.log.search import newest_key

        state = self._state
        added = await asyncio.to_thread(last_added, self._database)
        for name, served in live.items():
            newest = added and await asyncio.to_thread(newest_key, self._database, name)
            if not newest:
                findings.keep(name, None, [])
            elif findings.basis.get(name) != (basis := (added, newest // _ESCAPES_PERIOD)):
                arguments = log_url(state), state.settings.models_dir, name, served.artifact
                findings.keep(name, basis, await state.query_process.run(escape_alarms, *arguments))


class _Findings:
    """Alarms by model, with what they rest on, so that only a model with news is judged again."""

    def __init__(self, judge: Callable[["_Findings", dict[str, Served]], Awaitable[None]]) -> None:
        self.alarms: dict[str, list[Alarm]] = {}
        self.basis: dict[str, object] = {}
        self._judge = judge
        self._task: asyncio.Task[None] | None = None

    def keep(self, name: str, basis: object, alarms: list[Alarm]) -> None:
        self.alarms[name], self.basis[name] = alarms, basis

    def refresh(self, live: dict[str, Served]) -> asyncio.Task[None]:
        """One runs at a time, and goes on after the scrape that started it."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._attempt(live))
        return self._task

    async def _attempt(self, live: dict[str, Served]) -> None:
        with suppress(LogUnavailableError, ApiError):
            await self._judge(self, live)


def _judge_line(database: "Database", findings: _Findings, live: dict[str, Served]) -> None:
    from chipqa.log.latest import latest_chips
    from chipqa.log.search import newest_key

    for name, served in live.items():
        basis = served.artifact.version, newest_key(database, name)
        if findings.basis.get(name) != basis:
            monitor = Monitor(served.artifact)
            for chips in latest_chips(database, DecisionQuery(model=name), ALARM_DECISIONS):
                scores = chips.scores(monitor.tests)
                monitor.add(scores, ~ACCEPTS[chips.reasons], chips.times)
            findings.keep(name, basis, monitor.alarms())


def escape_alarms(url: str, models: Path, name: str, live: Artifact) -> list[Alarm]:
    from chipqa.log.latest import latest_chips

    counts = OutcomeCounts()
    with opened(url) as database:
        for chips in latest_chips(database, DecisionQuery(model=name), LAST_BY_DEFAULT):
            counts.add(chips)
    return counts.alarms(evaluations(models, name, live))
