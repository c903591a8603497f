from math import inf, nan

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chipqa.core.specs import ABSENT, is_absent
from chipqa.log.blocks import Block, Scores
from chipqa.log.record import Decider, pack_columns
from tests.artifacts import limited_model


def test_scores_read_back_as_sent_for_any_tests():
    model = limited_model()
    scores = np.array([[1.0, nan, ABSENT, ABSENT], [0.5, 0, 0, ABSENT]])
    decisions, others = model.decide(scores), [{"a": None, "b": inf}, {"b": 3}]
    (record,) = pack_columns(Decider("m", "v", 0.5, model.tests), scores, decisions, {}, others)
    assert record.failed_tests == ["idd", None]
    found = Scores(*record.blocks).of_tests(["test1", "test2", "a", "b", "c"])
    np.testing.assert_array_equal(found, [[nan, nan, nan, inf, nan], [0, 0, nan, 3, nan]])
    assert is_absent(found).astype(int).tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 1]]


@given(st.lists(st.integers(0, 2**64 - 1) | st.floats(), max_size=20), st.integers(0, 99))
def test_a_testers_scores_take_half_the_space_and_every_bit_comes_back(odd, seed):
    random, tests = np.random.default_rng(seed), list("abcdefgh")
    singles = random.normal(0, 10.0 ** random.integers(-9, 5, 8), (300, 8)).astype(np.float32)
    scores = singles.astype(str).astype(np.float64)
    marker = int(np.uint32(0x7FC0_0001).view(np.float32).astype(np.float64).view(np.uint64))
    for cell, value in zip(random.permutation(2_400), [*odd, ABSENT, -0.0, marker], strict=False):
        (scores.view(np.uint64) if type(value) is int else scores).ravel()[cell] = value
    block = Block.of(0.5, np.zeros(300), scores, tests=tests, other_scores=None)
    assert len(block.numbers) <= 8 * 300 + scores.nbytes / 2 + 8 * (len(odd) + 1)
    assert Scores(block).of_tests(tests).tobytes() == scores.tobytes()
    assert Scores(block).of_tests(["g", "b"]).tobytes() == scores[:, [6, 1]].tobytes()
