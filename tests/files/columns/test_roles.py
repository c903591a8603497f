import numpy as np
import pyarrow as pa
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.columns import Clues, propose
from chipqa.files.names import role_of
from chipqa.files.options import ReadOptions
from chipqa.files.table import Column, Table
from chipqa.files.units import same_unit
from tests.files.lots import BAD, CHIP, FAILS_IDD, FAILS_VREF, NOISE, lot, read_lots
from tests.files.samples import CLEAN, assert_reference, lines, names, read


@pytest.mark.parametrize(
    "name",
    [
        "ID",
        "Serial No.",
        "SN",
        "S/N",
        "DUT",
        "PartID",
        "ecid",
        "Lot",
        "wafer_id",
        "Seriennummer",
        "#",
        "Unnamed: 0",
        "SITE_NUM",
        "Head",
        "X",
        "y",
        "die_x",
        "X_COORD",
        "YPos",
        "row",
        "HBIN",
        "Soft Bin",
        "bin_no",
        "T_TIME",
        "Test Time (ms)",
        "timestamp",
        "Date",
        "TEST_NUM",
        "first_fail_test",
        "touchdown",
        "handler_id",
        "Index",
        "PrüfDatum",
    ],
)
def test_bookkeeping_is_never_a_test(tmp_path, name):
    text = f"vref,{name},idd,result\n" + lines("{vref},{scrambled},{idd},{result}")
    assert_reference(read(tmp_path, text))


@pytest.mark.parametrize(
    "name",
    [
        "idd",
        "iddq",
        "Ids",
        "Id_sat",
        "rise_time",
        "lock_time",
        "die_temp",
        "x1",
        "xs",
        "tx",
        "rx",
        "offset_x",
        "x_axis",
        "test1",
        "binning_voltage",
        "serial_clk_freq",
        "headroom",
        "wafer_thickness",
        "vth_shift",
        "passband_ripple",
        "gain_error",
    ],
)
def test_a_test_may_sound_like_bookkeeping(name):
    assert role_of(name) is None


@pytest.mark.parametrize("header", ["vref,Id,result", "Ic,Id [uA],pass", "x,y,label"])
def test_fractions_show_a_test_under_a_doubtful_name(tmp_path, header):
    assert_reference(read(tmp_path, f"{header}\n" + lines("{vref},{idd},{result}")))


@pytest.mark.parametrize(
    "cell", ["{n}", "{site}", "{bin}", "{bad}", "17000000{n:02}", "3.3", "", "note {n}", "{n:03}0"]
)
def test_values_show_what_is_no_test_under_any_name(tmp_path, cell):
    text = "extra,vref,idd,result\n" + lines(cell + ",{vref},{idd},{result}")
    assert_reference(read(tmp_path, text))


def test_whole_numbers_can_be_a_test(tmp_path):
    text = "freq,idd,result\n" + lines("{scrambled},{idd},{result}")
    assert names(read(tmp_path, text)) == ["freq", "idd"]


def test_named_tests_override_roles(tmp_path):
    assert names(read(tmp_path, CLEAN, tests=["IDD", "chip_id"])) == ["idd", "chip_id"]


@pytest.mark.parametrize(
    "text",
    [
        "vref,idd,result\n" + lines("{vref},{idd} uA,{result}"),
        CLEAN + "0,1.2,SKIP,fail\n" * 200,
    ],
    ids=["units in cells", "mostly words"],
)
def test_words_do_not_make_a_test_disappear(tmp_path, text):
    with pytest.raises(InputError, match=r"column 'idd'.*not a number"):
        read(tmp_path, text)


def test_a_row_for_each_test_is_refused(tmp_path):
    text = "chip,test,value,result\n" + lines("{n},vref,{vref},{result}\n{n},idd,{idd},{result}")
    with pytest.raises(InputError, match="a row for each test"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("µA", "UA", True),
        ("v", "Volts", True),
        ("kΩ", "KOhm", True),
        ("MHZ", "MHz", True),
        ("mV", "MV", True),
        ("mV", "V", False),
        ("mΩ", "MΩ", False),
    ],
)
def test_spellings_of_units(one, other, same):
    assert same_unit(one, other) is same


@pytest.mark.parametrize(
    ("name", "values", "what"),
    [
        ("steps", np.where(FAILS_VREF, 1, 2), "a count of tests run"),
        ("steps", np.where(FAILS_VREF, 14, 90), "a count of tests run"),
        ("NUM_TEST", CHIP % 7, "a count of tests run"),
        ("HDF", FAILS_IDD.astype(int), "a flag that only bad chips raise"),
        ("HDF", np.where(FAILS_IDD, 1, np.nan), "a flag that only bad chips raise"),
        ("stopped", np.where(BAD, CHIP, np.nan), "a code that only bad chips have"),
        ("t", 1.7e12 + np.cumsum(NOISE[2]).round(3) * 1000, "a time"),
        ("probability", NOISE[2], "chipqa's own output"),
    ],
)
def test_what_gives_the_label_away_or_measures_nothing(tmp_path, name, values, what):
    chips = read_lots(tmp_path, lot(**{name: values}))
    assert names(chips) == ["vref", "idd"]
    assert f"{name} ({what})" in chips.reading.notes[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("freq", (1000 + 20 * NOISE[2] - 500 * FAILS_VREF).round()),
        ("trimmed", (NOISE[2] > 0.5).astype(int)),
        ("clock", 2.4e9 + (NOISE[2] * 1e4).round()),
        ("threshold", NOISE[2]),
        ("lock_time", np.where(NOISE[2] > 0.5, 1e308, -1e308)),
    ],
)
def test_measurements_that_look_like_those(tmp_path, name, values):
    assert names(read_lots(tmp_path, lot(**{name: values}))) == ["vref", "idd", name]


def logged_test(title, values, unit=None, limits=(None, None)):
    """Whether a column, as an STDF file gives it, is a test."""
    spec = TestSpec("10", unit, *limits, title)
    test = Column(spec, pa.chunked_array([1.0 * values]), is_stdf_test=True)
    label = Column(TestSpec("result"), pa.chunked_array([np.where(BAD, "fail", "pass")]))
    table = Table("lot.stdf", [test, label], range(len(CHIP)))
    return not propose([table], Clues(ReadOptions())).non_tests


UNIX_TIMES = np.float32(1.7e9 + 5 * CHIP).astype(float)


@pytest.mark.parametrize(
    ("title", "values", "unit", "limits", "is_test"),
    [
        ("stamp", UNIX_TIMES, None, (None, None), False),
        ("", UNIX_TIMES, "s", (0, 4e9), False),
        ("lot clock", np.cumsum(NOISE[2]), "s", (0, 1e6), False),
        ("TEST_TIME", NOISE[2], "s", (None, None), False),
        ("SITE_NUM", 0 * CHIP, None, (0, 0), False),
        ("ECID", CHIP * 7919 % 10007, None, (0, 65535), False),
        ("start time", NOISE[2], "s", (0, 1), True),
        ("lock time", NOISE[2], "s", (None, None), True),
        ("device id", 0 * CHIP + 66, None, (66, 66), True),
        ("osc", UNIX_TIMES, "Hz", (1e9, 2e9), True),
    ],
)
def test_what_an_stdf_file_logs_as_a_test(title, values, unit, limits, is_test):
    assert logged_test(title, values, unit, limits) is is_test


def decided(**columns):
    return lot(
        decision=np.where(BAD, "reject", "accept"),
        reason=np.where(BAD, "below_threshold", "above_threshold"),
        probability=np.where(BAD, 0.1, 0.9) + NOISE[2] / 20,
        threshold=np.where(CHIP < 30, 0.5, 0.6),
        **columns,
    )


def test_chipqas_own_decisions_are_neither_label_nor_tests(tmp_path):
    with pytest.raises(InputError, match="says which chips were good"):
        read_lots(tmp_path, decided(result=None))
    chips = read_lots(tmp_path, decided(result=np.where(CHIP % 5, "pass", "fail")))
    assert (chips.truth.column, names(chips)) == ("result", ["vref", "idd"])


def test_a_testers_own_decision_is_a_label(tmp_path):
    text = lot(result=None, decision=np.where(BAD, "reject", "accept"))
    np.testing.assert_array_equal(read_lots(tmp_path, text).good, ~BAD)
