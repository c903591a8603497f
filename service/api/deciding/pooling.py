"""Decides together the requests that arrive together.

NumPy's cost for each call outweighs its arithmetic on a thousand chips of a few tests, or on one
chip of hundreds. Pooling sets no timer, and changes no result, as a chip's decision does not
depend on its batch.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.specs import is_absent
from chipqa.core.verdicts import Verdicts
from chipqa.model.decision import Decisions, Model
from chipqa.model.guard import FEW_TESTS
from service.api.deciding.many import Batch, decide_together

_MAX_POOLED_SCORES = 16_384  # in one request; beyond it, copying costs more than pooling saves

Request = TypeVar("Request")
Result = TypeVar("Result")
Decision = tuple[int, float, int]  # as `Model.decide_one` gives it


class Chip(NamedTuple):
    scores: Floats | list[float]
    passed: bool | None  # the tester's verdict
    measured: bool


class Pool:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._batches = _Queue(self._decide_batch, self._decide_batches, few=1)
        few = 12 if len(model.fitted) <= FEW_TESTS else 6  # chips that are quicker one by one
        self.decide_one = _Queue(self._decide_chip, self._decide_chips, few).add

    async def decide(self, batch: Batch) -> Decisions:
        if batch.scores.size <= _MAX_POOLED_SCORES:
            return await self._batches.add(batch)
        return self._decide_batch(batch)

    def _decide_batch(self, batch: Batch) -> Decisions:
        return batch.decide(self._model)

    def _decide_batches(self, batches: Sequence[Batch]) -> list[Decisions]:
        return decide_together(self._model, batches)

    def _decide_chip(self, chip: Chip) -> Decision:
        absent = is_absent(np.asarray(chip.scores))
        return self._model.decide_one(chip.scores, absent, chip.passed, chip.measured)

    def _decide_chips(self, chips: Sequence[Chip]) -> Iterable[Decision]:
        rows, passed, measured = zip(*chips, strict=True)
        scores = np.array(rows)
        good, bad = (np.array([each is said for each in passed]) for said in (True, False))
        tester = Verdicts(good, bad)
        decisions = self._model.decide(scores, is_absent(scores), tester, np.array(measured))
        return zip(*(column.tolist() for column in decisions), strict=True)


class _Queue(Generic[Request, Result]):
    """Works on all that is added in two turns of the event loop: a burst seldom fits in one."""

    def __init__(
        self,
        alone: Callable[[Request], Result],
        together: Callable[[Sequence[Request]], Iterable[Result]],
        few: int,
    ) -> None:
        self._alone, self._together, self._few = alone, together, few
        self._waiting: dict[asyncio.Future[Result], Request] = {}

    def add(self, request: Request) -> asyncio.Future[Result]:
        if not self._waiting:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._loop.call_soon, self._run)
        waiter: asyncio.Future[Result] = self._loop.create_future()
        self._waiting[waiter] = request
        return waiter

    def _run(self) -> None:
        waiting = {waiter: each for waiter, each in self._waiting.items() if not waiter.done()}
        self._waiting = {}
        if len(waiting) > self._few:
            with suppress(Exception):  # then each is tried alone, so that only its cause fails
                results = list(self._together(list(waiting.values())))
                for waiter, result in zip(waiting, results, strict=True):
                    waiter.set_result(result)
                return
        for waiter, request in waiting.items():
            try:
                waiter.set_result(self._alone(request))
            except Exception as error:
                waiter.set_exception(error)
