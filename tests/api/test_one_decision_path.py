"""Every way in gives the same chip the same decision, to the last bit."""

import csv
import io
import json
from math import isinf, isnan, nan

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from chipqa.core.verdicts import KnownBins
from chipqa.model.tester import TesterRules
from tests.artifacts import limited_model, publish, random_model
from tests.model.order import CHIPS, REQUIRED, TESTS, expected
from tests.serving import Server

pytestmark = pytest.mark.slow

SCORE = st.floats(-2.2, 2.2) | st.floats()
PAIRS = st.fixed_dictionaries({"test1": SCORE, "test2": SCORE})
examples = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    publish(folder / "models", random_model(2, 6, threshold=0.4, retest_band=0.05), "plain")
    publish(folder / "models", limited_model(threshold=0.4, retest_band=0.1), "limited")
    tester = TesterRules(KnownBins("bin", frozenset("1"), None), "accept", frozenset())
    publish(folder / "models", limited_model(tester=tester), "binned")
    with Server(folder, "--models", "models") as server:
        server.http.folder = folder
        yield server.http


def outcome(answer):
    accepted = answer["decision"] == "accept"
    return accepted, answer["probability"], answer["reason"], answer["failed_test"]


def by_predict(http, model, chips):
    bodies = [json.dumps({"scores": chip}) for chip in chips]
    return [outcome(http.post(f"/predict?model={model}", content=body).json()) for body in bodies]


def by_batch(http, model, chips):
    body = json.dumps({"chips": [{"scores": chip} for chip in chips]})
    answer = http.post(f"/predict/batch?model={model}", content=body).json()
    return list(map(outcome, answer["results"]))


def by_v2(http, model, tensors, binary):
    inputs, tail = [], b""
    for name, values in tensors.items():
        raw = np.array(values, "<f8").tobytes() if binary else b""
        data = {"parameters": {"binary_data_size": len(raw)}} if binary else {"data": values}
        inputs.append({"name": name, "datatype": "FP64", "shape": np.shape(values), **data})
        tail += raw
    outputs = [{"name": name} for name in ("accept", "probability", "reason", "failed_test")]
    head = json.dumps({"inputs": inputs, "outputs": outputs}).encode()
    response = http.post(
        f"/v2/models/{model}/infer",
        content=head + tail,
        headers={"inference-header-content-length": str(len(head))},
    )
    *columns, failed_tests = (output["data"] for output in response.json()["outputs"])
    return list(zip(*columns, [test or None for test in failed_tests], strict=True))


def by_command(http, model, chips, chipqa):
    file, tests = http.folder / "chips.csv", list(chips[0])
    rows = [[f"c{n}", *(repr(chip[test]) for test in tests)] for n, chip in enumerate(chips)]
    file.write_text("".join(",".join(row) + "\n" for row in [["chip_id", *tests], *rows]))
    _, output, _ = chipqa("score", file, "--models", http.folder / "models", "--name", model)
    return [
        outcome(row | {"probability": float(row["probability"]) if row["probability"] else None})
        for row in csv.DictReader(io.StringIO(output))
    ]


def check_whole_chips(http, model, chips, required, chipqa):
    wanted = by_predict(http, model, chips)
    assert by_batch(http, model, chips) == wanted
    by_name = {test: [chip[test] for chip in chips] for test in chips[0]}
    as_one = {test: column for test, column in by_name.items() if test not in required}
    as_one["scores"] = [[chip[test] for test in required] for chip in chips]
    for binary in (False, True):
        assert by_v2(http, model, by_name, binary) == wanted
        assert by_v2(http, model, as_one, binary) == wanted
    assert by_command(http, model, chips, chipqa) == [(*w[:3], w[3] or "") for w in wanted]


@examples
@given(chips=st.lists(PAIRS, min_size=1, max_size=6))
def test_routes_and_the_command_agree(http, chipqa, chips):
    check_whole_chips(http, "plain", chips, ("test1", "test2"), chipqa)


@examples
@given(chips=st.lists(CHIPS, min_size=1, max_size=6))
def test_they_agree_on_a_model_with_limits(http, chipqa, chips):
    chips = [dict.fromkeys(TESTS, nan) | chip for chip in chips]
    check_whole_chips(http, "limited", chips, REQUIRED, chipqa)


@settings(max_examples=80)
@given(chip=CHIPS.filter(len))
def test_routes_keep_the_order_of_a_decision_and_log_the_scores_as_sent(http, chip):
    reason, cause = expected(chip, 0.4, 0.1)
    tensors = {test: [score] for test, score in chip.items()}
    if reason == "absent":
        body = json.dumps({"scores": chip})
        for path, content in (("predict", body), ("predict/batch", f'{{"chips": [{body}]}}')):
            response = http.post(f"/{path}?model=limited", content=content)
            assert response.status_code == 422
            assert [fault["loc"][-1] for fault in response.json()["detail"]] == cause
        inputs = [
            {"name": t, "datatype": "FP64", "shape": [1], "data": [x]} for t, x in chip.items()
        ]
        response = http.post("/v2/models/limited/infer", content=json.dumps({"inputs": inputs}))
        assert response.json()["error"].endswith(f"no input for {', '.join(cause)}")
        return
    (found,) = by_predict(http, "limited", [chip])
    assert found[2:] == (reason, cause)
    assert by_batch(http, "limited", [chip]) == by_v2(http, "limited", tensors, True) == [found]
    logged = {t: None if isnan(x) else json.dumps(x) if isinf(x) else x for t, x in chip.items()}
    rows = http.get("/decisions?model=limited&limit=3").json()["decisions"]
    assert [(outcome(row), row["scores"]) for row in rows] == [(found, logged)] * 3


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    chip=CHIPS | st.sampled_from([{}, {"idd": nan}]),
    passed=st.sampled_from([True, False, None]),
    chip_bin=st.sampled_from([1, "01", 7, None]),
)
def test_every_way_in_obeys_the_tester(http, chipqa, chip, passed, chip_bin):
    verdict = False if passed is False or chip_bin == 7 else passed or (chip_bin and True)
    wanted = expected(chip, passed=verdict)
    assume(verdict is not None and wanted[0] != "absent")
    body = {"scores": chip, "passed": passed, "bin": chip_bin}
    found = outcome(http.post("/predict?model=binned", content=json.dumps(body)).json())
    assert (found[0], found[2:]) == (wanted[0] in ("above_threshold", "tester_pass"), wanted)
    row = http.get("/decisions?model=binned&limit=1").json()["decisions"][0]
    assert (row["passed"], row["bin"]) == (passed, chip_bin and str(chip_bin))
    assert outcome(http.post("/trial?model=binned", content=json.dumps(body)).json()) == found
    batch = http.post("/predict/batch?model=binned", content=json.dumps({"chips": [body]}))
    assert outcome(batch.json()["results"][0]) == found

    inputs = [{"name": t, "datatype": "FP64", "shape": [1], "data": [x]} for t, x in chip.items()]
    for name, kind, value in (
        ("passed", "BOOL", passed),
        ("bin", "BYTES", chip_bin and str(chip_bin)),
    ):
        inputs += [{"name": name, "datatype": kind, "shape": [1], "data": [value]}] * (
            value is not None
        )
    answer = http.post("/v2/models/binned/infer", content=json.dumps({"inputs": inputs})).json()
    assert [output["data"][0] for output in answer["outputs"]] == list(found[:3])

    whole = dict.fromkeys(TESTS, nan) | chip
    (row,) = by_command(http, "binned", [whole | {"bin": 1 if verdict else 7}], chipqa)
    assert (row[2], row[3] or None) == expected(whole, passed=verdict)


@settings(max_examples=15)
@given(model=st.sampled_from(["plain", "limited"]), low=st.floats(-3, 0), high=st.floats(0.1, 3))
def test_the_boundary_agrees(http, model, low, high):
    edges = {"x_min": low, "x_max": high, "y_min": -high, "y_max": 1 - low}
    plane = http.get("/boundary", params={"model": model, "resolution": 4, **edges}).json()
    x, y = plane["x"], plane["y"]
    chips = [
        plane["fixed"] | {x["test"]: a, y["test"]: b} for b in y["values"] for a in x["values"]
    ]
    accepts, probabilities, *_ = map(list, zip(*by_batch(http, model, chips), strict=True))
    assert [cell for row in plane["accept"] for cell in row] == accepts
    assert [cell for row in plane["probability"] for cell in row] == probabilities
