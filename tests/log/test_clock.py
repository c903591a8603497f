import time

import pytest

from chipqa.store.repository import Repository
from tests.artifacts import artifact_of, disc_model
from tests.serving import BAD, in_process, metric

SECOND = 10**9


@pytest.mark.anyio
async def test_decisions_stamped_ahead_hide_no_newer_one_and_are_kept(tmp_path, monkeypatch):
    artifact, repository = artifact_of(disc_model()), Repository(tmp_path, "default")
    training = artifact.training.model_copy(update={"chips": 1_000})
    repository.promote(repository.save(artifact.model_copy(update={"training": training})).stem)

    async def send(chip, lot, count):
        chips = [chip | {"chip_id": number, "lot": lot} for number in range(count)]
        assert (await client.post("/predict/batch", json={"chips": chips})).is_success

    async def get(path):
        return (await client.get(path)).json()

    async with in_process(tmp_path, decision_log=f"sqlite:///{tmp_path}/log") as client:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: 4_102_444_800 * SECOND)  # in 2100
            await send({"scores": {"test1": 0, "test2": 0}}, "L1", 1_100)
        await send(BAD, "L1", 200)

        newest, ahead = (await get("/decisions?chip_id=7"))["decisions"]
        assert (newest["decision"], ahead["time"][:4]) == ("reject", "2100")
        assert newest["time"] < "2100"
        summary = await get("/summary?lot=L1")
        assert (summary["chips"], summary["accepted"]) == (1_100, 900)
        assert (await get("/summary?last=200"))["accepted"] == 0
        metrics = (await client.get("/metrics")).text
        assert metric(metrics, "chipqa_alarm", kind="drift", test="test1") == 1
