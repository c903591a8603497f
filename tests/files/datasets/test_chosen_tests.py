import pytest

from chipqa.core.errors import InputError
from tests.files.lots import CHIP, NOISE, limits_of, lot, read_lots

LOT = lot(**{"temp [C]": 20 + NOISE[2]}, supply=3.3, site=CHIP % 4, test_time=NOISE[2])
STATED = {"vref": (1.1, 1.3), "idd": (100, 520), "temp": (None, None)}


def test_tests_that_are_not_named_keep_their_limits(tmp_path):
    chips = read_lots(tmp_path, LOT, tests=["site", "IDD"])
    assert limits_of(chips) == {"vref": (1.1, 1.3), "idd": (100, 520), "site": (None, None)}
    assert (list(limits_of(chips)), chips.reading.named) == (
        ["vref", "idd", "site"],
        ("site", "idd"),
    )


def test_an_excluded_test_is_not_even_read(tmp_path):
    chips = read_lots(tmp_path, lot(gain=("open", 2, 1)), exclude=["GAIN", "vref"])
    assert limits_of(chips) == {"idd": (100, 520)}


@pytest.mark.parametrize(
    ("rows", "changed", "sides"),
    [
        ("VREF,1.0,1.4", {"vref": (1.0, 1.4)}, {"vref low", "vref high"}),
        ("idd,-10,", {"idd": (-10, 520)}, {"idd low"}),
        ("idd,none,inf", {"idd": (None, None)}, {"idd low", "idd high"}),
        ("temp (C),,2.5e1\n\n,,", {"temp": (None, 25)}, {"temp high"}),
        ("supply,3", {"supply": (3, None)}, {"supply low"}),
        ("test_time,,1", {"test_time": (None, 1)}, {"test_time high"}),
        ("site,,", {}, set()),
    ],
)
def test_given_limits(tmp_path, rows, changed, sides):
    chips = read_lots(tmp_path, LOT, limits=f"test,low,high\n{rows}\n")
    assert limits_of(chips) == STATED | changed
    assert set(map(" ".join, chips.reading.settled)) == sides


@pytest.mark.parametrize(
    "limits",
    ["test,low,high\niq,,0.42mA", "test,high\niq,420", "test,low,high,unit\niq,,0.42,mA"],
)
def test_given_limits_are_converted_to_the_unit_of_the_scores(tmp_path, limits):
    chips = read_lots(tmp_path, lot(**{"iq [uA]": 300 + NOISE[2]}), limits=limits)
    assert limits_of(chips)["iq"] == (None, 420)


def test_given_limits_as_a_spreadsheet_saves_them(tmp_path):
    text = "Limits, rev C;;;\r\nUSL;Note;Test Name;LSL\r\n1,25;tighter;vref;1,15\r\n"
    assert limits_of(read_lots(tmp_path, LOT, limits=text))["vref"] == (1.15, 1.25)


def test_given_limits_settle_what_the_file_gets_wrong(tmp_path):
    text = lot(gain=(NOISE[2], 2, 1))
    assert limits_of(read_lots(tmp_path, text, limits="test,low,high\ngain,0,"))["gain"] == (0, 1)


def test_limits_may_be_given_for_an_excluded_test(tmp_path):
    chips = read_lots(tmp_path, LOT, limits="test,low,high\nidd,0,1\n", exclude=["idd"])
    assert list(limits_of(chips)) == ["vref", "temp"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["vdd"]}, "--exclude names 'vdd', but lot0.csv has no column"),
        ({"exclude": ["result"]}, "is the label"),
        ({"exclude": ["idd"], "tests": ["idd"]}, "both name idd"),
        ({"exclude": ["idd", "vref", "temp", "supply"]}, "found no test"),
        ({"limits": "vref,1,2\n"}, "no header with the columns test, low and high"),
        ({"limits": "test,low,high\n"}, "names no test"),
        ({"limits": "test,low,high\nvdd,1,2\n"}, "limits.csv, line 2 names 'vdd'"),
        ({"limits": "test,low,high\nvref,one,2\n"}, "line 2: 'one'"),
        ({"limits": "test,low,high\nvref,inf,2\n"}, "line 2: 'inf'"),
        ({"limits": 'test,low,high\nvref,1,"1,250"\n'}, "line 2: '1,250'"),
        ({"limits": "test,low,high\nvref,1,1,1,3\n"}, "line 2 does not have one value"),
        ({"limits": "test,low,high\nvref,1.4,\n"}, "above its high limit"),
        ({"limits": "test,low,high\nvref,1,2\nVref,1,3\n"}, "line 3 .* a second time"),
        ({"limits": "test,low,high\nsite,0,3\n"}, "site, which seems to be a site"),
        ({"limits": "test,low,high,unit\ntemp,0,300,K\n"}, "in K, but the test is in C"),
        ({"limits": "test,low,high\ntemp,0,3mV\n"}, "in mV, but the test is in C"),
        ({"limits": "test,floor,high\nvref,1,2\n"}, "no header with the columns"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_lots(tmp_path, LOT, **options)
