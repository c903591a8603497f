"""What every request meets first: access, metrics, and a short way to the deciding routes.

Those skip FastAPI's routing and dependency injection, which would more than halve their rate.
"""

import logging
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chipqa.log.errors import LogUnavailableError
from service.api.bodies import Bodies
from service.api.errors import ApiError, Fields
from service.api.routes.predict import find_route
from service.api.state import State

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, state: State, other_routes: ASGIApp) -> None:
        self._state = state
        self._other_routes = other_routes
        self._bodies = Bodies()

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._other_routes(scope, receive, send)
            return
        started, state, status = perf_counter(), self._state, 500
        path = _path(scope)
        route, headers = find_route(path), dict(scope["headers"])
        try:
            try:
                state.access.check(scope, path, headers)
                if route is None:
                    status = await self._pass_on(scope, receive, send)
                    return
                if scope["method"] != "POST":
                    raise ApiError(405, "this route takes POST", (b"allow", b"POST"))
                body = await self._bodies.read(receive, headers, route.max_body)
                try:
                    status, (content, fields) = 200, await route.answer(state, scope, headers, body)
                finally:
                    self._bodies.release(body)
            except (ApiError, LogUnavailableError) as error:
                status, content, fields = refuse(scope, error)
            at_once = scope.get("respond_at_once")  # on `chipqa serve`'s own protocol
            if not (at_once and at_once(scope, status, fields, content)):
                fields = [*fields, (b"content-length", b"%d" % len(content))]
                await send({"type": "http.response.start", "status": status, "headers": fields})
                await send({"type": "http.response.body", "body": content})
        finally:
            label = getattr(route or scope.get("route"), "path", "other")
            state.metrics.count_request(label, status, perf_counter() - started)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._other_routes(scope, receive, send_noting_status)
        return status


def refuse(scope: Scope, error: Exception) -> tuple[int, bytes, Fields]:
    """Any error but an ApiError is the log's."""
    api_error = error if isinstance(error, ApiError) else ApiError(503, str(error))
    status, body, fields = api_error.reply(_path(scope))
    if status != 503:  # its cause is logged once, where it arises
        where = {"status": status, "path": _path(scope)[:200], "client": scope["client"]}
        logger.warning("refused: %.500s", api_error, extra=where)
    return status, body, fields


def _path(scope: Scope) -> str:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path
