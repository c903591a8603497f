"""Chips that have such words as Min and Low are never taken for limits, however few they are."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.specs import OPEN
from chipqa.files.layout import Layout
from chipqa.files.numbers import numbers
from chipqa.files.sources import read_tables
from tests.files.samples import ROWS, save

WORDS = ["Min", "Max", "Low", "High", "Typ", "Nominal", "Average", "Ann", "TT"]
CORNERS = "corner,vref\nMin,1.1\nMax,1.3\nTyp,1.2\n"
RECURRING = "corner,vref\nMin,1.21\nnom,1.2\nMax,1.19\nMin,1.22\nnom,1.2\nMax,1.18\n"


def vref(folder, text, **rows):
    (table,), _ = read_tables(save(folder, text), None, Layout.model_validate({"rows": rows}))
    column = table.column("vref")
    return numbers(table, column).tolist(), column.spec.bounds


@settings(max_examples=150)
@given(
    words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=12),
    key=st.sampled_from([("result", "pass"), ("pass", "1"), ("bin", "3"), ("serial", "SN{}")]),
    order=st.permutations(range(4)).filter(lambda order: order[0] < 2),
    markers=st.sampled_from([(), ("Min", "Max"), ("Low", "High"), ("LSL", "USL")]),
)
def test_a_row_with_a_verdict_or_an_id_is_a_chip(tmp_path_factory, words, key, order, markers):
    def line(*cells):
        return [cells[n] for n in order]

    limits = [
        [marker, *line("", "", *values)[1:]]
        for marker, values in zip(markers, [("1.1", "100"), ("1.3", "520")], strict=False)
    ]
    chips = [line(word, key[1].format(n), *ROWS[n][1:3]) for n, word in enumerate(words)]
    text = "\n".join(map(",".join, [line("corner", key[0], "vref", "idd"), *limits, *chips]))
    scores = [float(row[1]) for row in ROWS[: len(words)]]
    assert vref(tmp_path_factory.getbasetemp(), text) == (scores, (1.1, 1.3) if markers else OPEN)


@pytest.mark.parametrize(
    "text",
    [
        CORNERS,
        RECURRING,
        "operator,vref\nMin,1.1\nMax,1.3\n" + "Ann,1.2\n" * 8,
        "vref,operator\n1.2,Ann\n1.21,Max\n",
        "operator,vref\nMax,1.2\n" + "Ann,1.21\n" * 20,
        "supply,vref\nLow,1.1\nHigh,1.3\n" + "Low,1.19\nHigh,1.21\n" * 9,
        "operator,bin,vref\nMin,0,1.1\nMax,0,1.3\n" + "Ann,1,1.21\n" * 20,
    ],
)
def test_what_may_be_either_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"may be chips, or else limits.*chipqa inspect"):
        vref(tmp_path, text)


def test_a_layout_settles_it_either_way(tmp_path):
    assert vref(tmp_path, CORNERS, first_chip=2) == ([1.1, 1.3, 1.2], OPEN)
    assert vref(tmp_path, RECURRING, first_chip=2) == ([1.21, 1.2, 1.19, 1.22, 1.2, 1.18], OPEN)
    assert vref(tmp_path, CORNERS, low=2, high=3) == ([1.2], (1.1, 1.3))
    text = "operator,bin,vref\nMin,0,1.1\nMax,0,1.3\n" + "Ann,1,1.21\n" * 20
    assert vref(tmp_path, text, low="Min", high="Max") == ([1.21] * 20, (1.1, 1.3))
