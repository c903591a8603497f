from math import inf, nan

import numpy as np

from chipqa.core.specs import ABSENT, is_absent
from chipqa.log.record import Decider, pack_columns
from chipqa.log.stored import StoredBlock
from tests.artifacts import limited_model


def test_scores_read_back_as_sent_for_any_tests():
    model = limited_model()
    scores = np.array([[1.0, nan, ABSENT, ABSENT], [0.5, 0, 0, ABSENT]])
    decisions, others = model.decide(scores), [{"a": None, "b": inf}, {"b": 3}]
    (record,) = pack_columns(Decider("m", "v", 0.5, model.tests), scores, decisions, {}, others)
    assert record.rows["failed_test"] == ["idd", None]
    (block,) = record.blocks
    stored = StoredBlock(block.count, 0.5, block.numbers, block.details)
    found = stored.scores_for(["test1", "test2", "a", "b", "c"])
    np.testing.assert_array_equal(found, [[nan, nan, nan, inf, nan], [0, 0, nan, 3, nan]])
    assert is_absent(found).astype(int).tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 1]]
