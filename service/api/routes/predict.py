"""The routes that decide. Each answers only once the log holds its decisions."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.types import Scope

from service.api.access import Headers
from service.api.deciding.batch import answer_batch
from service.api.deciding.chip import BulkAnswer, answer_chip, parse_chip
from service.api.errors import JSON, Fields, from_validation, invalid
from service.api.limits import MAX_BATCH_BODY, MAX_CHIP_BODY
from service.api.registry import Served
from service.api.schemas import ModelChoice, PredictQuery
from service.api.state import State
from service.api.v2.inference import answer_inference, read_inference

_JSON_LENGTH = b"inference-header-content-length"
_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_INLINE_BYTES = 256 * 2**10  # a few milliseconds of work; larger bodies go to the sidecar

Reply = tuple[bytes, Fields]


class Route(NamedTuple):
    path: str
    answer: Callable[[State, Scope, Headers, bytes], Awaitable[Reply]]
    max_body: int


async def predict(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = _query(PredictQuery, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    reply, decision = answer_chip(served, parse_chip(served.requests.chip, body), query.explain)
    if state.log:
        await state.log.write(decision)
    state.metrics.decisions(served.decider.model)[decision.reason].inc()
    return reply, JSON


async def trial(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    """A what-if. It takes no identity, so it cannot pass for a chip, and is not logged."""
    query = _query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    return answer_chip(served, parse_chip(served.requests.trial, body), explained=True)[0], JSON


async def predict_batch(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = _query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    arguments = served.decider, served.model, state.log is not None, body
    if len(body) > _INLINE_BYTES:
        answer = await state.batch_process.run(answer_batch, *arguments)
    else:
        answer = answer_batch(*arguments)
    return await _record(state, served, answer)


async def infer(state: State, scope: Scope, headers: Headers, body: bytes) -> Reply:
    if scope["query_string"]:
        raise invalid("the path alone chooses the model and version", "query")
    name, version = _INFER_PATH.findall(scope["path"])[0]
    served = await state.registry.choose(name, version or None)
    json_length = None
    if stated := headers.get(_JSON_LENGTH):
        if not (stated.isdigit() and len(stated) < 20 and int(stated) <= len(body)):
            raise invalid("it must be a length within the body", "Inference-Header-Content-Length")
        json_length = int(stated)
    decider, logged = served.decider, state.log is not None
    if len(body) > _INLINE_BYTES:
        arguments = json_length, decider, served.model, logged, body
        answer = await state.batch_process.run(answer_inference, *arguments)
    else:
        inference = read_inference(json_length, decider.tests, body)
        answer = inference.answer(decider, await served.pool.decide(inference.scores), logged)
    return await _record(state, served, answer)


async def _record(state: State, served: Served, answer: BulkAnswer) -> Reply:
    if state.log and answer.records:
        await state.log.write(answer.records)
    state.metrics.count_decisions(served.decider.model, answer.reasons)
    if answer.json_length is None:
        return answer.body, JSON
    binary = (b"content-type", b"application/octet-stream")
    return answer.body, [binary, (_JSON_LENGTH, b"%d" % answer.json_length)]


@lru_cache(maxsize=256)
def _query(schema: type[BaseModel], raw: bytes) -> Any:
    pairs = parse_qsl(raw.decode(errors="replace"), keep_blank_values=True)
    if len(dict(pairs)) < len(pairs):
        raise invalid("a parameter is given twice", "query")
    try:
        return schema.model_validate(dict(pairs))
    except ValidationError as error:
        raise from_validation(error, "query") from None


_INFER = Route("/v2/models/{name}/infer", infer, MAX_BATCH_BODY)
_BY_PATH = {
    route.path: route
    for route in (
        Route("/predict", predict, MAX_CHIP_BODY),
        Route("/predict/batch", predict_batch, MAX_BATCH_BODY),
        Route("/trial", trial, MAX_CHIP_BODY),
    )
}


def find_route(path: str) -> Route | None:
    return _BY_PATH.get(path.rstrip("/")) or (_INFER if _INFER_PATH.fullmatch(path) else None)
