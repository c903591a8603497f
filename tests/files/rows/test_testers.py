"""Headings in the manner of several makes of tester, over the same simulated chips."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.numbers import numbers
from chipqa.files.sources import read_tables
from tests.files.samples import BODY, CLEAN, assert_reference, lines, read, save

HEADER = "chip_id,vref,idd,result\n"
BINNED = lines("{n},{bin},{vref},{idd}")
LAYOUTS = {
    "tags in every bookkeeping column": "CTA,\nDevice Name,LDO,\n[Summary]\nBin,Name,Count,Share\n"
    "1,PASS,53,66.3\n[Data]\nIndex_No,Site_No,SW_Bin,QR_Code,Test_Time,vref,idd,\n"
    "Unit,Unit,Unit,Unit,Unit,V,uA,\nMin,Min,Min,Min,Min,1.1,100,\nMax,Max,Max,Max,Max,1.3,520,\n"
    + lines(" {n},{site},{bin},None,4.1{site},{vref},{idd},"),
    "ids -1 and 0, then units": "Dut_No,Dut_Pass,SW_Bin,Test_Time,vref,idd\n-1,TRUE,-1,-1,1.1,100\n"
    "0,FALSE,0,0,1.3,520\n,,,,V,uA\n" + lines("{n},{result},{bin},4.1{site},{vref},{idd}"),
    "ids -1.0 and 0.0": ",Dut_No,Bin,vref,idd\n,-1.0,-1.0,1.1,100\n,0.0,0.0,1.3,520\n,,,V,uA\n"
    + lines(",{n}.0,{bin}.0,{vref},{idd}"),
    "no ids":
    "SITE_NUM,PART_ID,SOFT_BIN,vref,idd\n,,,V,uA\n,,,1.1,100\n,,,1.3,520\n# end of limits\n"
    + lines("{site},P{n},{bin},{vref},{idd}"),
    "high first, units beside the ids":
    "Spreadsheet,Format\nLot ID:,9H1\n,,1.01.01,1.01.02\n,,vref,idd\n"
    ",,no load,Vin = 26V\n,,1.3   ,520   \n,,1.1   ,100   \nSerial#,Bin#, V, uA\n" + BINNED,
    "ids last": "Test Name,,vref,idd\nTest Number,,1.1,1.2\nLower Limit,,1.1,100\n"
    "Upper Limit,,1.3,520\nUnits,,V,uA\n\nSerial #,Bin\n" + BINNED,
    "captions in the second column":
    ",Item Name,vref,idd\n,Bias1,IC=1mA,VCE=5V\n,Min Limit,1.1,100\n"
    ",Max Limit,1.3,520\n,Limit Units,V,uA\nSerial,Bin,,\n" + BINNED,
    "conditions and statistics":
    "Item Name,,vref,idd\nForce1,,1mA,5V\nDelay,,2.5,40\nMin Limit,,1100mV,0.1mA\n"
    "Max Limit,,1.3V,520u\nLimit Units,,V,uA\nMin Result,,1.15,200\nMax Result,,1.25,400\n"
    "Average,,1.2,300\nSerial,Bin,,\n" + BINNED,
    "ids first":
    "No,Bin,Electrical,\n,,vref,idd\n,,1000,1010\n,,V,uA\nLSL,,>1.1,>=100\nUSL,,<1.3,≤520\n"
    + BINNED,
    "ids 0 and 0": "No,Bin,vref [V],idd [uA]\n0,0,1.1,100\n0,0,1.3,520\n"
    + lines("1{n},{bin},{vref},{idd}"),
    "dashes for ids": "No,Bin,vref [V],idd [uA]\n-,-,1.1,100\n-,-,1.3,520\n" + BINNED,
    "test numbers, then bare limits":
    "No,Bin,vref [V],idd [uA]\n,,1000,1010\n,,1.1,100\n,,1.3,520\n" + BINNED,
    "limits above": ",Low,1.1,100\n,High,1.3,520\nNo,Bin,vref [V],idd [uA]\n" + BINNED,
    "a footer of bins": "No,Bin,vref,idd\nUnit,,V,uA\nLSL,,1.1,100\nUSL,,1.3,520\n" + BINNED
    + "\n--------\nBin,Count\n1,53\n2,27\nRange,,0.1,200\nEnd time: 10:15\n",
}  # fmt: skip


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tests_units_and_limits(tmp_path, layout, delimiter):
    label = "SW_Bin" if "Dut_Pass" in LAYOUTS[layout] else None
    chips = read(tmp_path, LAYOUTS[layout].replace(",", delimiter), label=label, accept="1")
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref", "V", 1.1, 1.3), TestSpec("idd", "uA", 100, 520)]
    assert len(read_tables([tmp_path / "chips.csv"])[0][0]) == 80


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_few_chips_are_enough(tmp_path, layout, count):
    (whole,), _ = read_tables([save(tmp_path, LAYOUTS[layout])])
    text = "".join(LAYOUTS[layout].splitlines(keepends=True)[: whole.lines[count - 1]])
    (few,), _ = read_tables([save(tmp_path, text)])
    assert list(few.lines) == list(whole.lines[:count])
    assert [column.spec for column in few.columns] == [column.spec for column in whole.columns]


@pytest.mark.parametrize(
    ("unit", "limit", "expected"),
    [
        ("", "1250mV", ("V", 1.25)),
        ("", "99.00uA", ("A", 99e-6)),
        ("", "99 µA", ("A", 99e-6)),
        ("", "250.0NA", ("A", 250e-9)),
        ("", "10MA", ("A", 0.01)),
        ("", "365.0mOHM", ("ohm", 0.365)),
        ("", "0.2MOHM", ("ohm", 2e5)),
        ("", "1500MOHM", ("ohm", 1.5)),
        ("", "1.5kΩ", ("ohm", 1500)),
        ("", "20mR", ("ohm", 0.02)),
        ("", "2.5MHz", ("Hz", 2.5e6)),
        ("", "12pF", ("F", 12e-12)),
        ("", "1e3ms", ("s", 1)),
        ("", "-3dB", ("dB", -3)),
        ("", "5%", ("%", 5)),
        ("", "50.00-", (None, 50)),
        ("", "1.5K", (None, 1500)),
        ("K", "300K", ("K", 300)),
        ("mV", "1.25V", ("mV", 1250)),
        ("uA", "500nA", ("uA", 0.5)),
        ("mV/K", "3mV/K", ("mV/K", 3)),
    ],
)
def test_a_limit_with_a_unit(tmp_path, unit, limit, expected):
    text = f"{HEADER}Unit,{unit},A,\nLimitU,{limit},,\n{BODY}"
    spec = read_tables([save(tmp_path, text)])[0][0].column("vref").spec
    assert (spec.unit, spec.high_limit) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "Unit,V,A,\nLimitU,5mA,,\n" + BODY, "line 3.*the limit is in mA"),
        (HEADER + "LimitU,5 or so,,\n" + BODY, "line 2.*not a number"),
        (HEADER + "Floor,1.1,100,\nCeiling,1.3,520,\n" + BODY, "lines 2 and 3.*may be limits"),
        (HEADER + "Ceiling,1.3,520,\nLSL,1.1,100,\n" + BODY, "lines 2 and 3.*may be limits"),
        (HEADER + "-1,1.1,520,\n0,1.3,100,\n" + BODY, "lines 2 and 3.*may be limits"),
        (HEADER + "USL,1.3,,\n" + BODY + HEADER + "USL,1.4,,\n" + BODY, "line 84: the row 'USL'"),
        ("No,Bin,vref,idd\n" + BINNED + "Wafer,2\n" + BINNED, "line 82: the row 'Wafer'"),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_tables([save(tmp_path, text)])


@pytest.mark.parametrize(
    "text",
    [
        "x,vref,idd,result\n-1,1.1,100,fail\n0,1.3,520,fail\n" + BODY,
        HEADER + "0,1.1,100,fail\n1,1.3,520,fail\n" + BODY,
        "vref,idd,result\n1.19,300,\n1.2,301,\n" + lines("{vref},{idd},{result}"),
        HEADER + "golden,1.2,300,pass\nsilver,1.2,301,pass\n" + BODY,
    ],
    ids=range(4),
)
def test_chips_are_not_taken_for_limits(tmp_path, text):
    (table,), _ = read_tables([save(tmp_path, text)])
    assert (len(table), table.column("vref").spec) == (82, TestSpec("vref"))


def test_failed_chips_with_barcodes_are_no_remarks(tmp_path):
    text = "serial,bin,vref,idd\nQXZ7,4,1.5\n" + lines("KL{scrambled},{bin},{vref},{idd}")
    assert len(read(tmp_path, text + "WRT9,4,1.6", accept="1").good) == 82


@pytest.mark.parametrize(
    ("preamble", "lot", "wafer"),
    [
        ("Lot number,L77\nWafer number,14\n", "L77", "14"),
        ("LOT_ID:TT803.03\nWAFER_ID:07\n", "TT803.03", "07"),
        ("Lot: L4471, Handler: H2, Wafer: 3\n", "L4471", "3"),
        ("Lot,4471,Wafer,3\n", "4471", "3"),
        ("Lot No.,,GAL 2,\nWafer size,6\n", "GAL 2", None),
        ("LotID,GAL-LOT\n", "GAL-LOT", None),
        ("Lot,Wafer,Operator\nL4471,3,Ann\n\n", "L4471", "3"),
        ("# lot = A1   wafer = 2\n", "A1", "2"),
        ("Lot ID:,,Date:,2024-03-01\nSublot,5\nSlot,4\nLot summary\nWafer ID,\n", None, None),
        ("Lot ID,,Date,2024-03-01\nLot size,25\n", None, None),
    ],
)
def test_the_lot_and_wafer_of_a_preamble(tmp_path, preamble, lot, wafer):
    (table,), _ = read_tables([save(tmp_path, preamble + CLEAN)])
    assert (table.lot, table.wafer) == (lot, wafer)


@pytest.mark.parametrize(("end", "row"), [("", "81,fail,1.2"), (",", "81,fail,1.2,")])
def test_only_a_failed_chips_row_may_end_early(tmp_path, end, row):
    text = f"id,result,vref,idd{end}\n" + lines("{n},{result},{vref},{idd}" + end)
    assert read(tmp_path, text + row).scores[-1, 0] == 1.2
    with pytest.raises(InputError, match="line 82: 3 values"):
        read(tmp_path, text + row.replace("fail", "pass"))


@pytest.mark.parametrize(
    ("low", "high", "limits"),
    [("LSL", "USL", (1.1, 1.3)), ("Min", "Max", (None, None)), ("Low", "High", (None, None))],
)
def test_limits_below_the_chips_are_told_from_their_extremes(tmp_path, low, high, limits):
    chips = read(tmp_path, f"{HEADER}{BODY}{low},1.1,100,\n{high},1.3,520,\n")
    assert_reference(chips)
    assert (chips.tests[0].low_limit, chips.tests[0].high_limit) == limits


def test_bare_limits_among_bare_conditions(tmp_path):
    rows = ",,5,1000.5\n,,1.1,100\n,,1.2,300\n,,1.3,520\n,,25,25\n"
    (table,), _ = read_tables([save(tmp_path, "No,Bin,vref,idd\n" + rows + BINNED)])
    assert len(table) == 80
    assert table.column("idd").spec == TestSpec("idd", None, 100, 520)


def test_tests_may_be_named_by_numbers_with_a_point(tmp_path):
    chips = read(tmp_path, "No,Bin,1.1,1.2\nLSL,,1.1,100\nUSL,,1.3,520\n" + BINNED, accept="1")
    assert chips.tests == [TestSpec("1.1", None, 1.1, 1.3), TestSpec("1.2", None, 100, 520)]


PREFIXES = {"p": -12, "n": -9, "u": -6, "µ": -6, "m": -3, "": 0, "k": 3, "K": 3, "M": 6}


@settings(max_examples=30)
@given(
    scores=st.lists(st.tuples(st.integers(-9999, 9999), st.sampled_from([*PREFIXES])), min_size=1),
    unit=st.sampled_from([("", 0, ""), ("Hz", 0, ""), ("Hz", 0, "Hz"), ("kHz", 3, "Hz")]),
    gap=st.sampled_from(["", " "]),
)
def test_scores_with_a_prefix(tmp_path_factory, scores, unit, gap):
    (stated, power, written), expected = unit, []
    text = f"id,result,vref,f\nUnit,,V,{stated}\n"
    for n, (tenths, prefix) in enumerate(scores):
        text += f"{n + 1},pass,1.2,{tenths / 10}{gap}{prefix}{written}\n"
        expected.append(float(f"{tenths / 10}e{PREFIXES[prefix] - power}"))
    (table,), _ = read_tables([save(tmp_path_factory.getbasetemp(), text)])
    assert numbers(table, table.column("f")).tolist() == expected


@pytest.mark.parametrize("cell", ["1.2P", "1.2F", "1.2 mA", "1.2mm", "1,201k"])
def test_a_flag_or_another_unit_is_no_prefix(tmp_path, cell):
    with pytest.raises(InputError, match=f"line 83.*'{cell}' is not a number"):
        read(tmp_path, f'{HEADER}Unit,V,uA,\n{BODY}81,"{cell}",300,pass\n')


@pytest.mark.parametrize("sides", ["Side,>,<=,", ",Min,Max,", "Limit Min Max,≥,<,"])
@pytest.mark.parametrize("caption", ["Limit", "Judge at", ""])
def test_one_row_of_limits_and_one_of_their_sides(tmp_path, caption, sides):
    chips = read(tmp_path, f"{HEADER}{caption},1.1,520,\n{sides}\n{BODY}")
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref", None, 1.1, None), TestSpec("idd", None, None, 520)]


def test_a_limit_with_no_side_is_refused(tmp_path):
    with pytest.raises(InputError, match="whether '520' is the low or the high limit of 'idd'"):
        read(tmp_path, f"{HEADER}Limit,1.1,520,\nSide,>,,\n{BODY}")


def test_a_starred_limit_is_not_judged(tmp_path):
    chips = read(tmp_path, f"{HEADER}LSL,*1.25,>100,\nUSL,<1.3,*300.0,\n{BODY}")
    assert chips.tests == [TestSpec("vref", None, None, 1.3), TestSpec("idd", None, 100, None)]


DISC = [[abs(x) + abs(y) < 6 for x in range(-4, 5)] for y in range(-4, 5)]


@pytest.mark.parametrize("preamble", ["", "Lot: L1\nWafer: 3\n"])
@pytest.mark.parametrize(
    ("start", "gap", "bins", "off"),
    [
        ("", "", "1X", "."),
        ("", "", "17", "_"),
        ("", ",", "14", ""),
        ("{},", ",", "14", "0"),
        ("", "", "1X", " "),
        ("", " ", ["01", "0A"], "__"),
        ("RowData:", " ", ["01", "0A"], "__"),
        ("{:02}|", "", "1X", "."),
    ],
)
def test_a_wafer_map_is_named(tmp_path, preamble, start, gap, bins, off):
    rows = (
        start.format(y) + gap.join(bins[x * y % 7 == 3] if on else off for x, on in enumerate(row))
        for y, row in enumerate(DISC)
    )
    with pytest.raises(InputError, match="is a wafer map, which has bins and no scores"):
        read(tmp_path, preamble + "\n".join(rows))
