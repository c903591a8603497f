"""All that one worker holds while it serves."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, Request

from service.api import limits
from service.api.access import Access
from service.api.errors import ApiError
from service.api.metrics import Metrics
from service.api.registry import Registry, Served
from service.api.server.child_process import ChildProcess
from service.api.settings import Settings

if TYPE_CHECKING:
    from chipqa.log.writer import Writer


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.registry = Registry(settings.models_dir, settings.model)
        self.metrics = Metrics()
        self.log = _open_log(settings.decision_log) if settings.decision_log else None
        # Three, so that no wafer and no outcome waits behind an engineer's query.
        self.batch_process = ChildProcess("large batches", limits.BATCH_SECONDS)
        self.query_process = ChildProcess("queries", limits.QUERY_SECONDS)
        self.outcome_process = ChildProcess("outcomes and screens", limits.QUERY_SECONDS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for process in (self.batch_process, self.query_process, self.outcome_process):
                await stack.enter_async_context(process.running())
            await stack.enter_async_context(self.registry.following())
            if self.log:
                await stack.enter_async_context(self.log.running())
            yield

    async def ready(self, name: str | None, version: str | None) -> Served:
        """The chosen model, if it can decide and record just now."""
        served = await self.registry.choose(name, version)
        if failure := (self.log and self.log.failure) or self.batch_process.failure:
            raise ApiError(503, failure)
        return served


def _open_log(url: str) -> "Writer":
    # Here, so that a server with no log is spared SQLAlchemy's memory and start-up time.
    from chipqa.log.database import Database
    from chipqa.log.writer import Writer

    return Writer(Database(url))


async def _state_of(request: Request) -> State:
    state: State = request.app.state.chipqa
    return state


StateOf = Annotated[State, Depends(_state_of)]
