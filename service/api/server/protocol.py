"""uvicorn's HTTP protocol, with limits, and mended for clients that offer HTTP/2.

Requests and their answers stay in uvicorn's hands: this only reads how far they have come.
"""

import asyncio
import sys
from contextlib import suppress
from functools import cache
from typing import Any, cast

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api import limits
from service.api.errors import JSON, RETRY

_LINGER_SECONDS = 1.0  # for a client to read its refusal: closing on unread data would reset it
_MAX_REFUSED = 64  # connections over the limit that are kept until they have read their 503
_SPARE_FILES = _MAX_REFUSED + 128  # the others are for the models and the log


class FactoryProtocol(HttpToolsProtocol):
    _in_head = False
    _in_request = False
    _refusal: tuple[int, str] | None = None  # then whatever else the client sends is dropped
    _head_bytes = 0
    _began: float | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Output(transport, self.loop)))
        self._heard = self.loop.time()
        self._watch()
        if (excess := len(self.connections) - _connection_limit()) > 0:
            self._refuse(503, f"this worker is at its limit of {_connection_limit():,} connections")
            if excess > _MAX_REFUSED:
                self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may shut its side once it has sent, and still await the answers."""
        if self._in_request:
            self._refuse(400, "the connection ended in the middle of a request")
        if not self._refusal:  # which is the last answer, and closes the connection itself
            self.shutdown()
        return self._owes_an_answer()

    def data_received(self, data: bytes) -> None:
        if self._refusal:
            return
        self._heard = self.loop.time()
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self._refuse(400, "that is not a valid HTTP/1.1 request")
        if self._in_request and not self._refusal:
            self._check_unfinished(len(data))

    def _feed(self, data: bytes) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                # The parser has skipped the body. Decline the offer, and parse the request anew.
                method = self.parser.get_method()
                if method == b"CONNECT":
                    raise httptools.HttpParserError from None
                version = self.parser.get_http_version().encode()
                fields = [b"%s: %s" % field for field in self.headers if field[0] != b"upgrade"]
                head = [b"%s %s HTTP/%s" % (method, self.url, version), *fields, b""]
                data = b"\r\n".join([*head, data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= limits.MAX_PIPELINED:
            self._refuse(429, f"over {limits.MAX_PIPELINED} requests waited on one connection")
            raise httptools.HttpParserError
        self._in_head = self._in_request = True
        self._began = None
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._in_head = False

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._in_request = False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._heard = self.loop.time()
        super().on_response_complete()
        if self._refusal:
            self._send_refusal(*self._refusal)

    def timeout_keep_alive_handler(self) -> None:
        """uvicorn would close the connection here, but `_watch` has the time-outs."""

    def _watch(self) -> None:
        now = self.loop.time()
        is_waiting = self.flow.read_paused or self._owes_an_answer()
        if is_waiting and not self.flow.write_paused:
            self._heard = now  # the silence is ours
        if self._in_request and now - self._heard >= limits.STALL_SECONDS:
            self._refuse(408, f"the request stalled for {limits.STALL_SECONDS} s")
        if now - self._heard >= limits.IDLE_SECONDS:
            self.transport.abort()
        self._timer: asyncio.TimerHandle = self.loop.call_later(
            limits.STALL_SECONDS / 5, self._watch
        )

    def _check_unfinished(self, received: int) -> None:
        if self._began is None:
            self._began, self._head_bytes = self._heard, 0  # these may be an earlier request's
        elif self._in_head:
            self._head_bytes += received
        if self._head_bytes > limits.MAX_HEADERS:
            self._refuse(431, f"the headers are over the limit of {limits.MAX_HEADERS >> 10} KiB")
        elif self._heard - self._began > limits.REQUEST_SECONDS:
            self._refuse(408, f"the request took over {limits.REQUEST_SECONDS} s to arrive")

    @property
    def _in_body(self) -> bool:
        """Whether a body is arriving. If so, `self.cycle` is of the request that is arriving."""
        return self._in_request and not self._in_head

    def _owes_an_answer(self) -> bool:
        """Whether an answer is still due to a request that has arrived whole."""
        if self._in_body:
            return bool(self.pipeline)
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse(self, status: int, cause: str) -> None:
        if not self._refusal:
            where = {"status": status, "client": self.client}
            self.logger.warning("refused: %s", cause, extra=where)
            self._refusal = status, cause
            self._send_refusal(status, cause)

    def _send_refusal(self, status: int, cause: str) -> None:
        """Sends a refusal. It is the last answer, so it waits for those to earlier requests."""
        if self._owes_an_answer() or self.transport.is_closing():
            return
        if not (self._in_body and self.cycle.response_started):
            body = orjson.dumps({"detail": cause})
            fields = [*self.server_state.default_headers, *JSON, *(RETRY if status == 503 else ())]
            fields += [(b"connection", b"close"), (b"content-length", b"%d" % len(body))]
            head = b"".join(b"%s: %s\r\n" % field for field in fields)
            self.transport.write(b"%s%s\r\n%s" % (STATUS_LINE[status], head, body))
        self.flow.resume_reading()
        self.transport.write_eof()
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)


class _Output:
    """A transport that sends an answer's head and body as one packet, and drops late writes.

    uvicorn does not tell a request that a refusal has overtaken it or, if others wait behind it,
    that its client has gone. Its answer would then raise an error.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._unsent: list[bytes] = []
        self._has_ended = False
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(data)

    def write_eof(self) -> None:
        self._flush()
        self._has_ended = True
        if not self.is_closing():
            with suppress(OSError):  # the client has gone already
                self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        data, self._unsent = b"".join(self._unsent), []
        if data and not (self._has_ended or self.is_closing()):
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


@cache
def _connection_limit() -> int:
    """The most connections. It first raises the limit on open files, as far as it may."""
    if sys.platform == "win32":
        files = 512  # all that select() can watch there
    else:
        import resource

        files = limits.MAX_CONNECTIONS + _SPARE_FILES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY:
            files = min(files, hard)
        if soft != resource.RLIM_INFINITY and soft < files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(files - _SPARE_FILES, files // 4)
