"""What is too large is refused before it costs time and memory."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.api import limits
from service.api.deciding.batch import read_batch
from service.api.deciding.documents import has_over
from service.api.deciding.many import Version, answer_many
from service.api.errors import ApiError
from service.api.v2.inference import read_inference
from tests.artifacts import random_model

VERSION = Version("m", "v", random_model(400, 1))
TEXT = st.text('{["\\a')
VALUES = st.recursive(
    TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8
)


def containers(value):
    if isinstance(value, str):
        return 0
    return 1 + sum(map(containers, value.values() if isinstance(value, dict) else value))


@given(VALUES)
def test_only_the_marks_outside_strings_count(value):
    body, count = json.dumps(value).encode(), containers(value)
    assert not has_over(count, b"{[", body)
    assert count == 0 or has_over(count - 1, b"{[", body)


def batch_of(chips):
    return b'{"chips":[%s]}' % (b'{"scores":{"test1":9e37}},' * chips)[:-1]


def tensor_of(chips):
    tensor = b'{"name":"test1","datatype":"FP64","shape":[%d],"data":[%s1]}'
    return b'{"inputs":[%s]}' % (tensor % (chips, b"1," * (chips - 1)))


def test_chips_that_stopped_early_take_little_more_than_their_array():
    chips = [{"test1": float(number)} for number in range(1_000)] + [{"other": 1}]
    tracemalloc.start()
    try:
        scores, others = VERSION.reader.read(chips)
        assert tracemalloc.get_traced_memory()[1] < 2 * scores.nbytes
    finally:
        tracemalloc.stop()
    assert (scores[:-1, 0].tolist(), others[-2:]) == (list(range(1_000)), [{}, {"other": 1}])


def read_json_tensors(version, body, budget):
    return read_inference(len(body), version, body, budget)


@pytest.mark.parametrize(
    ("read", "body_of", "chips", "cause", "megabytes"),
    [
        (read_batch, batch_of, limits.MAX_CHIPS + 1, "at most 100000", 1),
        (read_batch, batch_of, 1_500_000, "at most 100000", 1),
        (read_json_tensors, tensor_of, 80_001, "400 tests, the limit is 80,000 chips", 50),
        pytest.param(
            read_json_tensors, tensor_of, 9_000_000, "8,000,000 values", 1, marks=pytest.mark.slow
        ),
    ],
)
def test_too_many_chips(read, body_of, chips, cause, megabytes):
    body = body_of(chips)
    tracemalloc.start()
    try:
        with pytest.raises(ApiError, match=cause):
            answer_many(read, VERSION, body, False)
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()
