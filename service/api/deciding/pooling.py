"""Decides together the requests that arrive together.

NumPy's cost for each call outweighs its arithmetic on a thousand chips of a few tests. Pooling
waits for nothing, and changes no result, as a chip's decision does not depend on its batch.
"""

import asyncio

import numpy as np

from service.api.deciding.many import Chips
from service.model.arrays import Floats
from service.model.decision import Decisions, Model

_MAX_POOLED_SCORES = 16_384  # in one request; beyond it, copying costs more than pooling saves


class Pool:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting: list[tuple[Floats, asyncio.Future[Decisions]]] = []

    async def decide(self, chips: Chips) -> Decisions:
        if not chips.is_whole or chips.scores.size > _MAX_POOLED_SCORES:
            return chips.decide(self._model)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._decide_waiting)
        waiter: asyncio.Future[Decisions] = loop.create_future()
        self._waiting.append((chips.scores, waiter))
        return await waiter

    def _decide_waiting(self) -> None:
        waiting = [(scores, waiter) for scores, waiter in self._waiting if not waiter.cancelled()]
        self._waiting = []
        try:
            decisions = self._model.decide(np.concatenate([scores for scores, _ in waiting]))
        except Exception as error:
            for _, waiter in waiting:
                waiter.set_exception(error)
            return
        end = 0
        for scores, waiter in waiting:
            part = slice(end, end := end + len(scores))
            waiter.set_result(decisions.take(part))
