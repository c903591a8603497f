import asyncio
import threading

import pytest

from chipqa.log import writer
from chipqa.log.errors import LogUnavailableError
from chipqa.log.record import ChipDecision
from tests.log.logs import DECIDER, chip, chips_in, records_of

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
        assert chips_in(database, "chip_id")[-1] == "next"


async def test_a_large_batch_takes_several_commits_and_is_answered_after_the_last(log, monkeypatch):
    monkeypatch.setattr(writer, "_COMMIT_CHIPS", 3_000)
    sizes, append = [], log.append
    monkeypatch.setattr(log, "append", lambda new: sizes.append(len(new)) or append(new))
    async with (running := writer.Writer(log)).running():
        await running.write(records_of([chip(chip_id=n % 4_000) for n in range(5_000)]))
        assert (len(sizes), len(chips_in(log, "id"))) == (2, 4_000)


async def test_a_single_chip_does_not_wait_for_all_of_a_large_batch(log, monkeypatch):
    monkeypatch.setattr(writer, "_COMMIT_CHIPS", 1)
    single = ChipDecision(DECIDER, {"chip_id": "single"}, [0.0, 0.0], {}, 0, 0.9, -1)
    async with (running := writer.Writer(log)).running():
        batch = running.write([records_of([chip(chip_id=n)])[0] for n in range(3)])
        await running.write(single)
        await batch
    assert chips_in(log, "chip_id") == ["0", "single", "1", "2"]
