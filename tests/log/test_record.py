from math import inf, nan
from zlib import crc32

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chipqa.core.specs import ABSENT, is_absent
from chipqa.log.record import Decider, pack_columns, search_hashes
from chipqa.log.stored import StoredRecord
from tests.artifacts import limited_model


def plain_hash(value):
    terms = (ord(c) * 0x9E3779B97F4A7C15**n for n, c in enumerate(str(value), start=1))
    return (sum(terms) % 2**64 >> 32) ^ crc32(b"lot")


@given(
    st.lists(
        st.text("a\0µ", max_size=3) | st.text("ab", max_size=2) | st.integers(0, 99), min_size=1
    )
)
def test_a_hash_does_not_depend_on_the_values_beside_it(values):
    assert search_hashes("lot", values).tolist() == list(map(plain_hash, values))


def test_scores_read_back_as_sent_for_any_tests():
    model = limited_model()
    scores = np.array([[1.0, nan, ABSENT, ABSENT], [0.5, 0, 0, ABSENT]])
    decisions, others = model.decide(scores), [{"a": None, "b": inf}, {"b": 3}]
    (record,) = pack_columns(Decider("m", "v", 0.5, model.tests), scores, decisions, {}, others)
    stored = StoredRecord(0, *record[:-1])
    assert stored.failed_tests == ["idd", None]
    found = stored.scores_for(["test1", "test2", "a", "b", "c"])
    np.testing.assert_array_equal(found, [[nan, nan, nan, inf, nan], [0, 0, nan, 3, nan]])
    assert is_absent(found).astype(int).tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 1]]
