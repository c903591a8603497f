"""uvicorn's HTTP protocol, with limits, and mended for clients that offer HTTP/2."""

import asyncio
from contextlib import suppress
from typing import Any

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from service.api import limits
from service.api.errors import JSON, RETRY, Fields
from service.api.server.connections import MAX_REFUSED, connection_limit

_LINGER_SECONDS = 1.0  # for a client to read its refusal: closing on unread data would reset it


class FactoryProtocol(HttpToolsProtocol):
    _in_head = False
    _in_request = False
    _is_refused = False  # then whatever else the client sends is dropped
    _head_bytes = 0
    _began: float | None = None
    _running: RequestResponseCycle | None = None  # the one that those in the pipeline wait for

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._heard = self.loop.time()
        self._watch()
        if (excess := len(self.connections) - connection_limit()) > 0:
            self._refuse(503, f"this worker is at its limit of {connection_limit():,} connections")
            if excess > MAX_REFUSED:
                transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._abandon_requests()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may shut its side once it has sent, and still await the answer."""
        if self._in_request or self.cycle is None or self.cycle.response_complete:
            return False
        self.cycle.keep_alive = self._is_refused  # if so, the refusal is to be the last answer
        return True

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._heard = self.loop.time()
        try:
            self._feed(data)
        except httptools.HttpParserError:
            if not self._is_refused:
                self._refuse(400, "that is not a valid HTTP/1.1 request")
            return
        if self._in_request:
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
        if not self.pipeline:
            self._running = self.cycle
        elif len(self.pipeline) >= limits.MAX_PIPELINED:
            self._is_refused = True  # it is told so once those before it are answered
            raise httptools.HttpParserError
        self._in_head = self._in_request = True
        self._began = None
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            scope: Any = self.scope
            scope["respond_at_once"] = self._respond_at_once

    def on_message_complete(self) -> None:
        self._in_request = False
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _respond_at_once(self, scope: object, status: int, fields: Fields, body: bytes) -> bool:
        """One system call where ASGI's two messages make two. False leaves it to those."""
        cycle = self.cycle  # a later request's, if the client pipelines
        if cycle.waiting_for_100_continue:  # refused unread: its body may or may not follow
            cycle.keep_alive = False
        is_plain = cycle.scope is scope and cycle.keep_alive and cycle.scope["method"] == "POST"
        if not is_plain or cycle.disconnected or self.flow.write_paused:
            return False
        cycle.response_started = cycle.response_complete = True
        self._write(status, fields, body)
        self.on_response_complete()
        return True

    def on_response_complete(self) -> None:
        """As uvicorn's, less its timer for each request: `_watch` has one for the connection."""
        self._heard = self.loop.time()
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._running, app = self.pipeline.pop()
                self._start_asgi_task(self._running, app)
            elif self._is_refused:
                self._refuse(429, f"over {limits.MAX_PIPELINED} requests waited on one connection")

    def _watch(self) -> None:
        now = self.loop.time()
        is_busy = self.cycle is not None and not self.cycle.response_complete
        is_waiting = self.flow.read_paused or (is_busy and not self._in_request)
        if is_waiting and not self.flow.write_paused:
            self._heard = now  # the silence is ours
        if self._in_request and now - self._heard >= limits.STALL_SECONDS:
            self._refuse(408, f"the request stalled for {limits.STALL_SECONDS} s")
        elif now - self._heard >= limits.IDLE_SECONDS:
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

    def _refuse(self, status: int, cause: str) -> None:
        self.logger.warning("refused: %s", cause, extra={"status": status, "client": self.client})
        if self._can_answer():
            fields = [*JSON, *(RETRY if status == 503 else ()), (b"connection", b"close")]
            self._write(status, fields, orjson.dumps({"detail": cause}))
        self._in_request, self._is_refused = False, True
        self._abandon_requests()
        self.flow.resume_reading()
        with suppress(OSError):  # the client has gone already
            self.transport.write_eof()
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _abandon_requests(self) -> None:
        """uvicorn tells only the newest request that its client has gone, not the running one."""
        self.pipeline.clear()
        for cycle in (self._running, self.cycle):
            if cycle and not cycle.response_complete:
                cycle.disconnected = True
                cycle.message_event.set()

    def _can_answer(self) -> bool:
        """Not ahead of an earlier request's response, and not after this request's own."""
        if self.cycle is None:
            return True
        if self._in_request and not self._in_head:
            return not (self.cycle.response_started or self.pipeline)
        return self.cycle.response_complete

    def _write(self, status: int, fields: Fields, body: bytes) -> None:
        head = STATUS_LINE[status]
        for field in (*self.server_state.default_headers, *fields):
            head += b"%s: %s\r\n" % field
        self.transport.write(b"%scontent-length: %d\r\n\r\n%s" % (head, len(body), body))
