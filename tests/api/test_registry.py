"""Changing the model under a running server."""

import time

import pytest
from scipy.special import expit

from service.store.repository import Repository
from tests.artifacts import disc_model, publish
from tests.serving import GOOD, Server, in_process, metric, stations, wait_until


@pytest.mark.parametrize("workers", [1, 2])
def test_promotions_and_a_half_copied_file_under_load(models_dir, workers):
    repository = Repository(models_dir, "default")
    intercepts = {publish(models_dir, disc_model(n), live=False): n for n in (2, 1, 3)}
    first, second, third = intercepts

    with Server(models_dir.parent, workers=workers) as server, stations(server.url) as seen:

        def versions_answering():
            time.sleep(2)  # the promise
            start = len(seen)
            wait_until(lambda: len(seen) > start + 40)
            return {answer["version"] for _, _, answer in seen[start + 8 :]}

        repository.promote(second)
        assert versions_answering() == {second}

        whole = repository.path(third).read_bytes()
        repository.path(third).write_bytes(whole[: len(whole) // 2])
        (repository.folder / "live").write_text(third)
        assert versions_answering() == {second}
        health = server.http.get("/health")
        assert (health.status_code, health.json()["version"]) == (200, second)
        assert f"{third}.joblib: it is truncated" in health.json()["problems"]["default"]
        assert metric(server.http.get("/metrics").text, "chipqa_model_load_failed") == 1
        assert any(e["level"] == "error" and third in e["message"] for e in server.log_entries)

        repository.path(third).write_bytes(whole)
        assert versions_answering() == {third}
        assert "problems" not in server.http.get("/health").json()

        repository.rollback()
        assert versions_answering() == {first}

    for status, _, answer in seen:
        assert status == 200
        expected = expit(intercepts[answer["version"]] - 1.25)
        for result in answer.get("results", [answer]):
            assert abs(result["probability"] - expected) < 1e-12


@pytest.mark.anyio
async def test_a_first_model_and_a_new_name_are_picked_up(tmp_path):
    async with in_process(tmp_path) as client:
        for name in ("default", "other"):
            publish(tmp_path, disc_model(), name)
        client.state.registry.refresh()
        listed = (await client.get("/models")).json()["models"]
        assert [(m["model"], m["live"]) for m in listed] == [("default", True), ("other", True)]
        assert listed[0]["ranges"] == {"test1": [-2, 2], "test2": [-2, 2]}


@pytest.mark.anyio
async def test_a_folder_that_goes_away_leaves_the_model_serving(client, models_dir):
    models_dir.rename(models_dir.with_name("unmounted"))
    client.state.registry.refresh()
    assert (await client.post("/predict", json=GOOD)).status_code == 200
    assert "default" in (await client.get("/health")).json()["problems"]


@pytest.mark.anyio
async def test_a_server_that_starts_on_a_corrupt_file_does_not_guess_another(models_dir):
    live = publish(models_dir, disc_model(1))
    Repository(models_dir, "default").path(live).write_bytes(b"")
    async with in_process(models_dir) as client:
        response = await client.post("/predict", json=GOOD)
    assert (response.status_code, f"{live}.joblib" in response.text) == (503, True)
