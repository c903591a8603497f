"""Every model's alarms, for /metrics. They come from the log, so all replicas tell the same."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from chipqa.log.errors import LogUnavailableError
from chipqa.monitoring.alarms import Alarm
from service.api.asking import Asking
from service.api.errors import ApiError
from service.api.registry import Served
from service.api.state import State

# The counts are wanted most when the database is in trouble, so a scrape waits only so long, and
# then gives the last findings. It waits longer for a model that has none: Prometheus allows 10 s.
_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 2, 8


class AlarmWatch:
    def __init__(self, state: State) -> None:
        self._state = state
        self.unreadable: dict[str, int] = {}  # files, by model
        self.open_holds: dict[str, int] = {}
        self._line, self._escapes = _Findings(self._judge_line), _Findings(self._judge_escapes)

    async def states(self) -> dict[tuple[str, ...], bool]:
        """Whether each alarm is on, by model, kind and test."""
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
        asked = Asking(self._state)
        self.unreadable = await asked.in_thread(asked.log.unreadable_files)
        self.open_holds = await asked.in_thread(asked.log.open_holds)
        for name, served in live.items():
            asked = await Asking(self._state).about(name)
            newest = await asked.in_thread(asked.log.decisions, model=name, limit=1)
            basis = served.artifact.version, newest
            if findings.basis.get(name) != basis:
                findings.keep(name, basis, await asked.in_thread(asked.log.line_alarms, name))

    async def _judge_escapes(self, findings: "_Findings", live: dict[str, Served]) -> None:
        for name in live:
            asked, found = await Asking(self._state).about(name), []
            if await asked.in_thread(asked.log.has_outcomes):
                found = (await asked.in_process(asked.log.escape_alarms, name)).alarms
            findings.keep(name, None, found)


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
