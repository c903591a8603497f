"""The routes that decide. Each answers only once the log holds its decisions."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.types import Scope

from service.api.access import Headers
from service.api.deciding.answer import Answer
from service.api.deciding.batch import answer_batch
from service.api.deciding.chip import answer_chip
from service.api.errors import Fields, from_validation, invalid
from service.api.limits import MAX_BATCH_BODY, MAX_CHIP_BODY
from service.api.registry import Served
from service.api.routes.outcomes import outcomes
from service.api.schemas import CHIP, TRIAL, ModelChoice, PredictQuery
from service.api.state import State
from service.api.v2.inference import JSON_LENGTH, answer_inference, read_inference

_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_INLINE_BYTES = 256 * 2**10  # a few milliseconds of work; larger bodies go to the child process

Reply = tuple[bytes, Fields]


class Route(NamedTuple):
    """A POST route, whose body the dispatcher reads within the limits."""

    path: str
    answer: Callable[[State, Scope, Headers, bytes], Awaitable[Reply]]
    max_body: int


async def predict(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = _query(PredictQuery, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    return await _record(state, served, answer_chip(served, CHIP, body, query.explain))


async def trial(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    """A what-if. It takes no identity, so it cannot pass for a chip, and is not logged."""
    query = _query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    answer = answer_chip(served, TRIAL, body, explained=True)
    return answer.body, answer.fields


async def predict_batch(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = _query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    arguments = served, state.log is not None, body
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
    if stated := headers.get(JSON_LENGTH):
        if not (stated.isdigit() and len(stated) < 20 and int(stated) <= len(body)):
            raise invalid("it must be a length within the body", "Inference-Header-Content-Length")
        json_length = int(stated)
    logged = state.log is not None
    if len(body) > _INLINE_BYTES:
        answer = await state.batch_process.run(answer_inference, served, logged, body, json_length)
    else:
        inference = read_inference(served.model, body, json_length)
        if inference.is_whole:
            decisions = await served.pool.decide(inference.scores)
        else:
            decisions = inference.decide(served.model)
        answer = inference.answer(served, decisions, logged)
    return await _record(state, served, answer)


async def _record(state: State, served: Served, answer: Answer) -> Reply:
    if state.log and answer.log_entry:
        await state.log.write(answer.log_entry)
    state.metrics.count_decisions(served.decider.model, answer.reasons)
    return answer.body, answer.fields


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
        Route("/outcomes", outcomes, MAX_BATCH_BODY),
    )
}


def find_route(path: str) -> Route | None:
    return _BY_PATH.get(path.rstrip("/")) or (_INFER if _INFER_PATH.fullmatch(path) else None)
