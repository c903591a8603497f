"""Workbooks and exports in subcontractors' manner, and variations on each."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.inspection import inspection
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import read_to_decide
from tests.files.samples import BODY, ROWS, assert_reference, lines, names, read, save
from tests.files.test_files import workbook

HEADER = "chip_id,vref,idd,result\n"
LEGEND = ["", "", "Key", "Fail", "Pass", "Total", "Device: X1", "Operator"]


@st.composite
def datalogs(draw):
    ids = [draw(st.sampled_from(["Test No.", "Serial#", "DUT"])), "Result"]
    ids += draw(
        st.lists(st.sampled_from(["Site", "Soft Bin", "Time[s]", "Fail Item"]), unique=True)
    )
    column = draw(st.integers(0, len(ids) - 1))

    def row(marker, *values):
        left = [draw(st.sampled_from(LEGEND)), draw(st.sampled_from(["", "40", "Ann"])), *[""] * 9]
        return [*left[:column], marker, *[""] * (len(ids) - column - 1), *values]

    low, high = draw(
        st.sampled_from([("Low  Limit", "High Limit"), ("Min", "Max"), ("下限", "上限")])
    )
    limits = draw(
        st.sampled_from([("1.1", "100", "1.3", "520"), (">1.100", ">=0.1m", "<1300m", "<520.0u")])
    )
    blocks = [[row(low, *limits[:2]), row(high, *limits[2:])], [row("Unit", "V", "uA")]]
    blocks += [[row("Bias1", "(I)1mA", "5V")]] * draw(st.booleans())
    heading = [each for block in draw(st.permutations(blocks)) for each in block]
    statistics = [
        row("Min", "1.15", "200"),
        row("Max", "1.25", "400"),
        row("Average", "1.2", "300"),
    ]
    heading += statistics * draw(st.booleans())
    if draw(st.booleans()):
        numbers = [row("Test", "T1", "T2")] * draw(st.booleans())
        heading = [*numbers, row("Item", "vref", "idd"), *heading, [], ids]
    else:
        heading = [[*ids, "vref", "idd"], *heading]
    rows = []
    for n, vref, idd, result in ROWS:
        failed = result == "fail"
        cells = {"Result": result.upper(), "Site": str(int(n) % 2), "Soft Bin": "16"[failed]}
        cells |= {"Time[s]": f"0.{n}1", "Fail Item": "T1 vref" * failed}
        rows.append([*(cells.get(name, f"{n:0>4}") for name in ids), vref, idd])
    rows = [["Lot", "L1"], []] * draw(st.booleans()) + heading + rows
    return workbook(data=rows) if draw(st.booleans()) else "\n".join(map(",".join, rows))


@settings(max_examples=40)
@given(datalogs())
def test_any_mix_of_their_habits_is_read_and_so_is_its_proposal(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    proposal = inspection(save(folder, content), ReadOptions())
    for layout in (None, save(folder, proposal, "layout.toml")):
        chips = read(folder, content, layout=layout)
        assert_reference(chips)
        assert chips.tests == [TestSpec("vref", "V", 1.1, 1.3), TestSpec("idd", "uA", 100, 520)]
        assert chips.ids.tolist()[:2] == ["0001", "0002"]


NAMES = "No,Bin,vref,idd\n"


@pytest.mark.parametrize(
    "heading",
    [
        NAMES + "Key,Floor,1.1,100\nFail,Ceiling,1.3,520\n",
        NAMES + "Floor,,1.1,\nCeiling,,,520\n",
        NAMES + "Ceiling,,1.3,520\n",
        NAMES + "Spec,,1.2,300\n",
        NAMES + "Window,,1.1~1.3,100~520\n",
        NAMES + "Rule,,>1.1,<520\n",
        NAMES + "Floor,0,1.1,100\nCeiling,0,1.3,520\n",
        "Floor,,1.1,100\nCeiling,,1.3,520\n" + NAMES,
        "Item,,vref,idd\nFloor,,1.1,100\nCeiling,,1.3,520\n\nNo,Bin\n",
    ],
)
def test_what_may_be_limits_is_refused(tmp_path, heading):
    with pytest.raises(InputError, match=r"may be limits.*chipqa inspect"):
        read(tmp_path, heading + lines("{n},{bin},{vref},{idd}"), accept="1")


@pytest.mark.parametrize(
    ("word", "score"),
    [("OVER", 9.9e37), ("Overflow", 9.9e37), ("+OVF", 9.9e37), ("-OVER", -9.9e37)],
)
def test_a_word_for_over_range(tmp_path, word, score):
    row = f"0,{word},300,fail\n"
    assert read(tmp_path, HEADER + row + BODY).scores[0].tolist() == [score, 300]


def test_a_test_that_logs_pass_stops_the_chips_that_failed_it(tmp_path):
    text = "No,Result,CONT,vref\nLSL,,PASS,1.1\nUSL,,PASS,1.3\n" + lines("{n},{result},PASS,{vref}")
    chips = read(tmp_path, text + "81,fail,FAIL,\n82,fail,open,\n")
    assert chips.tests[0] == TestSpec("CONT", None, 1, 1)
    assert chips.scores[:, 0].tolist() == [1] * 80 + [0, 0]
    later = save(tmp_path, "vref,CONT\n1.2,Pass\n1.2,Fail\n1.2,\n")
    scores = read_to_decide(later, Expected(chips.tests, [])).scores
    np.testing.assert_array_equal(scores[:, 0], [1, 0, np.nan])


@pytest.mark.parametrize("last", ["", "81,pass,1.2,fail\n"])
def test_a_copy_of_the_label_or_a_later_verdict_is_no_test(tmp_path, last):
    text = "No,Result,vref,burn_in\nLSL,,1.1,\n" + lines("{n},{result},{vref},{result}")
    assert names(read(tmp_path, text + last)) == ["vref"]


@pytest.mark.parametrize(
    ("name", "value", "is_test"),
    [
        ("shot", lambda x, y: x // 3, False),
        ("RY", lambda x, y: y % 4, False),
        ("WIF_COL", lambda x, y: (x + y) % 5, False),
        ("good_in_touchdown", lambda x, y: (x // 4 * 7 + y * y) % 5, False),
        ("trim", lambda x, y: (x * x + y) % 7, True),
        ("errors", lambda x, y: int(y == 3 and x < 4), True),
    ],
)
def test_what_a_place_or_a_touchdown_settles_is_no_test(tmp_path, name, value, is_test):
    places = [(x, y) for y in range(12) for x in range(12)]
    rows = [f"{x},{y},{x % 4},{value(x, y)},1.2{x * y},pass\n" for x, y in places]
    chips = read(tmp_path, f"x,y,site,{name},vref,result\n" + "".join(rows))
    assert names(chips) == [name] * is_test + ["vref"]


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[3] / "docs/files.md").read_text("utf-8")
    chips = read(tmp_path, re.search(r"```\n(Lot.*?)```", page, re.S)[1], accept="1")
    assert chips.tests == [TestSpec("vref", "V", 1.15, 1.25), TestSpec("idd", "A", None, 420e-6)]
    assert chips.identity.describe(1) == "lot 'L77', chip_id '0002'"


@pytest.mark.parametrize("scores", ["FAIL,", "PASS,OVER"])
def test_a_dead_lot_has_no_reading_to_go_by(tmp_path, scores):
    heading = ",Item,CONT,vref\n,Low Limit,,>1.1\n,High Limit,,<1.3\nTest No.,Result,,\n"
    path = save(tmp_path, heading + "".join(f"{n},FAIL,{scores}\n" for n in "123"))
    chips = read_to_decide(path, Expected([TestSpec("CONT", None, 1, 1), TestSpec("vref")], []))
    assert chips.scores[:, 0].tolist() == [scores != "FAIL,"] * 3


HEADING = [
    ["", "", "", "Test", "T1", "T2"],
    ["", "", "", "Item", "vref", "idd"],
    ["", "", "", "Low Limit", ">1.1", ""],
    ["", "", "", "High Limit", "<1.3", "<520"],
    ["", "", "", "Unit", "V", "uA"],
    ["Test No.", "Soft Bin", "Result", "Fail Item", "", ""],
]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("row", range(5))
def test_a_legend_on_either_side_that_reads_like_a_chip(tmp_path, row, mirrored):
    rows = [*map(list, HEADING), *([n, "1", result, "", *scores] for n, *scores, result in ROWS)]
    rows[row][:3] = "40", "", "Fail"
    step = -1 if mirrored else 1
    chips = read(tmp_path, workbook(data=[cells[::step] for cells in rows]))
    tests = [TestSpec("vref", "V", 1.1, 1.3), TestSpec("idd", "uA", None, 520)]
    assert chips.tests[::step] == tests
    assert chips.scores[:, ::step].tolist() == [[float(x) for x in row[1:3]] for row in ROWS]
