"""Every way in gives the same chip the same decision, to the last bit."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.artifacts import publish, random_model
from tests.serving import Server

SCORE = st.floats(-2.2, 2.2) | st.floats()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    publish(folder / "model_artifacts", random_model(2, 6, threshold=0.4, retest_band=0.05))
    with Server(folder) as server:
        server.folder = folder
        yield server


def by_predict(server, chips):
    bodies = [json.dumps({"scores": {"test1": a, "test2": b}}) for a, b in chips]
    answers = [server.http.post("/predict", content=body).json() for body in bodies]
    return [(a["decision"] == "accept", a["reason"], a["probability"]) for a in answers]


def by_batch(server, chips):
    body = json.dumps({"chips": [{"scores": {"test1": a, "test2": b}} for a, b in chips]})
    results = server.http.post("/predict/batch", content=body).json()["results"]
    return [(r["decision"] == "accept", r["reason"], r["probability"]) for r in results]


def by_v2(server, chips, binary):
    tail = np.array(chips, "<f8").tobytes() if binary else b""
    data = {"parameters": {"binary_data_size": len(tail)}} if binary else {"data": chips}
    scores = {"name": "scores", "datatype": "FP64", "shape": [len(chips), 2], **data}
    head = json.dumps({"inputs": [scores]}).encode()
    response = server.http.post(
        "/v2/models/default/infer",
        content=head + tail,
        headers={"inference-header-content-length": str(len(head))},
    )
    outputs = {output["name"]: output["data"] for output in response.json()["outputs"]}
    return list(zip(outputs["accept"], outputs["reason"], outputs["probability"], strict=True))


def by_command(server, chips, chipqa):
    file = server.folder / "chips.csv"
    rows = "".join(f"c{n},{a!r},{b!r}\n" for n, (a, b) in enumerate(chips))
    file.write_text(f"chip_id,test1,test2\n{rows}")
    _, output, _ = chipqa("score", file, "--models", server.folder / "model_artifacts")
    return [
        (
            r["decision"] == "accept",
            r["reason"],
            float(r["probability"]) if r["probability"] else None,
        )
        for r in csv.DictReader(io.StringIO(output))
    ]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(chips=st.lists(st.tuples(SCORE, SCORE), min_size=1, max_size=8))
def test_routes_and_the_command_agree(server, chipqa, chips):
    expected = by_predict(server, chips)
    assert by_batch(server, chips) == expected
    assert by_v2(server, chips, binary=False) == expected
    assert by_v2(server, chips, binary=True) == expected
    assert by_command(server, chips, chipqa) == expected


@settings(max_examples=15)
@given(low=st.floats(-3, 0), high=st.floats(0.1, 3))
def test_the_boundary_agrees(server, low, high):
    edges = {"x_min": low, "x_max": high, "y_min": -high, "y_max": 1 - low}
    grid = server.http.get("/boundary", params={"resolution": 4, **edges}).json()
    chips = [(x, y) for y in grid["y"]["values"] for x in grid["x"]["values"]]
    accepts, _, probabilities = map(list, zip(*by_predict(server, chips), strict=True))
    assert [cell for row in grid["accept"] for cell in row] == accepts
    assert [cell for row in grid["probability"] for cell in row] == probabilities
