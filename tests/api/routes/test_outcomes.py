import pytest
from scipy import stats

from tests.log.logs import logging, publish_promising, send_outcomes
from tests.serving import BAD, GOOD, in_process, metric

pytestmark = pytest.mark.anyio


@pytest.fixture
async def line(tmp_path):
    """Chips 0 to 199 were accepted, and 200 to 219 rejected."""
    version = publish_promising(tmp_path, dppm=10_000.0, escape_rate=0.1)
    chips = [(GOOD if n < 200 else BAD) | {"chip_id": n, "lot": "L"} for n in range(220)]
    async with logging(tmp_path) as client:
        await client.post("/predict/batch", json={"chips": chips})
        client.version = version
        yield client


async def send(client, numbers, good, stage="burn-in"):
    outcomes = [{"chip_id": n, "lot": "L", "good": good, "stage": stage} for n in numbers]
    return (await client.post("/outcomes", json={"outcomes": outcomes})).json()


async def outcomes(client):
    return (await client.get("/summary?lot=L")).json()["outcomes"]


async def escape_alarms(client):
    alarms = (await client.get("/summary")).json()["alarms"]
    messages = [alarm["message"] for alarm in alarms if alarm["kind"] == "escapes"]
    in_metrics = metric((await client.get("/metrics")).text, "chipqa_alarm", kind="escapes")
    assert in_metrics == len(messages)
    return messages


def exact(count, total, per=1):
    low, high = stats.binomtest(count, total).proportion_ci()
    return pytest.approx({"value": per * count / total, "low": per * low, "high": per * high})


async def test_a_rate_is_given_only_once_it_can_be_known(line):
    assert (await outcomes(line))["dppm"] is None
    await send(line, range(198), good=True)
    await send(line, [198, 199, 200], good=False)
    found = await outcomes(line)
    assert (found["known"], found["bad_accepted"], found["good_rejected"]) == (201, 2, 0)
    assert found["dppm"] == exact(2, 200, per=1e6)
    assert "of the 200 accepted chips with an outcome" in found["shares"]["dppm"]
    assert found["escape_rate"] is found["overkill"] is None
    assert "1 of 20 rejects" in found["shares"]["overkill"]

    await send(line, range(201, 215), good=False)
    await send(line, range(215, 220), good=True)
    found = await outcomes(line)
    assert (found["escape_rate"], found["overkill"]) == (exact(2, 17), exact(5, 203))
    assert found["good_among_rejected"] == exact(5, 20)
    assert found["promised"]["escape_rate"]["value"] == 0.1
    assert await escape_alarms(line) == []


async def test_chips_with_no_score_are_counted_apart(line):
    blank, gap = {"test1": None, "test2": None}, {"test1": 0, "test2": None}
    chips = [{"scores": s, "chip_id": 300 + n, "lot": "L"} for n, s in enumerate([blank, gap])]
    await line.post("/predict/batch", json={"chips": chips})
    await send(line, [300, 301], good=True)
    summary = (await line.get("/summary")).json()
    assert (summary["unmeasured"], summary["pareto"]) == (1, [{"test": "test2", "chips": 1}])
    found = summary["outcomes"]
    assert (found["known"], found["unmeasured"], found["good_rejected"]) == (2, 1, 1)


async def test_escapes_are_held_to_the_promise_of_the_version_that_decided(line, tmp_path):
    await send(line, range(2), good=False, stage="field")
    assert await escape_alarms(line) == []  # two returns of 200 shipped, and not 2 of 2
    await send(line, range(12), good=False, stage="field")
    publish_promising(tmp_path, dppm=400_000.0, escape_rate=0.5)
    line.state.registry.refresh()
    assert await escape_alarms(line) == [
        f"version {line.version} accepted 12 bad chips in 200, or 60,000 DPPM; "
        "training promised at most 20,000"
    ]
    assert (await outcomes(line))["promised"]["version"] == line.version


async def test_a_decision_shows_the_outcome_of_each_stage(line):
    await send(line, [7], good=False, stage="field")
    receipt = await send(line, [7, 999], good=True)
    assert (receipt["matched"], receipt["unmatched"]) == (1, 1)
    assert receipt["examples"]["unmatched"] == ["lot 'L', chip_id '999'"]
    (found,) = (await line.get("/decisions?chip_id=7")).json()["decisions"]
    stages = [{"stage": "burn-in", "good": True}, {"stage": "field", "good": False}]
    assert (found["outcome"], found["outcomes"]) == ("bad", stages)


async def test_one_faulty_outcome_refuses_them_all(line):
    for fault in (
        '"chip_id": 1, "good": "false"',
        '"chip_id": 1, "good": 0',
        '"chip_id": 1',
        '"chip_id": 1, "good": false, "good": true',
        '"chip_id": 1, "good": true, "waffer": 1',
        '"chip_id": 1, "good": true, "stage": "\\u0000"',
        '"x": 1, "y": 1, "good": true',
        '"lot": "L", "good": true',
    ):
        body = '{"outcomes": [{"chip_id": 0, "good": true}, {' + fault + "}]}"
        assert (await line.post("/outcomes", content=body)).status_code == 422, fault
    assert (await outcomes(line))["known"] == 0


async def test_it_takes_a_key_and_needs_the_log(models_dir):
    (models_dir / "file").touch()
    url, body = f"sqlite:///{models_dir}/file/log", {"outcomes": []}
    async with in_process(models_dir, decision_log=url, api_keys=("k" * 32,)) as client:
        assert (await client.post("/outcomes", json=body)).status_code == 401
        answer = await client.post("/outcomes", json=body, headers={"X-API-Key": "k" * 32})
        assert answer.status_code == 503


async def test_too_many_are_refused_before_they_are_parsed(line):
    answer = await line.post("/outcomes", content=b'{"outcomes": [' + b"{}," * 100_001)
    assert answer.status_code == 422
    assert "at most 100000 items" in answer.text


async def test_returns_are_a_share_of_all_accepted_chips(line):
    await send(line, range(2), good=False, stage="field")
    assert (await outcomes(line))["dppm"] == exact(2, 200, per=1e6)

    # As a list of returns, beside a sample of 50 at burn-in, of which one fails.
    database, returns = line.state.log.database, [{"chip_id": n, "good": False} for n in (0, 1)]
    send_outcomes(database, returns, returns=True)
    correction = [{"chip_id": n, "lot": "L", "good": True, "stage": "field"} for n in (0, 1)]
    receipt = await line.post("/outcomes", json={"outcomes": correction, "correct": True})
    assert receipt.json()["conflicting"] == 2
    await send(line, range(2, 51), good=True)
    await send(line, [51], good=False)
    dppm = (await outcomes(line))["dppm"]
    assert dppm["low"] < dppm["value"] == pytest.approx(1e6 * (2 + 198 / 50) / 200)


@pytest.mark.slow
async def test_outcomes_do_not_wait_for_a_summary(models_dir):
    url = f"sqlite:///{models_dir}/log"
    async with in_process(models_dir, decision_log=url) as client, client.state.query_process._turn:
        assert (await send(client, [1], good=False))["unmatched"] == 1
