"""Every model's alarms, for /metrics. They come from the log, so all replicas tell the same."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chipqa.log.errors import LogUnavailableError
from chipqa.log.query import DecisionQuery
from chipqa.monitoring.alarms import ALARM_DECISIONS, Alarm
from chipqa.monitoring.escapes import OutcomeCounts
from chipqa.monitoring.summary import monitored
from chipqa.store.artifact import Artifact
from service.api.errors import ApiError
from service.api.registry import Served
from service.api.routes.decisions import LAST_BY_DEFAULT, evaluations, log_url, reading
from service.api.state import State

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from chipqa.log.database import Database
    from chipqa.log.search import Chosen

# The counts are wanted most when the database is in trouble, so a scrape waits only so long, and
# then gives the last findings. It waits longer for a model that has none: Prometheus allows 10 s.
_WAIT_SECONDS, _FIRST_WAIT_SECONDS = 2, 8


class AlarmWatch:
    def __init__(self, state: State, database: "Database") -> None:
        self._state, self._database = state, database
        self.unreadable: dict[str, int] = {}  # files, by model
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
        self.unreadable = await asyncio.to_thread(_unreadable, self._database)
        await asyncio.to_thread(_judge_line, self._database, findings, live)

    async def _judge_escapes(self, findings: "_Findings", live: dict[str, Served]) -> None:
        """In the query process: outcomes come late, so it takes far more decisions to see them."""
        state, has_outcomes = self._state, await asyncio.to_thread(_has_outcomes, self._database)
        for name, served in live.items():
            arguments = log_url(state), state.settings.models_dir, name, served.artifact
            found = await state.query_process.run(escape_alarms, *arguments) if has_outcomes else []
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


def _judge_line(database: "Database", findings: _Findings, live: dict[str, Served]) -> None:
    for name, served in live.items():
        with database.reading() as connection:
            chips = watched_line(connection, name)
            basis = served.artifact.version, chips.some(connection, ["time"], 1)
            if findings.basis.get(name) != basis:
                findings.keep(name, basis, monitored(connection, chips, served.artifact).alarms())


def _unreadable(database: "Database") -> dict[str, int]:
    from chipqa.log.files import count_unreadable

    with database.reading() as connection:
        return count_unreadable(connection)


def _has_outcomes(database: "Database") -> bool:
    from chipqa.log.matching import has_any

    with database.reading() as connection:
        return has_any(connection)


def escape_alarms(url: str, models: Path, name: str, live: Artifact) -> list[Alarm]:
    with reading(url) as connection:
        counts = watched_outcomes(connection, name)
    return OutcomeCounts(counts).alarms(evaluations(models, name, live))


def watched_line(connection: "Connection", name: str) -> "Chosen":
    from chipqa.log.search import Chosen

    return Chosen.chips(connection, DecisionQuery(model=name), ALARM_DECISIONS)


def watched_outcomes(connection: "Connection", name: str) -> dict[str, list[Any]]:
    from chipqa.log.search import Chosen

    chips = Chosen.chips(connection, DecisionQuery(model=name), LAST_BY_DEFAULT)
    return chips.counts(connection, *OutcomeCounts.COLUMNS)
