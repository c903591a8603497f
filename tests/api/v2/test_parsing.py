"""Cutting the long arrays out takes nothing that the plain way refuses, and reads it the same."""

import json
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.api.deciding.many import OverBudgetError
from service.api.v2.parsing import parse_plainly, parse_request, parse_with_arrays
from service.api.v2.tensors import read_values

pytest.importorskip("simdjson")

ENOUGH = 10**6
ROWS = 150
NUMBER = (
    st.floats(-1e300, 1e300).map(repr)
    | st.integers(-(2**63), 2**64 - 1).map(str)
    | st.from_regex(r"-?[1-9][0-9]{0,25}\.[0-9]{1,25}([eE][+-]?[0-9]{1,2})?", fullmatch=True)
    | st.sampled_from(["null", "NaN"])
    | st.sampled_from(["-0.0", "-0", "5e-324", "1e-999", "9007199254740993"])
)
ODD = [
    *("true", '"1"', "[1]", "[]", "{}", "", "1,", "1]", "[1", "1],[1", "01", "+1", "1.", "nul"),
    *("-null", "1null", "null1", "nullNaN", "-NaN", "nan", "--Infinity", "1e999", "9" * 40),
    *("Infinity", "NaN1", "1NaN", "aN", "1NaN,9e9", "[" * 2_000 + "]" * 2_000),
]


def text_of(values, in_rows=False, before="", after="", datatype="FP64"):
    """Two values a chip: these, and then zeros."""
    values = [*values, *["0"] * (2 * ROWS - len(values))]
    if in_rows:
        values = [f"[{a},{b}]" for a, b in zip(values[::2], values[1::2], strict=True)]
    tensor = f'"name":"s","datatype":"{datatype}","shape":[{ROWS},2],"data" : [{",".join(values)}]'
    return f'{{"inputs":[{{{before}{tensor}{after}}}]}}'.encode()


def values_of(request):
    flat = read_values(request["inputs"], memoryview(b""))
    return [np.array(values, np.float64).tobytes() for values in flat]


def check(text):
    if quick := parse_with_arrays(text, ENOUGH):
        assert values_of(quick) == values_of(parse_plainly(text))
    return quick


@settings(max_examples=100)
@given(st.lists(NUMBER, max_size=8), st.booleans())
def test_numbers_and_missing_scores_are_read_quickly_to_the_last_bit(values, in_rows):
    assert check(text_of(values, in_rows))


@pytest.mark.parametrize("in_rows", [False, True])
@pytest.mark.parametrize("value", ODD, ids=lambda text: text[:12])
def test_an_odd_value_is_left_to_the_plain_way(value, in_rows):
    text = text_of(["null", value], in_rows)
    assert not parse_with_arrays(text, ENOUGH)


def test_the_stand_in_for_a_missing_score_and_infinity_are_still_scores():
    for last in ("1", "9e9", "-Infinity"):
        data = parse_request(text_of(["0", "null", "NaN", last]), ENOUGH)["inputs"][0]["data"]
        np.testing.assert_array_equal(np.array(data[:5], float), [0, nan, nan, float(last), 0])


LONG = f"[{'1,' * 300}1]"


@pytest.mark.parametrize(
    "field",
    [
        *(f'"{key}":{data}' for key in ("data", "d\\u0061ta") for data in (LONG, "[]", '"0"')),
        f'"parameters":{{"data":{LONG.replace("1]", "x]")}}}',
        f'"my\\"data":{LONG}',
        '"name":"again"',
    ],
    ids=lambda text: text[:18],
)
def test_a_repeated_key_or_a_stray_array_is_left_to_the_plain_way(field):
    assert not parse_with_arrays(text_of([], before=f"{field},"), ENOUGH)
    assert not parse_with_arrays(text_of([], after=f",{field}"), ENOUGH)


def test_whole_numbers_stay_whole_and_text_stays_text():
    assert check(text_of([str(2**63 - 1)], datatype="INT64"))["inputs"][0]["data"][0] == 2**63 - 1
    assert not check(text_of(["0.5"], datatype="INT64"))
    note = f'null NaN "data":{LONG}'
    assert (
        check(text_of(["null"], after=f',"note":{json.dumps(note)}'))["inputs"][0]["note"] == note
    )


def test_an_identity_field_keeps_its_nulls():
    text = text_of(["null"] * 2 * ROWS).replace(b'"s"', b'"wafer"')
    assert check(text)["inputs"][0]["data"] == [None] * 2 * ROWS


def test_only_arrays_of_scores_stretch_the_budget():
    budget = len(text_of([])) // 2
    assert parse_request(text_of([]), budget)
    for text in (text_of(["1e999"]), text_of([], datatype="INT64"), text_of(["1" * 15] * 300)):
        with pytest.raises(OverBudgetError):
            parse_request(text, budget)
