import pytest

from service.errors import InputError
from service.tables.names import role_of
from service.tables.units import same_unit
from tests.tables.samples import CLEAN, assert_reference, lines, names, read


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
