"""Decides together the requests that arrive together.

NumPy's cost for each call outweighs its arithmetic on a thousand chips of a few tests, or on one
chip of hundreds. Pooling waits for nothing, and changes no result, as a chip's decision does not
depend on its batch. A chip that lacks a required test may raise an error, so it is not pooled.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.model.decision import Decisions, Model
from service.api.deciding.many import Batch

_MAX_POOLED_SCORES = 16_384  # in one request; beyond it, copying costs more than pooling saves
_FEW_CHIPS = 12  # up to here, they are quicker one by one

Result = TypeVar("Result")


class Pool:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._batches = _Queue(self._decide_batches)
        self.decide_one = _Queue(self._decide_singles).add

    async def decide(self, chips: Batch) -> Decisions:
        if chips.is_plain and chips.scores.size <= _MAX_POOLED_SCORES:
            return await self._batches.add(chips.scores)
        return chips.decide(self._model)

    def _decide_batches(self, batches: Sequence[Floats]) -> Iterable[Decisions]:
        decisions = self._model.decide(np.concatenate(batches))
        edges = accumulate(map(len, batches), initial=0)
        return (decisions.take(slice(start, end)) for start, end in pairwise(edges))

    def _decide_singles(self, chips: Sequence[Floats]) -> Iterable[tuple[int, float, int]]:
        if len(chips) <= _FEW_CHIPS:
            return map(self._model.decide_one, chips)
        return zip(
            *(column.tolist() for column in self._model.decide(np.array(chips))), strict=True
        )


class _Queue(Generic[Result]):
    """All that is added in one turn of the event loop is worked on at once, in the next."""

    def __init__(self, work: Callable[[Sequence[Any]], Iterable[Result]]) -> None:
        self._work = work
        self._waiting: dict[asyncio.Future[Result], Any] = {}

    def add(self, scores: Floats | list[float]) -> asyncio.Future[Result]:
        if not self._waiting:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._run)
        waiter: asyncio.Future[Result] = self._loop.create_future()
        self._waiting[waiter] = scores
        return waiter

    def _run(self) -> None:
        waiting, self._waiting = self._waiting, {}
        try:
            for waiter, result in zip(waiting, self._work([*waiting.values()]), strict=True):
                if not waiter.done():
                    waiter.set_result(result)
        except Exception as error:
            for waiter in waiting:
                if not waiter.done():
                    waiter.set_exception(error)
