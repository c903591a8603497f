"""Reading request bodies, within the limits on each and on all together."""

import asyncio
import zlib

from starlette.types import Receive

from service.api.access import Headers
from service.api.errors import ApiError
from service.api.limits import MAX_BUFFERED_BODIES


class Bodies:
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
