from dataclasses import replace
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.verdicts import Verdicts
from chipqa.model.decision import REASONS, AbsentScoresError
from chipqa.model.tester import TesterRules
from tests.artifacts import decide_one, limited_model
from tests.model.order import CHIPS, TESTS, expected

MODEL = limited_model(threshold=0.4, retest_band=0.1, tester=TesterRules(unmeasured="accept"))
TESTED = st.tuples(
    CHIPS | st.sampled_from([{}, {"idd": nan}]), st.sampled_from([None, True, False])
)
NAMES = (*TESTS, None)


@settings(max_examples=250)
@given(st.lists(TESTED, min_size=1, max_size=4))
def test_the_order_of_a_decision(tested):
    chips, passed = zip(*tested, strict=True)
    tester = Verdicts(np.equal(passed, True), np.equal(passed, False))
    scores = np.array([[chip.get(test, nan) for test in TESTS] for chip in chips])
    absent = np.array([[test not in chip for test in TESTS] for chip in chips])
    wanted = [expected(chip, 0.4, 0.1, verdict) for chip, verdict in tested]

    def one(own):
        try:
            reason, _, test = MODEL.decide(scores[own], absent[own], tester.take(own)).of_chip(0)
        except AbsentScoresError as error:
            return "absent", error.tests
        return REASONS[reason], NAMES[test]

    assert [one([at]) for at in range(len(chips))] == wanted
    whole = np.array([reason != "absent" for reason, _ in wanted])
    reasons, _, tests = MODEL.decide(scores[whole], absent[whole], tester.take(whole))
    found = [(REASONS[reason], NAMES[test]) for reason, test in zip(reasons, tests, strict=True)]
    assert found == [each for each in wanted if each[0] != "absent"]
    if not whole.all():
        with pytest.raises(AbsentScoresError) as refusal:
            MODEL.decide(scores, absent, tester)
        assert refusal.value.args == (whole.argmin(), wanted[whole.argmin()][1])


@pytest.mark.parametrize(
    ("leak", "reason"),
    [
        (-9.9e37, "above_threshold"),
        (np.float32(-9.9e37), "above_threshold"),
        (-9.91e37, "out_of_range"),
    ],
)
def test_only_the_over_range_reading_that_good_chips_gave_is_a_reading(leak, reason):
    model = replace(MODEL, limits=replace(MODEL.limits, good_over_range=((), (), (), (-9.9e37,))))
    assert REASONS[decide_one(model, [0.5, 0, 0, leak])[0]] == reason
