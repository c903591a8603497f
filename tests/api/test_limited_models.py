"""Models with limits, optional tests, unfitted tests, or no fit at all."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from chipqa.model.regression import Regression
from tests.artifacts import limited_model, publish
from tests.serving import in_process

pytestmark = pytest.mark.anyio

USUAL = {"idd": 0.5, "test1": 0.25, "test2": 0.5}


@pytest.fixture(scope="module")
async def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limited")
    publish(folder, limited_model())
    unfitted = replace(limited_model(), regression=Regression.constant(3.0))
    publish(folder, unfitted, "unfitted")
    nothing_required = replace(unfitted.limits, required=np.zeros(4, bool))
    publish(folder, replace(unfitted, limits=nothing_required), "lax")
    async with in_process(folder) as client:
        yield client


async def test_the_description(client):
    model = (await client.get("/model")).json()
    assert model["known_tests"] == ["idd", "test1", "test2", "leak"]
    assert model["tests"] == ["idd", "test1", "test2"]
    assert model["fitted_tests"] == ["test1", "test2"]
    assert list(model["limits"].values()) == [[0.1, 0.9], [None, 1.5], [None, None], [None, 10]]
    assert list(model["ranges"].values()) == [[None, None], [-2, 2], [-2, 2], [-5, None]]
    assert model["typical"] == {"idd": 0.1, "test1": 0, "test2": 0}

    overview, *_ = (await client.get("/models")).json()["models"]
    assert overview.pop("profiles") == [each | {"histogram": None} for each in model["profiles"]]
    assert overview.items() < model.items()
    assert {"tests", "units", "ranges", "lambda", "evaluation"} <= overview.keys()
    brief, *_ = (await client.get("/models?brief=true")).json()["models"]
    assert brief == {"model": "default", "version": model["version"], "live": True}
    metadata = (await client.get("/v2/models/default")).json()
    assert [tensor["name"] for tensor in metadata["inputs"]] == model["tests"]


async def test_an_explanation_names_every_sent_test_that_offends(client):
    answer = (await client.post("/trial", json={"scores": {"leak": -6, "idd": 1}})).json()
    assert (answer["failed_test"], answer["offending_tests"]) == ("idd", ["idd", "leak"])
    answer = (await client.post("/trial", json={"scores": USUAL})).json()
    assert answer["contributions"] == pytest.approx({"test1": -0.25, "test2": -1})


async def test_a_model_that_is_only_its_limits(client):
    answer = (await client.post("/trial?model=unfitted", json={"scores": USUAL})).json()
    assert (answer["decision"], answer["contributions"]) == ("accept", {})
    assert answer["interval"] == pytest.approx(expit([3 - 0.196, 3 + 0.196]))
    query = "model=unfitted&x=leak&x_min=-10&x_max=20&y_min=0&y_max=1&resolution=4"
    plane = (await client.get(f"/boundary?{query}")).json()
    assert (plane["y"]["test"], plane["fixed"]) == ("idd", {"test1": 0, "test2": 0})
    inside, outside = [False, True, True, False], [False] * 4
    assert plane["accept"] == [outside, inside, inside, outside]


@pytest.mark.parametrize("count", [3, 40])
async def test_requests_that_arrive_together_get_the_answers_that_they_would_alone(client, count):
    chips = [USUAL | {"test1": number / 20} for number in range(count)]
    chips[1:3] = [{"idd": 1}, {"idd": 0.5}]  # one stopped on a fail, and one is incomplete
    requests = [("/predict", {"scores": chip}) for chip in chips]
    for repeats, chip in enumerate(chips):
        inputs = [
            {"name": test, "datatype": "FP64", "shape": [repeats], "data": [score] * repeats}
            for test, score in chip.items()
        ]
        requests.append(("/v2/models/default/infer", {"inputs": inputs}))
    alone = [(await client.post(path, json=body)).json() for path, body in requests]
    together = await asyncio.gather(*(client.post(path, json=body) for path, body in requests))
    assert [response.json() for response in together] == alone


@pytest.mark.parametrize("scores", [{}, {"idd": None}, {"other": 1}])
async def test_a_chip_with_no_score_is_rejected_though_no_test_is_required(client, scores):
    one = (await client.post("/predict?model=lax", json={"scores": scores})).json()
    chips = [{"scores": scores}, {"scores": {"leak": 0}}]
    batch = (await client.post("/predict/batch?model=lax", json={"chips": chips})).json()
    found = [(each["reason"], each["failed_test"]) for each in (one, *batch["results"])]
    assert found == [("no_measurement", None)] * 2 + [("above_threshold", None)]


@pytest.mark.parametrize("as_matrix", [True, False])
@pytest.mark.parametrize("bits", [16, 32])
async def test_a_short_float_on_a_limit_is_in_spec_and_the_next_is_not(client, bits, as_matrix):
    kind = np.dtype(f"<f{bits // 8}").type
    low, high = kind(0.1), kind(0.9)
    scores = np.zeros((4, 3), kind)
    scores[:, 0] = low, high, np.nextafter(low, kind(0)), np.nextafter(high, kind(1))
    tensors = {"scores": scores} if as_matrix else dict(zip(USUAL, scores.T, strict=True))
    inputs = [
        {"name": name, "datatype": f"FP{bits}", "shape": values.shape}
        | {"parameters": {"binary_data_size": values.nbytes}}
        for name, values in tensors.items()
    ]
    head = json.dumps({"inputs": inputs, "outputs": [{"name": "failed_test"}]}).encode()
    response = await client.post(
        "/v2/models/default/infer",
        content=head + b"".join(values.tobytes() for values in tensors.values()),
        headers={"inference-header-content-length": str(len(head))},
    )
    assert response.json()["outputs"][0]["data"] == ["", "", "idd", "idd"]
