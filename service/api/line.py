"""All that one worker holds while it serves the line."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, Request

from service.api.access import Access
from service.api.catalog import Catalog, Served
from service.api.metrics import Metrics
from service.api.refusal import RefusalError
from service.api.settings import Settings
from service.api.sidecar import Sidecar

if TYPE_CHECKING:
    from service.decisions.writer import Writer


class Line:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.catalog = Catalog(settings.models_dir, settings.model)
        self.metrics = Metrics()
        self.log = _open_log(settings.decision_log) if settings.decision_log else None
        # Two, so that no wafer waits behind an engineer's query.
        self.batch_sidecar = Sidecar()
        self.query_sidecar = Sidecar()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self.batch_sidecar.close)
            stack.callback(self.query_sidecar.close)
            await stack.enter_async_context(self.catalog.following())
            if self.log:
                await stack.enter_async_context(self.log.running())
            yield

    async def ready(self, name: str | None, version: str | None) -> Served:
        """The chosen model, if it can decide and record just now."""
        served = await self.catalog.choose(name, version)
        if self.log and self.log.failure:
            raise RefusalError(503, self.log.failure)
        return served


def _open_log(url: str) -> "Writer":
    # Here, so that a server with no log is spared SQLAlchemy's memory and start-up time.
    from service.decisions.database import Database
    from service.decisions.writer import Writer

    return Writer(Database(url))


async def _line_of(request: Request) -> Line:
    line: Line = request.app.state.line
    return line


LineOf = Annotated[Line, Depends(_line_of)]
