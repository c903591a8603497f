"""Puts the service together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from service import __version__
from service.api import boundary_route, log_routes, metrics_route, model_routes
from service.api.front import Front
from service.api.line import Line
from service.api.pages import add_pages
from service.api.refusal import RefusalError, from_faults
from service.api.schemas import Error
from service.api.settings import Settings
from service.api.v2 import routes as v2_routes

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request is at fault"},
    503: {"model": Error, "description": "The model or the decision log is unavailable"},
}


def create_app(settings: Settings) -> FastAPI:
    line = Line(settings)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with line.running():
            gc.freeze()  # or every full collection walks all of start-up's objects, mid-request
            yield

    app = FastAPI(
        title="chipqa",
        version=__version__,
        description="Decides from its test scores whether a microchip passes QA.",
        lifespan=lifespan,
        openapi_url=None,
        exception_handlers={RequestValidationError: _on_invalid, HTTPException: _on_http_error},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.line = line
    app.add_middleware(Front, line=line)
    for module in (model_routes, boundary_route, log_routes, metrics_route):
        app.include_router(module.router, responses=_REFUSALS)
    app.include_router(v2_routes.router)
    add_pages(app)
    return app


async def _on_invalid(_request: Request, error: RequestValidationError) -> Response:
    raise from_faults(error.errors())


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    status, body, _ = RefusalError(error.status_code, error.detail).reply(request.scope["path"])
    return Response(body, status, error.headers, "application/json")
