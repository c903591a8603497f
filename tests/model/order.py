"""The order of a decision for `limited_model`, written out plainly, and chips to try it on."""

import struct
from math import exp, inf, isfinite, isinf, isnan, nan

from hypothesis import strategies as st

TESTS = ("idd", "test1", "test2", "leak")
REQUIRED = TESTS[:3]
LIMITS = {"idd": (0.1, 0.9), "test1": (-inf, 1.5), "test2": (-inf, inf), "leak": (-inf, 10.0)}
RANGES = {"idd": (-inf, inf), "test1": (-2, 2), "test2": (-2, 2), "leak": (-5, inf)}


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def expected(sent, threshold=0.5, retest_band=0.0, passed=None):
    """(reason, failed test) for scores by name, or ("absent", the tests)."""
    if passed is not None and all(map(isnan, sent.values())):
        return "tester_pass" if passed else "tester_fail", None

    def beyond_limit(test, score):
        low, high = LIMITS[test]
        is_on_it = score in (single(low), single(high))
        return isfinite(score) and not low <= score <= high and not is_on_it

    rules = [
        ("out_of_spec", beyond_limit),
        ("no_measurement", lambda test, x: isinf(x) or (isnan(x) and test in REQUIRED)),
        ("out_of_range", lambda _, x: abs(x) >= 9e37),
    ]
    for reason, applies in rules:
        for test in TESTS:
            if test in sent and applies(test, sent[test]):
                return reason, test
    if passed is False:
        return "tester_fail", None
    if absent := [test for test in REQUIRED if test not in sent]:
        return "absent", absent
    for test, (low, high) in RANGES.items():
        if sent.get(test, nan) < low or sent.get(test, nan) > high:
            return "out_of_range", test
    squared = sent["test1"] ** 2 + sent["test2"] ** 2
    if squared > 2.5**2:
        return "out_of_range", None
    probability = 1 / (1 + exp(4 * squared - 2))
    if retest_band and abs(probability - threshold) <= retest_band:
        return "retest", None
    return "below_threshold" if probability < threshold else "above_threshold", None


_ODD = [nan, inf, -inf, 9e37, -9.9e37, 8.9e37, 0.1, 0.9, single(0.1), single(0.9), 0.09999, 1.5]
_ODD += [1.50001, -1.9, 1.9, -2.1, -5.0, -5.1, 10.0, 10.1, None, None, None]
_USUAL = st.fixed_dictionaries(
    {"idd": st.floats(0.1, 0.9), "test1": st.floats(-1, 1), "test2": st.floats(-1, 1)},
    optional={"leak": st.floats(-5, 10)},
)
# A usual chip, with some scores made odd or left out.
CHIPS = st.builds(
    lambda usual, odd: {test: x for test, x in (usual | odd).items() if x is not None},
    _USUAL,
    st.dictionaries(st.sampled_from(TESTS), st.sampled_from(_ODD) | st.floats()),
)
