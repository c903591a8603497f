import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chipqa.core.errors import InputError
from tests.files.lots import BAD, CHIP, NOISE, lot, read_lots
from tests.files.samples import BODY, ROWS, assert_reference, lines, read, to_train


def labelled(header, good, bad):
    rows = (f"{good if row[3] == 'pass' else bad},{row[1]},{row[2]}\n" for row in ROWS)
    return f"{header},vref,idd\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("result", "PASSED", "failed"),
        ("P/F", "P", "F"),
        ("Pass/Fail", "Pass", "Fail"),
        ("judge", "OK", "NG"),
        ("anything", "good", "bad"),
        ("accepted", "yes", "no"),
        ("is_good", "TRUE", "FALSE"),
        ("ok", "T", "F"),
        ("label", "1.0", "0.0"),
        ("Ergebnis", "i.O.", "n.i.O."),
    ],
)
def test_plain_labels(tmp_path, header, good, bad):
    assert_reference(read(tmp_path, labelled(header, good, bad)))


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        *((name, "0", "1") for name in ["FAILED", "is_defective", "Reject", "NG", "isBad"]),
        *((name, "0", "1") for name in ["not_ok", "scrap", "has_error", "Ausschuss", "fail_flag"]),
        *((name, "0", "1") for name in ["KO", "unacceptable", "nonpass", "pass_fail"]),
        ("result (0=pass)", "0", "1"),
        ("result [0 = good]", "0", "1"),
        ("defect", "false", "true"),
        ("rejected", "no", "yes"),
        ("failure", "pass", "fail"),
        ("label", "-1", "1"),
        ("class", "1", "2"),
        ("grade", "A", "B"),
        ("result", "ship", "fail"),
        ("hard_bin", "0", "1"),
    ],
)
def test_doubtful_labels_wait_for_accept(tmp_path, header, good, bad):
    text = labelled(header, good, bad)
    with pytest.raises(InputError, match="--accept"):
        read(tmp_path, text)
    assert_reference(read(tmp_path, text, accept=good))


def test_every_other_bin_is_bad(tmp_path):
    text = "hbin,vref,idd,sbin\n" + lines("{bin},{vref},{idd},{bin}")
    chips = read(tmp_path, text, accept="1")
    assert_reference(chips)
    assert "Every other hbin counts as bad: '4', '2', '3'." in chips.reading.notes


def test_the_overall_result_wins_over_a_tests_own(tmp_path):
    text = "status,vref_pf,vref,idd,result\n" + lines("done,pass,{vref},{idd},{result}")
    assert read(tmp_path, text).truth.column == "result"


def test_labels_that_disagree_need_choosing(tmp_path):
    text = "label,vref,idd,result\n" + lines("{bad},{vref},{idd},{result}")
    with pytest.raises(InputError, match="--label"):
        read(tmp_path, text)
    assert_reference(read(tmp_path, text, label="RESULT"))


def test_a_headerless_label_goes_by_position(tmp_path):
    assert_reference(read(tmp_path, lines("{vref},{bin},{idd}"), label="2", accept="1"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("vref,idd,site\n" + lines("{vref},{idd},{good}"), {}, "--label"),
        ("vref,x,y\n" + lines("{vref},{site},{good}"), {}, "--label"),
        ("id,vref,idd,result\n" + BODY, {"accept": "pas"}, "no chip is good.*'pass', 'fail'"),
        ("id,vref,idd,result\n" + BODY, {"label": "verdict"}, "no column 'verdict'"),
    ],
    ids=range(4),
)
def test_no_usable_label(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


@pytest.mark.parametrize("name", ["target", "Class", "label", "result", "y", "anything"])
def test_rare_ones_wait_for_accept(tmp_path, name):
    text = lot(vref=NOISE[0], idd=NOISE[1], **{"result": None, name: BAD.astype(int)})
    with pytest.raises(InputError, match=r"only 16\.7% of the chips have '1'.*--accept"):
        read_lots(tmp_path, text)
    np.testing.assert_array_equal(read_lots(tmp_path, text, accept="0").good, ~BAD)


@pytest.mark.parametrize("name", ["passed", "is_good", "PASSFG", "burn_in_ok"])
def test_rare_ones_are_good_where_the_name_says_so(tmp_path, name):
    chips = read_lots(tmp_path, lot(result=None, **{name: BAD.astype(int)}))
    np.testing.assert_array_equal(chips.good, BAD)


def test_ones_that_are_out_of_spec_wait_for_accept(tmp_path):
    failed = CHIP % 2
    text = lot(result=failed, vref=(1.2 + NOISE[0] / 100 + failed, 1.1, 1.3), idd=None)
    with pytest.raises(InputError, match=r"beyond their limits have '1'.*--accept"):
        read_lots(tmp_path, text)
    np.testing.assert_array_equal(read_lots(tmp_path, text, accept="0").good, failed == 0)


def test_a_limit_that_most_chips_break_does_not_cast_doubt_on_the_label(tmp_path):
    text = lot(result=(~BAD).astype(int), delta=(NOISE[2], 0.9, 50))
    np.testing.assert_array_equal(read_lots(tmp_path, text).good, ~BAD)


def test_a_pass_fail_test_is_no_label(tmp_path):
    with pytest.raises(InputError, match="--label"):
        read_lots(tmp_path, lot(result=None, scan=((~BAD).astype(int), 1, 1)))


@pytest.mark.parametrize("categorical", [False, True])
def test_an_empty_label_in_a_file_that_is_read_in_pieces(tmp_path, categorical):
    labels = pa.array(["pass", "fail", None, "pass", "fail", "pass"])
    columns = {
        "vref": NOISE[0, :6],
        "result": labels.dictionary_encode() if categorical else labels,
    }
    pq.write_table(pa.table(columns), tmp_path / "lot.parquet", row_group_size=3)
    chips = to_train([tmp_path / "lot.parquet"])
    assert chips.good.tolist() == [True, False, True, False, True]
