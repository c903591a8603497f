"""The console and the API's documentation, wholly from this server."""

import mimetypes
from pathlib import Path

import fastapi_offline
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from service.api.routes.openapi import document
from service.api.state import StateOf

_CONSOLE = Path(__file__).parents[1] / "console"
_SWAGGER = Path(fastapi_offline.__file__).parent / "static"
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"


def add_pages(app: FastAPI) -> None:
    """Links are relative, so that the pages work under a gateway's prefix."""
    # Windows' registry often calls it text/plain, which a browser will not run as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/console", StaticFiles(directory=_CONSOLE))
    app.mount("/docs-assets", StaticFiles(directory=_SWAGGER))

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return _page("index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return _page("docs.html")

    @app.get("/openapi.json", include_in_schema=False)
    def openapi(state: StateOf, request: Request) -> Response:
        is_stranger = state.access.find_error(
            request.scope, "GET /model", dict(request.headers.raw)
        )
        live, default = {} if is_stranger else state.registry.live, state.registry.default
        served = live.get(default) or next(iter(live.values()), None)
        return JSONResponse(document(app, served, default) | {"servers": [{"url": "."}]})


def _page(name: str) -> Response:
    return FileResponse(_CONSOLE / name, headers={"content-security-policy": _POLICY})
