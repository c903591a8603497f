"""All that one worker holds while it serves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request

import chipqa
from chipqa.store.products import LiveModels
from service.api import limits
from service.api.access import Access
from service.api.errors import ApiError
from service.api.metrics import Metrics
from service.api.registry import Registry, Served
from service.api.server.child_process import ChildProcess
from service.api.settings import Settings


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.registry = Registry(settings.models_dir, settings.model)
        self.metrics = Metrics()
        self.log = self.writer = None
        if url := settings.decision_log:  # else the server is spared SQLAlchemy's memory
            self.log = chipqa.open_log(
                url, LiveModels({}), create=True, webhook=settings.webhook, progress=None
            )
            self.writer = self.log.writer()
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
            if self.writer:
                await stack.enter_async_context(self.writer.running())
            if webhook := self.log and self.log.webhook:
                webhook.start(watching=True)
                stack.push_async_callback(asyncio.to_thread, webhook.close)
            yield

    async def ready(self, name: str | None, version: str | None) -> Served:
        """The chosen model, if it can decide and record just now."""
        served = await self.registry.choose(name, version)
        if failure := (self.writer and self.writer.failure) or self.batch_process.failure:
            raise ApiError(503, failure)
        return served


async def _state_of(request: Request) -> State:
    state: State = request.app.state.chipqa
    return state


StateOf = Annotated[State, Depends(_state_of)]
