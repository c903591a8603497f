"""Changing the model under a running server."""

import pytest
from scipy.special import expit

from chipqa.store.repository import Repository
from tests.artifacts import disc_model, publish
from tests.serving import GOOD, Server, chip_numbers, in_process, metric, stations, wait_until


@pytest.mark.slow
def test_promotions_and_a_half_copied_file_under_load(models_dir):
    repository = Repository(models_dir, "default")
    intercepts = {publish(models_dir, disc_model(n), live=False): n for n in (2, 1, 3)}
    first, second, third = intercepts

    with Server(models_dir.parent, workers=2) as server, stations(server.url) as seen:

        def all_answer_with(version, changes):
            """Once each worker has logged that many changes."""
            wait_until(lambda: server.output.count("serving a model") == 2 * (1 + changes))
            start, sent = len(seen), next(chip_numbers)  # earlier chips may still be in flight
            wait_until(lambda: len(seen) > start + 40)
            later = (a for _, ids, a in seen[start:] if int(ids[0].removeprefix("chip-")) > sent)
            return {answer["version"] for answer in later} == {version}

        repository.promote(second)
        assert all_answer_with(second, 1)

        whole = repository.path(third).read_bytes()
        repository.path(third).write_bytes(whole[: len(whole) // 2])
        (repository.folder / "next").write_text(third)
        (repository.folder / "next").replace(repository.folder / "live")
        wait_until(lambda: server.output.count("it is truncated") == 2)
        assert all_answer_with(second, 1)
        health = server.http.get("/health")
        assert (health.status_code, health.json()["version"]) == (200, second)
        assert f"{third}.joblib: it is truncated" in health.json()["problems"]["default"]
        assert metric(server.http.get("/metrics").text, "chipqa_model_load_failed") == 1
        assert any(e["level"] == "error" and third in e["message"] for e in server.log_entries)

        (repository.folder / "next").write_bytes(whole)
        (repository.folder / "next").replace(repository.path(third))
        assert all_answer_with(third, 2)
        assert "problems" not in server.http.get("/health").json()

        repository.rollback()
        assert all_answer_with(first, 3)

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
