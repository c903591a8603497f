"""What every request meets first: access, metrics, and a short way to the deciding routes.

Those skip FastAPI's routing and dependency injection, which would more than halve their rate.
"""

import asyncio
import logging
import zlib
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chipqa.log.errors import LogUnavailableError
from service.api.access import Headers
from service.api.errors import ApiError, Fields
from service.api.limits import MAX_BUFFERED_BODIES
from service.api.routes.predict import find_route
from service.api.state import State

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, state: State, other_routes: ASGIApp) -> None:
        self._state = state
        self._other_routes = other_routes
        self._bodies = _Bodies()

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._other_routes(scope, receive, send)
            return
        started, state, status = perf_counter(), self._state, 500
        path = _path(scope)
        route, headers = find_route(path), dict(scope["headers"])
        body = None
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
                if body is None and b"expect" in headers:  # its body may or may not follow
                    fields = [*fields, (b"connection", b"close")]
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


class _Bodies:
    """Reads request bodies, within the limits on each and on all together."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, receive: Receive, headers: Headers, limit: int) -> bytes:
        """The Content-Type is not looked at: stations send all sorts. `release` the result."""
        declared = headers.get(b"content-length", b"")
        if declared.isdigit() and int(declared) > limit:
            raise _too_large(limit)
        chunks, size = [], 0
        try:
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise ApiError(408, "the request did not arrive whole")
                chunks.append(chunk := message.get("body", b""))
                size += len(chunk)
                self._held += len(chunk)
                if size > limit:
                    raise _too_large(limit)
                if not message.get("more_body"):
                    break
                self._check_room(size)
            body = b"".join(chunks)
            if b"content-encoding" in headers:
                body = await _decoded(body, headers[b"content-encoding"].lower(), limit)
                self._check_room(len(body))
        finally:
            self._held -= size
        self._held += len(body)
        return body

    def release(self, body: bytes) -> None:
        self._held -= len(body)

    def _check_room(self, size: int) -> None:
        if self._held > MAX_BUFFERED_BODIES and size > 2**16:
            raise ApiError(503, "too many large requests are waiting; send it again")


async def _decoded(body: bytes, encoding: bytes, limit: int) -> bytes:
    # Some clients put their charset in this header; then the body is not compressed.
    if encoding in (b"", b"identity", b"utf-8", b"utf8"):
        return body
    if encoding not in (b"gzip", b"deflate"):
        raise ApiError(415, "Content-Encoding must be gzip or deflate")
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        body = await asyncio.to_thread(stream.decompress, body, limit + 1)
    except zlib.error:
        raise ApiError(400, "the body is not compressed as Content-Encoding says") from None
    if len(body) > limit:
        raise _too_large(limit)
    if not stream.eof or stream.unused_data:
        raise ApiError(400, "the body is not one whole compressed stream")
    return body


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"the body is over the limit of {limit >> 20} MiB")
