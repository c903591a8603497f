import asyncio
import threading

import pytest

from chipqa.log import writer
from chipqa.log.errors import LogUnavailableError
from chipqa.log.query import DecisionQuery
from chipqa.log.search import page
from tests.log.logs import chip, records_of

pytestmark = pytest.mark.anyio


async def test_a_hung_database_fails_callers_promptly_and_the_queue_is_bounded(
    database, monkeypatch
):
    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(writer, "MAX_WAITING_CHIPS", 4)
    log, append, released = writer.Writer(database), database.append, threading.Event()
    monkeypatch.setattr(database, "append", lambda new: released.wait(30) and append(new))
    async with log.running():
        waiting = [log.write(records_of([chip(chip_id="late")]))]
        await asyncio.sleep(0.3)
        waiting += [log.write(records_of([chip(), chip()])) for _ in range(2)]
        with pytest.raises(LogUnavailableError, match="cannot keep up"):
            log.write(records_of([chip()]))
        for waiter in waiting:
            with pytest.raises(LogUnavailableError, match="no answer in 1 s"):
                await waiter

        released.set()
        async with asyncio.timeout(10):
            while log.failure:
                await asyncio.sleep(0.05)
        await log.write(records_of([chip(chip_id="next")]))
        assert page(database, DecisionQuery(), 1, None)[0][0]["chip_id"] == "next"
