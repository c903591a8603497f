"""Decides together the requests that arrive together.

NumPy's cost for each call outweighs its arithmetic on a thousand chips of a few tests, or on one
chip of hundreds. Pooling sets no timer, and changes no result, as a chip's decision does not
depend on its batch.
"""

import asyncio

from chipqa.model.decision import Decisions, Model
from service.api.deciding.many import Sent, decide_together

_MAX_POOLED_SCORES = 16_384  # in one request; beyond it, copying costs more than pooling saves

Waiting = dict[asyncio.Future[Decisions], Sent]


class Pool:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting = Waiting()

    async def decide(self, sent: Sent) -> Decisions:
        if sent.scores.size > _MAX_POOLED_SCORES:
            return decide_together(self._model, [sent])[0]
        if not self._waiting:
            self._loop = asyncio.get_running_loop()
            # After two turns of the event loop, as a burst seldom fits in one.
            self._loop.call_soon(self._loop.call_soon, self._run)
        waiter: asyncio.Future[Decisions] = self._loop.create_future()
        self._waiting[waiter] = sent
        return await waiter

    def _run(self) -> None:
        waiting, self._waiting = self._waiting, Waiting()
        if wanted := {waiter: sent for waiter, sent in waiting.items() if not waiter.done()}:
            self._decide(wanted)

    def _decide(self, waiting: Waiting) -> None:
        try:
            decided = decide_together(self._model, list(waiting.values()))
        except Exception as error:
            for waiter, sent in waiting.items():
                if len(waiting) == 1:
                    waiter.set_exception(error)
                else:  # each alone, so that only the cause fails
                    self._decide({waiter: sent})
        else:
            for waiter, decisions in zip(waiting, decided, strict=True):
                waiter.set_result(decisions)
