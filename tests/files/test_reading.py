import hashlib

import numpy as np
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from tests.files.samples import (
    BODY,
    CLEAN,
    GOOD,
    INPUTS,
    SCORES,
    assert_reference,
    lines,
    names,
    save,
    to_train,
)
from tests.files.scoring import to_score


@pytest.mark.parametrize(
    ("name", "accept", "tests"),
    [
        ("clean.csv", None, [TestSpec("vref"), TestSpec("idd")]),
        (
            "tester_export.csv",
            None,
            [TestSpec("vref", "V", 1.1, 1.3), TestSpec("idd", "uA", 100, 520)],
        ),
        ("german_excel.csv", None, [TestSpec("Vref", "V"), TestSpec("Idd", "µA")]),
        ("unicode_text.txt", None, [TestSpec("vref"), TestSpec("idd")]),
        ("headerless_bom.csv", None, [TestSpec("test1"), TestSpec("test2")]),
        ("failure_flag.csv", "0", [TestSpec("vref"), TestSpec("idd")]),
        ("plus_minus_one.csv", "-1", [TestSpec("vref"), TestSpec("idd")]),
    ],
)
def test_every_form_gives_the_same_chips(name, accept, tests):
    chips = to_train([INPUTS / name], accept=accept)
    assert_reference(chips)
    assert chips.tests == tests
    assert chips.reading.files[0].sha256 == hashlib.sha256((INPUTS / name).read_bytes()).hexdigest()
    np.testing.assert_array_equal(to_score([INPUTS / name], names(chips)).scores, SCORES)


@pytest.mark.parametrize(
    ("name", "tests", "message"),
    [
        ("failure_flag.csv", None, "speaks of failures.*--accept"),
        ("plus_minus_one.csv", None, "--accept=-1"),
        ("ragged.csv", None, "line 42"),
        ("clean.csv", ["vref", "vdd"], "no column 'vdd'"),
        ("clean.csv", ["vref", "VREF"], "twice"),
        ("clean.csv", ["vref", "result"], "is the label"),
    ],
)
def test_refusals(name, tests, message):
    with pytest.raises(InputError, match=message):
        to_train([INPUTS / name], tests=tests)


def test_an_over_range_score_is_passed_on():
    assert to_train([INPUTS / "overrange.csv"]).scores[-1].tolist() == [1.2002, 9.91e37]


def test_a_test_that_no_bad_chip_reached_is_known():
    chips = to_train([INPUTS / "stop_on_fail.csv"])
    np.testing.assert_array_equal(chips.scores[:, 0], SCORES[:, 0])
    np.testing.assert_array_equal(chips.scores[:, 1], np.where(GOOD, SCORES[:, 1], np.nan))


def test_every_chip_with_a_label_and_any_score_is_kept(tmp_path):
    extra = "81,,300,pass\n82,1.2,N/A,fail\n83,1.2,inf,fail\n84,1.2,300,\n85,,,pass\n86,,,\n"
    chips = to_train([save(tmp_path, CLEAN + extra)])
    np.testing.assert_array_equal(chips.scores[80:], [[np.nan, 300], [1.2, np.nan], [1.2, np.inf]])
    assert chips.identity["chip_id"].tolist() == [str(n) for n in range(1, 84)]
    assert any("1 chip with no result" in note for note in chips.reading.notes)


def test_good_chips_alone_are_passed_on(tmp_path):
    chips = to_train([save(tmp_path, CLEAN.replace("fail", "pass"))])
    assert (names(chips), chips.good.sum()) == (["vref", "idd"], 80)


def test_files_are_matched_by_column_name(tmp_path):
    first = save(
        tmp_path, "chip_id,vref,idd,result\n" + "".join(BODY.splitlines(True)[:4]), "a.csv"
    )
    rest = lines("{good};{idd_de};{n},5;{vref_de}").splitlines(True)[4:]
    second = save(tmp_path, "Passed;IDD [uA];temp;Vref\n" + "".join(rest), "b.csv")
    chips = to_train([first, second])
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref"), TestSpec("idd", "uA")]
    assert any("temp (not in every file)" in note for note in chips.reading.notes)


def test_files_must_agree_on_units(tmp_path):
    same = to_train([INPUTS / "tester_export.csv", INPUTS / "german_excel.csv"])
    assert len(same.good) == 160
    other = save(tmp_path, CLEAN.replace("vref", "vref [mV]"))
    with pytest.raises(InputError, match=r"vref is in V in tester_export\.csv but in mV"):
        to_train([INPUTS / "tester_export.csv", other])


def test_the_tightest_limits_stand(tmp_path):
    other = save(tmp_path, "chip_id,vref,idd,result\nLSL,1.0,0,\nUSL,1.29,0,\n" + BODY)
    chips = to_train([INPUTS / "tester_export.csv", other])
    assert chips.tests == [TestSpec("vref", "V", 1.1, 1.29), TestSpec("idd", "uA", 100, 520)]


def test_one_accept_does_not_serve_two_labels():
    with pytest.raises(InputError, match="different labels"):
        to_train([INPUTS / "failure_flag.csv", INPUTS / "clean.csv"], accept="0")


@pytest.mark.parametrize(
    ("name", "tests", "label", "layout"),
    [
        ("ex2data1.txt", ["test1", "test2"], "label", {"delimiter": ","}),
        ("ex2data2.txt", ["test1", "test2"], "label", {"delimiter": ","}),
        ("synth.tr", ["xs", "ys"], "yc", {"skiprows": 1}),
        ("synth.te", ["xs", "ys"], "yc", {"skiprows": 1}),
        ("esl_mixture.txt", ["x1", "x2"], "y", {"delimiter": ",", "skiprows": 1}),
        ("banknote_authentication.csv", [f"test{n}" for n in "1234"], "label", {"delimiter": ","}),
    ],
)
def test_public_files(public_data, name, tests, label, layout):
    expected = np.loadtxt(public_data / name, **layout)
    chips = to_train([public_data / name])
    assert (names(chips), chips.truth.column) == (tests, label)
    np.testing.assert_array_equal(np.column_stack([chips.scores, chips.good]), expected)


def test_chips_with_no_label_at_all_are_passed_on(tmp_path):
    path = save(tmp_path, "chip_id,vref,idd\n" + lines("{n},{vref},{idd}"))
    chips = read_to_train(path, ReadOptions(exclude="idd"))
    assert (chips.reading.has_no_label, names(chips)) == (True, ["vref"])
    assert "says which chips were good" in chips.reading.unlabelled
    with pytest.raises(InputError, match="says which chips were good"):
        read_to_train([INPUTS / "clean.csv", path])
