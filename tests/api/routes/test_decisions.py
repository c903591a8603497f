import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from chipqa.log.query import EXAMPLE_CHIP
from tests.artifacts import disc_model, limited_model, publish
from tests.log.logs import chip, logging, publish_promising
from tests.serving import BAD, GOOD, in_process, metric

pytestmark = pytest.mark.anyio

IDENTITY = {
    "chip_id": "A17",
    "lot": "L1",
    "wafer": "3",
    "x": -4,
    "y": 5,
    "site": "2",
    "station": "FT",
}


@pytest.fixture
async def logging_client(models_dir, log_url):
    async with logging(models_dir, log_url) as client:
        yield client


async def decisions(client, **query):
    return (await client.get("/decisions", params=query)).json()["decisions"]


async def test_a_decision_is_found_whole_as_soon_as_it_is_answered(logging_client):
    scores = {"test1": 0.1 + 0.2, "test2": 0.5, "unused": 7.5, "note": "n/a"}
    before = datetime.now(UTC)
    answer = (await logging_client.post("/predict", json={"scores": scores, **IDENTITY})).json()
    (found,) = await decisions(logging_client, chip_id="A17")
    assert before <= datetime.fromisoformat(found.pop("time")) <= datetime.now(UTC)
    assert found == {
        **answer,
        **IDENTITY,
        "scores": scores,
        "outcome": None,
        "outcomes": [],
        **dict.fromkeys(["passed", "bin", "soft_bin", "file", "tested", "program", "revision"]),
        **{"step": "chip", "overruled": False, "withdrawn": False, "cursor": "1-0"},
        **dict.fromkeys(["rule", "distance", "why"]),
    }


async def test_unusable_scores_are_kept_and_trials_and_refusals_are_not(logging_client):
    scores = {"test1": None, "test2": -np.inf, "other": np.inf}
    await logging_client.post("/predict/batch", content=json.dumps({"chips": [{"scores": scores}]}))
    await logging_client.post("/trial", json=GOOD)
    await logging_client.get("/boundary")
    assert (await logging_client.post("/trial", json=GOOD | {"chip_id": "a"})).status_code == 422
    (found,) = await decisions(logging_client)
    assert found["scores"] == {"test1": None, "test2": "-Infinity", "other": "Infinity"}
    assert (found["reason"], found["probability"]) == ("no_measurement", None)


async def test_odd_text_never_fails_the_others_in_its_commit(logging_client):
    ids = ["plain", "nul\0", "lone\ud800", "'; --", "🙂"]
    bodies = [json.dumps({"scores": GOOD["scores"] | {name: 1}, "chip_id": name}) for name in ids]
    responses = await asyncio.gather(*(logging_client.post("/predict", content=b) for b in bodies))
    assert [response.status_code for response in responses] == [200, 200, 422, 200, 200]
    for name in ids[:2] + ids[3:]:
        (found,) = await decisions(logging_client, chip_id=name)
        assert found["scores"] == GOOD["scores"] | {name: 1}


async def test_a_time_range_in_any_zone_and_paging(logging_client):
    await logging_client.post("/predict", json=GOOD | {"chip_id": "early"})
    between = datetime.now(timezone(timedelta(hours=2))).isoformat()
    await logging_client.post(
        "/predict/batch", json={"chips": [GOOD | {"chip_id": n} for n in range(3)]}
    )

    assert [d["chip_id"] for d in await decisions(logging_client, until=between)] == ["early"]
    first = (await logging_client.get(f"/decisions?limit=2&since={between}")).json()
    query = {"since": between, "cursor": first["next"]}
    last = (await logging_client.get("/decisions", params=query)).json()
    assert [d["chip_id"] for d in first["decisions"] + last["decisions"]] == ["2", "1", "0"]
    assert last["next"] is None
    assert await decisions(logging_client, since="99991231") == []
    assert (await logging_client.get("/decisions?since=yesterday")).status_code == 422


async def test_a_chip_counts_once_by_its_last_decision(logging_client):
    first, die = {"lot": "L1", "chip_id": "1"}, {"lot": "L1", "wafer": 1, "x": 0, "y": 0}
    unmeasured = {"scores": {"test1": None, "test2": 0}, "lot": "L1"}
    chips = [BAD | first, GOOD | die, BAD | die, GOOD | die | {"wafer": 2}, unmeasured, unmeasured]
    await logging_client.post("/predict/batch", json={"chips": chips})
    await logging_client.post("/predict", json=GOOD | first)
    await logging_client.post("/predict", json=GOOD | first | {"lot": "L2"})

    summary = (await logging_client.get("/summary?lot=L1")).json()
    assert (summary["chips"], summary["accepted"], summary["yield"]) == (5, 2, 0.4)
    rejects = {"below_threshold": 1, "retest": 0, "out_of_range": 0, "no_measurement": 2}
    assert summary["rejects"] == rejects | {
        "out_of_spec": 0,
        "tester_fail": 0,
        "outlier": 0,
        "bad_neighbourhood": 0,
        "inked": 0,
    }
    assert [test["shift"] for test in summary["tests"]] == pytest.approx([1.0, 0.6])
    assert (await logging_client.get("/summary")).json()["chips"] == 6
    assert (await logging_client.get("/summary?last=2")).json()["chips"] == 2
    assert (await logging_client.get("/summary?lot=none")).json()["yield"] is None


async def test_a_lot_is_summarized_by_the_model_that_decided_it(models_dir):
    publish(models_dir, disc_model(), "other")
    async with logging(models_dir) as client:
        await client.post("/predict?model=other", json=GOOD | {"lot": 7})
        summary = (await client.get("/summary?lot=7")).json()
    assert (summary["model"], summary["chips"]) == ("other", 1)


@pytest.mark.parametrize(
    ("shift", "spread", "alarms"),
    [(0, 1, []), (0, 2, ["reject_rate"]), (1, 0.5, ["drift"]), (3, 1, ["reject_rate", "drift"])],
)
async def test_alarms_in_the_summary_and_the_metrics(tmp_path, shift, spread, alarms):
    # Scores of deviation 0.5 fall outside disc_model's circle with probability 1/e.
    publish_promising(tmp_path, reject_rate=float(np.exp(-1)))
    scores = np.random.default_rng(0).normal(0, 0.5, (1_000, 2))
    scores[-100:] = scores[-100:] * spread + [0, shift * 0.5]
    scores[-1, 0] = 9.91e37
    chips = [{"scores": {"test1": a, "test2": b}} for a, b in scores.tolist()]
    async with logging(tmp_path) as client:
        await client.post("/predict/batch", json={"chips": chips})
        summary, text = (await client.get("/summary")).json(), (await client.get("/metrics")).text
    assert [alarm["kind"] for alarm in summary["alarms"]] == alarms
    assert [group["out_of_control"] for group in summary["chart"]] == [False] * 9 + [
        "reject_rate" in alarms
    ]
    assert metric(text, "chipqa_alarm") == len(alarms)
    assert metric(text, "chipqa_alarm", kind="drift", test="test2") == ("drift" in alarms)


async def test_with_the_log_off_its_routes_say_so(client):
    for path in ("/decisions", "/summary"):
        assert "the decision log is off" in (await client.get(path)).json()["detail"]
    assert (await client.post("/outcomes", json={"outcomes": []})).status_code == 404


@pytest.fixture
async def lot(tmp_path):
    """Twelve chips of `limited_model`: four fail idd, one fails leak, and one the threshold."""
    publish(tmp_path, limited_model())
    faults = [{"idd": 5}] * 4 + [{"leak": 11}, {"test1": 1}] + [{}] * 6
    chips = [
        {"scores": {"idd": 0.5, "test1": 0, "test2": 0} | fault, "chip_id": n, "lot": "L1"}
        | {"wafer": (10, 2)[n % 2], "site": n % 3, "station": "A" if n < 3 else None}
        for n, fault in enumerate(faults)
    ]
    async with logging(tmp_path) as client:
        await client.post("/predict/batch", json={"chips": [*chips, chips[-1] | {"lot": "L2"}]})
        yield client


async def test_the_yield_of_each_group_and_the_pareto(lot):
    async def groups(query):
        found = (await lot.get(f"/summary?{query}")).json()["groups"]
        return [tuple(group.values())[:-1] for group in found]

    wafers = [("L1", "2", 6, 3, 0.5), ("L1", "10", 6, 3, 0.5), ("L2", "2", 1, 1, 1.0)]
    assert await groups("by=wafer") == wafers
    assert await groups("by=site&lot=L1&wafer=2") == [(site, 2, 1, 0.5) for site in "012"]
    assert await groups("by=station") == [("A", 3, 0, 0.0), (None, 10, 7, 0.7)]
    assert await groups("by=lot&site=2") == [("L1", 4, 2, 0.5), ("L2", 1, 1, 1.0)]
    pareto = (await lot.get("/summary")).json()["pareto"]
    assert pareto == [{"test": "idd", "chips": 4}, {"test": "leak", "chips": 1}]
    assert (await lot.get("/summary?by=x")).status_code == 422


async def test_decisions_by_place_and_reason(lot):
    async def ids(**query):
        return [int(row["chip_id"]) for row in await decisions(lot, **query)]

    assert await ids(decision="reject", wafer=2) == [5, 3, 1]
    assert await ids(reason="out_of_spec", site=1) == [4, 1]
    assert await ids(station="A", lot="L1") == [2, 1, 0]
    assert await ids(decision="accept", reason="retest") == []
    assert [row["failed_test"] for row in await decisions(lot, site=1, wafer=10)] == [None, "leak"]
    assert (await lot.get("/decisions?reason=bad")).status_code == 422


async def test_the_docs_example_is_logged_and_not_counted(logging_client):
    await logging_client.post("/predict", json=BAD | EXAMPLE_CHIP)
    assert len(await decisions(logging_client)) == 1
    assert (await logging_client.get("/summary")).json()["chips"] == 0


@pytest.mark.slow
async def test_pages_summaries_and_outcomes_are_made_outside_the_server(models_dir, monkeypatch):
    async with in_process(models_dir, decision_log=f"sqlite:///{models_dir}/log") as client:
        await client.post("/predict", json=GOOD | {"chip_id": "a"})
        monkeypatch.delattr("chipqa.log.outcomes.add")
        monkeypatch.delattr("chipqa.log.logged.Scores")  # here, not in the child
        await client.post("/outcomes", json={"outcomes": [{"chip_id": "a", "good": False}]})
        assert [row["outcome"] for row in await decisions(client)] == ["bad"]
        assert (await client.get("/summary")).json()["outcomes"]["bad_accepted"] == 1


async def test_the_metrics_keep_every_alarm_while_the_log_is_slow(tmp_path, monkeypatch):
    names, free = ["default", "other"], threading.Event()
    for name in names:
        publish_promising(tmp_path, name=name)
    async with logging(tmp_path) as client:
        for name in names:
            await client.post(f"/predict/batch?model={name}", json={"chips": [chip(1.0)] * 20})
        assert metric((await client.get("/metrics")).text, "chipqa_alarm") == 2

        monkeypatch.setattr("service.api.alarm_watch._WAIT_SECONDS", 0.01)
        monkeypatch.setattr("chipqa.log.files.count_unreadable", lambda _: free.wait(30) and {})
        try:
            assert metric((await client.get("/metrics")).text, "chipqa_alarm") == 2
        finally:
            free.set()
