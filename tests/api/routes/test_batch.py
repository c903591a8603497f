"""A batch is read as the schema that /docs shows would read it."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from service.api.deciding.batch import read_batch
from service.api.deciding.many import Budget, Version, answer_many
from service.api.errors import ApiError
from service.api.schemas import requests_for
from tests.artifacts import model_of

TESTS = ("a", "b")
ANY = st.sampled_from(
    [None, True, "1", "x" * 129, 1.5, 2**31, 2**63, 10**30, [], ["a"], {}, np.nan]
)
SCORE = st.floats(allow_infinity=False, allow_nan=False) | st.integers() | st.none()
CHIP = st.fixed_dictionaries(
    {"scores": st.fixed_dictionaries({"a": SCORE, "b": SCORE}, optional={"c": SCORE})},
    optional={"chip_id": st.text(max_size=3) | st.integers(0, 9), "x": st.integers(-9, 9)},
)
PLACES = [(), ("chips",), ("chips", 0), ("chips", 0, "scores"), ("chips", 0, "x"), ("other",)]
PLACES += [("chips", 0, "chip_id"), ("chips", 0, "other")]
PLACES += [("chips", 0, "scores", test) for test in "abc"]


def check(batch):
    body, version = json.dumps(batch).encode(), Version("m", "v", model_of([0, 1, 1], TESTS, 1))
    try:
        chips = requests_for(TESTS).batch.validate_json(body)["chips"]
    except ValidationError:
        with pytest.raises(ApiError):
            read_batch(version, body, Budget(9))
        return False
    sent = read_batch(version, body, Budget(9)).sent
    expected = [[chip["scores"].get(test) for test in TESTS] for chip in chips]
    np.testing.assert_array_equal(sent.scores, np.array(expected, float).reshape(-1, 2))
    assert sent.column("chip_id") == [chip.get("chip_id") for chip in chips]
    return True


@given(st.lists(CHIP, max_size=4))
@example([])
def test_ordinary_batches_are_read(chips):
    assert check({"chips": chips})


@settings(max_examples=200)
@given(CHIP, st.sampled_from(PLACES), ANY)
def test_an_odd_value_anywhere(chip, place, value):
    root = holder = {"batch": {"chips": [chip]}}
    *path, last = "batch", *place
    for step in path:
        holder = holder[step]
    holder[last] = value
    check(root["batch"])


@given(st.lists(st.text() | st.sampled_from([None, 7, '",\n  "', "}]"]), max_size=5))
def test_any_id_comes_back_as_it_was_sent(ids):
    body = json.dumps({"chips": [{"scores": {"a": 0, "b": 0}, "chip_id": each} for each in ids]})
    model = model_of([0, 0, 0], TESTS, 1, threshold=1e-7)
    answer = answer_many(read_batch, Version("m", "v", model), body.encode(), False)
    result = {"decision": "accept", "probability": 0.5, "reason": "above_threshold"}
    expected = [result | {"failed_test": None, "threshold": 1e-7, "chip_id": each} for each in ids]
    assert json.loads(answer.reply[0]) == {"model": "m", "version": "v", "results": expected}
