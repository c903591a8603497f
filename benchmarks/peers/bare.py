"""The ceiling: ASGI apps that decide nothing."""

import orjson

HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"2")]


async def reading(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"{}"})


async def parsing(scope, receive, send):
    orjson.loads((await receive())["body"])
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"{}"})
