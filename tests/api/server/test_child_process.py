import asyncio
import os
import signal

import pytest

from service.api import limits
from service.api.server import child_process
from tests.serving import GOOD

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

BATCH = {"chips": [GOOD] * 10_000}


async def health_becomes(client, status):
    async with asyncio.timeout(60):
        while (response := await client.get("/health")).status_code != status:
            await asyncio.sleep(0.01)
    return response.json()


async def test_one_that_died_is_replaced(client):
    child = client.state.batch_process
    os.kill(pid := await child.run(os.getpid), signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert len((await client.post("/predict/batch", json=BATCH)).json()["results"]) == 10_000


async def test_a_batch_that_hangs_is_refused_and_the_next_is_answered(client, monkeypatch):
    child = client.state.batch_process
    os.kill(hung := await child.run(os.getpid), signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(child, "_seconds", 0)
        response = await client.post("/predict/batch", json=BATCH)
    assert (response.status_code, "gave no answer" in response.text) == (503, True)
    assert "large batches" in (await client.get("/health")).json()["detail"]
    assert (await client.post("/predict", json=GOOD)).status_code == 200

    assert (await client.post("/predict/batch", json=BATCH)).status_code == 200
    assert (await client.get("/health")).status_code == 200
    with pytest.raises(ProcessLookupError):
        os.kill(hung, 0)


async def test_one_that_hangs_while_idle_is_found_and_replaced(client, monkeypatch):
    child = client.state.batch_process
    os.kill(hung := await child.run(os.getpid), signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "BATCH_SECONDS", 0.1)
        assert "gave no answer" in (await health_becomes(client, 503))["detail"]
    await health_becomes(client, 200)
    assert await child.run(os.getpid) != hung


async def test_one_that_cannot_start_is_a_503(client, monkeypatch):
    monkeypatch.setattr(child_process.sys, "executable", "/no/such/python")
    assert (await client.post("/predict/batch", json=BATCH)).status_code == 503


async def test_a_job_that_changes_while_it_is_pickled_arrives_whole(client):
    class Filling:
        def __reduce__(self):
            shared["cached"] = 1
            return int, ()

    shared = {"large": bytes(200_000), "first": Filling(), "last": 0}
    assert await client.state.batch_process.run(len, shared) == 4
