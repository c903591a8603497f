import gzip
import json

import pytest
from scipy.special import expit

from chipqa.store.repository import Repository
from service.api import limits
from tests.artifacts import disc_model, model_of, publish
from tests.serving import BAD, GOOD, in_process

pytestmark = pytest.mark.anyio


async def test_one_chip(client, models_dir):
    response = await client.post("/predict", json=GOOD | {"chip_id": "A17", "lot": "L4471"})
    assert response.json() == {
        "decision": "accept",
        "probability": pytest.approx(expit(0.75)),
        "reason": "above_threshold",
        "failed_test": None,
        "threshold": 0.5,
        "model": "default",
        "version": Repository(models_dir, "default").live_version(),
        "chip_id": "A17",
    }


async def test_scores_go_by_name_and_other_tests_are_ignored(client):
    scores = {"note": "n/a", "test2": 0, "flag": True, "test1": 1, "spare": None}
    response = await client.post("/predict", json={"scores": scores})
    assert response.json()["probability"] == pytest.approx(expit(-2))


@pytest.mark.parametrize(
    ("score", "reason"),
    [
        *((text, "no_measurement") for text in ("null", "NaN", "-Infinity", "1e999")),
        *((text, "out_of_range") for text in ("250", "1e200", "9.91e37", "9" * 40)),
    ],
)
async def test_a_missing_or_extreme_score_is_a_reject(client, score, reason):
    body = f'{{"scores": {{"test1": {score}, "test2": 0}}}}'
    answer = (await client.post("/predict?explain=true", content=body)).json()
    assert (answer["decision"], answer["reason"], answer["probability"]) == ("reject", reason, None)
    assert (answer["interval"], answer["offending_tests"]) == (None, ["test1"])


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"scores": {"test1": 0}}, "test2"),
        ({"scores": {"test1": "0.25", "test2": 0}}, "test1"),
        ({"scores": {"test1": 0, "test2": True}}, "test2"),
        ({"scores": {"test1": [float("nan")], "test2": 0}}, "test1"),
        ({"scores": [0.25, 0.5]}, "scores"),
        ({}, "scores"),
        (GOOD | {"chip_id": "x" * 129}, "chip_id"),
        (GOOD | {"lot": 10**30}, "lot"),
        (GOOD | {"x": "3"}, "x"),
        (GOOD | {"chipId": "A17"}, "chipId"),
    ],
)
async def test_a_bad_field_is_named(client, body, field):
    response = await client.post("/predict", content=json.dumps(body))
    assert (response.status_code, response.json()["detail"][0]["loc"][-1]) == (422, field)
    response = await client.post("/predict/batch", content=json.dumps({"chips": [GOOD, body]}))
    place = response.json()["detail"][0]["loc"]
    assert (response.status_code, place[:3], place[-1]) == (422, ["body", "chips", 1], field)


@pytest.mark.parametrize("path", ["/predict", "/predict/batch", "/v2/models/default/infer"])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[" * 9_999,
        b'{"\xb5": 1}',
        b'{"a": "\\ud800"}',
        json.dumps(GOOD).encode("utf-16"),
    ],
)
async def test_a_body_that_is_not_utf8_json_is_refused(client, path, body):
    response = await client.post(path, content=body)
    assert response.status_code in (400, 422)
    assert "Invalid JSON" in str(response.json())


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
async def test_json_is_read_whatever_it_is_called(client, kind, mark):
    headers = {"content-type": kind} if kind else {}
    body = mark + json.dumps(GOOD).encode()
    assert (await client.post("/predict", content=body, headers=headers)).json()[
        "probability"
    ] > 0.6


@pytest.mark.parametrize("query", ["modle=b", "model=a&model=b", "explain=perhaps"])
async def test_a_mistaken_query_does_not_fall_back_on_the_default_model(client, query):
    assert (await client.post(f"/predict?{query}", json=GOOD)).status_code == 422


async def test_a_model_and_a_version_can_be_chosen(models_dir):
    publish(models_dir, model_of([0, 1], ["vdd"], 1), "ldo")
    candidate = publish(models_dir, disc_model(0), live=False)
    async with in_process(models_dir) as client:
        ldo = (await client.post("/predict?model=ldo", json={"scores": {"vdd": 1}})).json()
        assert (ldo["model"], ldo["probability"]) == ("ldo", pytest.approx(expit(1)))
        pinned = (await client.post(f"/predict?version={candidate}", json=GOOD)).json()
        assert (pinned["version"], pinned["decision"]) == (candidate, "reject")
        for query in ("model=x", "model=", "version=", "version=../live", "model=..&version=1"):
            assert (await client.post(f"/predict?{query}", json=GOOD)).status_code == 404


async def test_an_explanation_names_the_test_that_pushed_to_reject(client):
    for path in ("/predict?explain=true", "/trial"):
        answer = (await client.post(path, json=BAD)).json()
        assert answer["contributions"] == pytest.approx({"test1": -4, "test2": -1})
        assert answer["interval"][0] < expit(-3) < answer["interval"][1]


@pytest.mark.parametrize(
    "pairs", [0, 2, pytest.param(limits.MAX_CHIPS // 2, marks=pytest.mark.slow)]
)
async def test_a_batch_is_answered_in_order(client, pairs):
    chips = [chip | {"chip_id": n} for n, chip in enumerate([GOOD, BAD] * pairs)]
    answer = (await client.post("/predict/batch", json={"chips": chips})).json()
    assert answer["model"] == "default"
    found = [(result["chip_id"], result["decision"]) for result in answer["results"]]
    assert found == list(enumerate(["accept", "reject"] * pairs))


@pytest.mark.parametrize(
    "first", ['"test1":9', '"test1" :null', '"test1"\n:NaN', '"test\\u0031":9']
)
@pytest.mark.parametrize("note", ["", '"a\\":b":"c:d",'])
async def test_a_test_given_twice_is_refused(client, first, note):
    chip = f'{{"scores":{{{first}, {note} "test2":0, "test1":0}}}}'
    batch = f'{{"chips": [{chip}]}}'
    for path, body in (("/predict", chip), ("/trial", chip), ("/predict/batch", batch)):
        assert (await client.post(path, content=body)).json()["detail"][0]["loc"][-1] == "test1"
        assert (await client.post(path, content=body.replace("test", "x", 1))).status_code == 200


async def test_a_deeply_nested_value_behind_its_repeat_is_refused(client):
    body = b'{"chips":%s%s,"chips":[]}' % (b"[" * 1_010, b"]" * 1_010)
    assert (await client.post("/predict/batch", content=body)).status_code == 422


async def test_too_large_a_body_is_refused_declared_chunked_or_compressed(client):
    sent = 0

    async def endless():
        nonlocal sent
        for sent in range(1_000):  # noqa: B007
            yield b" " * 2**16

    body = b" " * (limits.MAX_CHIP_BODY + 1)
    zipped = {"content": gzip.compress(body), "headers": {"content-encoding": "gzip"}}
    for request in ({"content": body}, {"content": endless()}, zipped):
        response = await client.post("/predict", **request)
        assert (response.status_code, "1 MiB" in response.json()["detail"]) == (413, True)
    assert sent == 16


async def test_with_no_model_it_answers_503_and_says_how_to_train_one(tmp_path, caplog):
    async with in_process(tmp_path / "absent") as client:
        for response in (await client.post("/predict", json=GOOD), await client.get("/health")):
            assert response.status_code == 503
            assert "chipqa train" in response.json()["detail"]
        assert (await client.get("/v2/health/ready")).status_code == 503
        assert (await client.get("/v2/health/live")).status_code == 200
        assert (await client.get("/openapi.json")).status_code == 200
    assert "chipqa train" in caplog.text
    assert not (tmp_path / "absent").exists()
