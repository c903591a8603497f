"""Puts the service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from chipqa import __version__
from chipqa.log.errors import LogUnavailableError
from service.api.dispatch import Dispatcher, refuse
from service.api.errors import ApiError, from_faults
from service.api.routes import (
    boundary,
    charts,
    decisions,
    dispositions,
    metrics,
    models,
    screening,
    trace,
    wafers,
)
from service.api.routes.pages import add_pages
from service.api.schemas import Error
from service.api.server.run import stop_with_supervisor
from service.api.settings import Settings
from service.api.state import State
from service.api.v2 import routes as v2_routes
from service.memory import settle_memory

_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request is at fault"},
    503: {"model": Error, "description": "The model or the decision log is unavailable"},
}
_HANDLED_ERRORS = ApiError, LogUnavailableError, RequestValidationError, HTTPException


class _App(FastAPI):
    """FastAPI behind the dispatcher, which as middleware would cost each chip three layers."""

    def __init__(self, state: State, **options: Any) -> None:
        super().__init__(**options)
        self.state.chipqa = state
        self._dispatcher = Dispatcher(state, super().__call__)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._dispatcher.handle(scope, receive, send)


def create_app(settings: Settings) -> FastAPI:
    state = State(settings)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        stop_with_supervisor()
        async with state.running():
            settle_memory()
            yield

    app = _App(
        state,
        title="chipqa",
        version=__version__,
        description="Decides from its test scores whether a microchip passes QA.",
        lifespan=lifespan,
        openapi_url=None,
        exception_handlers=dict.fromkeys(_HANDLED_ERRORS, _on_error),
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    of_the_log = decisions, trace, wafers, screening, dispositions, charts
    for module in (models, boundary, *of_the_log, metrics):
        app.include_router(module.router, responses=_ERROR_RESPONSES)
    app.include_router(v2_routes.router)
    add_pages(app)
    return app


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = from_faults(error.errors())
    extra = None
    if isinstance(error, HTTPException):
        extra = error.headers
        error = ApiError(error.status_code, error.detail)
    status, body, fields = refuse(request.scope, error)
    headers = {name.decode(): value.decode() for name, value in fields}
    return Response(body, status, headers | dict(extra or {}))
