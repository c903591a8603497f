import contextlib
import gzip
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.core.specs import TestSpec
from tests.files.formats.stdf.datalogs import (
    BOTH_LIMITS,
    FAIL,
    FAILED,
    INVALID,
    NO_LOW,
    NO_VERDICT,
    NOT_RUN,
    PASS,
    Datalog,
    scored,
    tables,
)
from tests.files.samples import read, to_train
from tests.files.scoring import to_score


def multi_site(order="<"):
    log = Datalog(order)
    log.result(10, 0, flags=(NOT_RUN, 0), text="Vref", limits=(BOTH_LIMITS, 0.9, 1.3))
    log.start(1).start(2).start(1, head=2)
    log.result(10, 1.25, 2).result(10, 1.2, 1).result(10, 1.1, 1, head=2)
    log.result(20, 3e-4, 1, text="Idd", limits=(NO_LOW, 7, 5e-4), unit="A")
    log.result(20, 6e-4, 1, head=2, flags=(FAILED, 8)).result(20, 4e-4, 2)
    log.end("B", PASS, 2).end("C", FAIL, 1, head=2).end("A", PASS, 1)
    log.start(1).start(2)
    log.result(10, 1.0, 1).result(10, 1.15, 2, flags=(0, 4))
    log.result(20, 0, 1, flags=(INVALID, 0)).result(20, 2e-4, 2)
    return log.end("D", FAIL, 1).end("E", NO_VERDICT, 2).close()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_results_join_their_parts_by_head_and_site(tmp_path, order, pack):
    chips = read(tmp_path, pack(multi_site(order)))
    assert chips.tests == [
        TestSpec("10", "V", 0.9, 1.3, "Vref"),
        TestSpec("20", "A", None, 5e-4, "Idd"),
    ]
    np.testing.assert_array_equal(
        chips.scores, [[1.25, 4e-4], [1.1, 6e-4], [1.2, 3e-4], [1, np.nan]]
    )
    assert chips.good.tolist() == [True, False, True, False]
    assert chips.identity["site"].tolist() == ["2", "1", "1", "1"]


def test_invalid_results_are_missing(tmp_path):
    chips = scored(tmp_path, multi_site(), tests=["10", "20"])
    np.testing.assert_array_equal([chips["D"], chips["E"]], [[1.0, np.nan], [np.nan, 2e-4]])


def test_tests_go_by_title_too_and_bins_can_be_the_label(tmp_path):
    chips = read(tmp_path, multi_site(), tests=["vref"], label="hard_bin", accept="1")
    assert (chips.reading.named, chips.good.tolist()) == (("10",), [True, False, True, False, True])


def test_a_result_between_parts_belongs_to_neither(tmp_path):
    log = Datalog().part("a", 1).result(10, 9).start().end("b", FAIL).close()
    assert np.isnan(scored(tmp_path, log)["b"][0])
    assert "1 result outside" in tables(tmp_path, log)[0].notes[0]


def test_a_part_whose_end_is_lost_is_left_out_and_counted(tmp_path):
    log = Datalog().start(1).start(2).result(10, 1, 1).result(10, 2, 2).result(20, 9, 2)
    log.end("a", PASS, 1).start(2).result(10, 3, 2).end("c", PASS, 2).start(1).result(10, 4, 1)
    log = log.close()
    chips = scored(tmp_path, log, tests=["10", "20"])
    np.testing.assert_equal(chips, {"a": [1, np.nan], "c": [3, np.nan]})
    assert "Left out 2 parts" in tables(tmp_path, log)[0].notes[0]


@pytest.mark.parametrize("lost", [11, 25, 33, 70])
def test_a_datalog_cut_short_is_refused(tmp_path, lost):
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read(tmp_path, multi_site()[:-lost])


def test_verdicts_alone_are_a_table(tmp_path):
    log = Datalog().wafer("W3").start().end("a", PASS, at=(0, 0)).start().end("", FAIL, at=(1, -2))
    (table,) = tables(tmp_path, log)
    assert {column.name: column.cells.to_pylist() for column in table.columns} == {
        "part_id": ["a", None],
        "lot": ["L1"] * 2,
        "wafer": ["W3"] * 2,
        "x": ["0", "1"],
        "y": ["0", "-2"],
        "site": ["1"] * 2,
        "hard_bin": ["1", "5"],
        "soft_bin": ["1"] * 2,
        "result": ["pass", "fail"],
    }


@settings(max_examples=60)
@given(edits=st.lists(st.tuples(st.integers(6, 600), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_is_never_a_crash(tmp_path_factory, edits):
    log = (
        Datalog().wafer("1").pin(1, "a").start().results(30, [1, 2], [1, 2]).functional(40, 0, "f")
    )
    content = bytearray(log.end("a", PASS, at=(1, 2)).content + multi_site()[48:])
    for position, value in edits:
        content[position % len(content)] = value
    with contextlib.suppress(InputError):
        (table,) = tables(tmp_path_factory.getbasetemp(), bytes(content))
        assert {len(column.cells) for column in table.columns} == {len(table)}


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stdf_convert", None)
    with pytest.raises(InputError, match=r'pip install "\.\[stdf\]"'):
        read(tmp_path, multi_site())


def test_a_real_wafer(public_data):
    paths = [public_data / "lot2.stdf.gz"]
    dies = to_score(paths, ["1000"])
    assert (len(dies.ids.tolist()), dies.truth.bad.sum()) == (1_456, 67)
    assert "1,569 part records" in dies.reading.notes[0]

    chips = to_train(paths)
    assert (chips.good.sum(), (~chips.good).sum(), (~dies.measured).sum()) == (703, 30, 1_456 - 733)
    assert chips.tests[0] == TestSpec("1000", "v", -0.9, -0.4, "glxy_SS_IH <> glxy_pin2")
    run = chips.identity["datalog"][0]
    assert (run.program, run.revision, run.started) == ("mobile-05", "16", 991_774_222)
    assert run.geometry == Geometry("right", "up", "down", centre=(128, 128))
    assert (run.part_type, run.mode, run.is_cut) == ("GOLD8BAR", "E", False)
