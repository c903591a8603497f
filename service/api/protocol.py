"""uvicorn's HTTP protocol, mended for clients that offer HTTP/2, stall, or never end."""

import asyncio
from http import HTTPStatus

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.api import limits


class FactoryProtocol(HttpToolsProtocol):
    _in_head = False
    _in_request = False
    _head_bytes = 0
    _began: float | None = None
    _stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn starts this clock only after a first response.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self._refuse(400, "that is not a valid HTTP/1.1 request")
            return
        # A request that comes in one piece, as nearly all do, costs no timer.
        if self._in_request:
            self._await_the_rest(len(data))
        elif self.cycle is None or self.cycle.response_complete:
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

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
        self._in_head = self._in_request = True
        self._began = None
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_request = False
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _await_the_rest(self, received: int) -> None:
        now = self.loop.time()
        if self._began is None:
            self._began, self._head_bytes = now, 0  # these bytes may be an earlier request's
        elif self._in_head:
            self._head_bytes += received
        if self._head_bytes > limits.MAX_HEADERS:
            self._refuse(431, f"the headers are over the limit of {limits.MAX_HEADERS >> 10} KiB")
        elif now - self._began > limits.REQUEST_SECONDS:
            self._refuse(408, f"the request took over {limits.REQUEST_SECONDS} s to arrive")
        else:
            self._stall_timer = self.loop.call_later(limits.STALL_SECONDS, self._on_stall)

    def _on_stall(self) -> None:
        if self.flow.read_paused:  # the silence is ours
            self._await_the_rest(0)
        else:
            self._refuse(408, f"the request stalled for {limits.STALL_SECONDS} s")

    def _can_answer(self) -> bool:
        """Not ahead of an earlier request's response, and not after this request's own."""
        if self.cycle is None:
            return True
        if self._in_request and not self._in_head:
            return not (self.cycle.response_started or self.pipeline)
        return self.cycle.response_complete

    def _refuse(self, status: int, cause: str) -> None:
        self.logger.warning("refused: %s", cause, extra={"status": status})
        if self._can_answer():
            body = orjson.dumps({"detail": cause})
            self.transport.write(
                b"HTTP/1.1 %d %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
                b"connection: close\r\n\r\n%s"
                % (status, HTTPStatus(status).phrase.encode(), len(body), body)
            )
        self.transport.close()
