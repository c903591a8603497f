"""The routes that decide. Each answers only once the log holds its decisions."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from starlette.types import Scope

from chipqa.model.decision import AbsentScoresError
from service.api.access import Headers
from service.api.deciding.batch import read_batch
from service.api.deciding.chip import answer_chip
from service.api.deciding.many import Answer, Budget, OverBudgetError, Reader, answer_many
from service.api.errors import Reply, invalid
from service.api.limits import BATCH_SECONDS_PER_MIB, MAX_BATCH_BODY, MAX_CHIP_BODY
from service.api.registry import Served
from service.api.routes.dispositions import dispose
from service.api.routes.outcomes import outcomes
from service.api.routes.screening import release, screen
from service.api.schemas import CHIP, TRIAL, ModelChoice, PredictQuery, parse_query
from service.api.state import State
from service.api.v2.inference import read_inference
from service.api.v2.reply import JSON_LENGTH

_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
# Up to these, a batch is a few milliseconds of work. A larger one goes to the child process.
_INLINE_JSON, _INLINE_BYTES = 256 * 2**10, 4 * 2**20


class Route(NamedTuple):
    """A POST route, whose body the dispatcher reads within the limits."""

    path: str
    answer: Callable[[State, Scope, Headers, bytes], Awaitable[Reply]]
    max_body: int


async def predict(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = parse_query(PredictQuery, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    return await _record(state, served, await answer_chip(served, CHIP, body, query.explain))


async def trial(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    """A what-if. It takes no identity, so it cannot pass for a chip, and is not logged."""
    query = parse_query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    return (await answer_chip(served, TRIAL, body, explained=True)).reply


async def predict_batch(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query = parse_query(ModelChoice, scope["query_string"])
    served = await state.registry.choose(query.model, query.version)
    return await _decide_many(state, served, read_batch, body)


async def infer(state: State, scope: Scope, headers: Headers, body: bytes) -> Reply:
    if scope["query_string"]:
        raise invalid("the path alone chooses the model and version", "query")
    name, version = _INFER_PATH.findall(scope["path"])[0]
    served = await state.registry.choose(name, version or None)
    json_length = len(body)
    if stated := headers.get(JSON_LENGTH):
        if not (stated.isdigit() and len(stated) < 20 and int(stated) <= len(body)):
            raise invalid("it must be a length within the body", "Inference-Header-Content-Length")
        json_length = int(stated)
    read = partial(read_inference, json_length)
    return await _decide_many(state, served, read, body)


async def _decide_many(state: State, served: Served, read: Reader, body: bytes) -> Reply:
    batch, logged = None, state.log is not None
    if len(body) <= _INLINE_BYTES:
        with suppress(OverBudgetError):
            batch = read(served, body, Budget(served.inline_chips, _INLINE_JSON))
    if batch:
        try:
            decisions = await served.pool.decide(batch.sent)
        except AbsentScoresError as error:
            raise batch.name_absent(error) from None
        answer = batch.answer(served, decisions, logged)
    else:
        seconds = BATCH_SECONDS_PER_MIB * len(body) / 2**20
        job = answer_many, read, served, body, logged
        answer = await state.batch_process.run(*job, extra_seconds=seconds)
    return await _record(state, served, answer)


async def _record(state: State, served: Served, answer: Answer) -> Reply:
    if state.writer and answer.log_entry:
        await state.writer.write(answer.log_entry)
    state.metrics.count_decisions(served.decider.model, answer.reasons)
    return answer.reply


_INFER = Route("/v2/models/{name}/infer", infer, MAX_BATCH_BODY)
_BY_PATH = {
    route.path: route
    for route in (
        Route("/predict", predict, MAX_CHIP_BODY),
        Route("/predict/batch", predict_batch, MAX_BATCH_BODY),
        Route("/trial", trial, MAX_CHIP_BODY),
        Route("/outcomes", outcomes, MAX_BATCH_BODY),
        Route("/screen", screen, MAX_CHIP_BODY),
        Route("/holds/release", release, MAX_CHIP_BODY),
        Route("/dispositions", dispose, MAX_CHIP_BODY),
    )
}


def find_route(path: str) -> Route | None:
    return _BY_PATH.get(path.rstrip("/")) or (_INFER if _INFER_PATH.fullmatch(path) else None)
