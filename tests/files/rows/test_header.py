import numpy as np
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from tests.files.samples import BODY, CLEAN, assert_reference, lines, names, read, save
from tests.files.scoring import to_score

HEADER = "chip_id,vref,idd,result\n"
PREAMBLES = [
    "Final test\n\n",
    "sep=,\n",
    "# made by tester 7, rev 2\n",
    "Lot,4471\nWafer,3\nTemp,25.5\n",
    "Lot,4471,,\nOperator,Ann,,\n,,,\n",
    "Lot,4471,Wafer,3\n",
    "Lot: L4471, Handler: H2, Program: LDO, Rev: C\n",
    "Lot,Wafer,Operator,Date\nL4471,3,Ann,2024-03-01\n\n",
    "Tested,80\nPass,53,66.3%\nFail,27,33.7%\n",
    "Bin,Name,Count\n1,Pass,53\n2,Fail,27\n\n",
    "Test,Low,High,Unit\nvref,1.1,1.3,V\nidd,100,520,uA\n\n",
    ",Electrical,,\n",
    "Identity,Electrical,Electrical,Verdict\n",
    '6" wafer\n',
    "2024-03-01 10:15:00\n4471\n",
    "".join(f"Setting {n}: {n}.5\n" for n in range(300)),
    "".join(f"setting{n},{n}.5\n" for n in range(300)),
]


@pytest.mark.parametrize("preamble", PREAMBLES, ids=lambda text: text[:24])
def test_a_preamble_changes_nothing(tmp_path, preamble):
    chips = read(tmp_path, preamble + CLEAN)
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref"), TestSpec("idd")]
    path = save(tmp_path, preamble + HEADER + "A1,1.2,300,pass\n" * 3)
    few = to_score([path], ["idd"])
    assert (few.ids.tolist(), few.scores.tolist()) == (["A1"] * 3, [[300]] * 3)


@pytest.mark.parametrize(
    "footer",
    [
        "Total,96.2,24152.1,\n",
        "\nMean,1.2,301.9,\nStd Dev,0.02,40.1,\n",
        "End of data\n",
        "[Summary]\nTest,Min,Max,Mean\nvref1,1.1,1.3,1.2\n",
        "Summary\nPass,53\nFail,27\nYield: 66%\n",
        ",,,\n   \n",
        "\x1a",
    ],
)
def test_a_footer_is_no_chip(tmp_path, footer):
    assert_reference(read(tmp_path, CLEAN + footer))
    assert len(to_score([tmp_path / "chips.csv"], ["idd"]).ids.tolist()) == 80


def test_chips_that_start_like_a_footer_are_kept(tmp_path):
    assert_reference(read(tmp_path, "operator,vref,idd,pass\n" + lines("Max,{vref},{idd},{good}")))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "Unit,V,uA,\nLSL,1.1,,\nUSL,1.3,520,\n" + BODY,
        HEADER + ",[V],(uA),\nUpper Limit,1.3,520,\nLower Limit,1.1,none,\n" + BODY,
        HEADER + ",-,-,\nUnits,V,uA,P/F\nTest#,100,110,\nMin,1.1 V,-inf,\nMax,1.3V,520,\n" + BODY,
        "LoLimit,1.1,,\nHiLimit,1.3,520,\nchip_id,vref (V),idd[uA],result\n" + BODY,
        "vref,idd,result\nV,uA,\n1.1,,LSL\n1.3,520,USL\n" + lines("{vref},{idd},{result}"),
        "Nr;vref;idd;Ergebnis\nEinheit;V;uA\nUGW;1,1\nOGW;1,3;520\n"
        + lines("{n};{vref_de};{idd_de};{result}"),
        "Chip ID    vref    idd  result\nUnit          V     uA\nLSL         1.1\n"
        "USL         1.3    520\n------- ------- ------  ------\n"
        + lines("{n:<7} {vref:>7} {idd:>6}  {result}"),
    ],
    ids=range(7),
)
def test_units_and_limits(tmp_path, text):
    chips = read(tmp_path, text)
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref", "V", 1.1, 1.3), TestSpec("idd", "uA", None, 520)]


def test_a_lots_extremes_are_not_limits(tmp_path):
    chips = read(tmp_path, HEADER + "Min,1.15,200,\nMax,1.25,400,\nMean,1.2,300,\n" + BODY)
    assert chips.tests == [TestSpec("vref"), TestSpec("idd")]


def test_a_full_row_of_units_is_not_the_header(tmp_path):
    chips = read(tmp_path, HEADER + "#,mV/K,cycles,P/F\n" + BODY)
    assert chips.tests == [TestSpec("vref", "mV/K"), TestSpec("idd", "cycles")]


def test_nanoamperes_are_not_a_missing_unit(tmp_path):
    assert read(tmp_path, HEADER + ",V,nA,\n" + BODY).tests[1].unit == "nA"


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        ("chip_id,1000,1010,result\n" + lines("A{n},{vref},{idd},{result}"), ["1000", "1010"]),
        ("1000,1010,pass\n" + lines("{vref},{idd},{good}"), ["1000", "1010"]),
        (",vref,idd,result\n" + BODY, ["vref", "idd"]),
        ("a,v,c\n" + lines("{vref},{idd},{good}"), ["a", "v"]),
        ("unit,min,max,ok\n" + BODY, ["min", "max"]),
        (
            "Idd (sleep),Idd (run),pass\n" + lines("{vref},{idd},{result}"),
            ["Idd (sleep)", "Idd (run)"],
        ),
        ("# vref idd pass\n" + lines("{vref} {idd} {good}"), ["vref", "idd"]),
        (HEADER + BODY.replace("\n41,", "\n" + HEADER + "41,"), ["vref", "idd"]),
        ("Lot,L1,\nRange,1010,result\n" + lines("{vref},{idd},{result}"), ["Range", "1010"]),
        ("Lot,L1\nms,V,result\n" + lines("{vref},{idd},{result}"), ["ms", "V"]),
        ("Yield,97.5,,\nFail,0,,\nName,y,a,b\n" + lines("x,{good},{vref},{idd}"), ["a", "b"]),
        ("corner,a,b,ok\n" + lines("Max,{vref},{idd},{good}").replace("Max", "Min", 9), ["a", "b"]),
        (BODY, ["test1", "test2"]),
        ("Lot 4471\n" + BODY, ["test1", "test2"]),
        (lines("LOT-A,SN{n},{vref},{idd},{result}"), ["test1", "test2"]),
        (lines("{good},{vref},{idd}"), ["test1", "test2"]),
        (lines("{n},{site},{vref},{idd},{result}"), ["test1", "test2"]),
        (lines("{n},{vref},{idd},{bin},{result}"), ["test1", "test2"]),
    ],
    ids=range(18),
)
def test_headers_and_their_absence(tmp_path, text, tests):
    chips = read(tmp_path, text)
    assert_reference(chips)
    assert names(chips) == tests


@pytest.mark.parametrize("first", ["A0,,,fail", "A0,NA,NA,", "0,-,-,fail", ",,,fail", "A0,,,"])
def test_an_unmeasured_first_chip_is_a_chip(tmp_path, first):
    chips = to_score([save(tmp_path, f"{HEADER}{first}\n{BODY}")], ["vref", "idd"])
    assert len(chips.ids.tolist()) == 81
    assert np.isnan(chips.scores[0]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "A0,ERR,ERR,fail\n" + BODY, "line 2, column 'vref': 'ERR'"),
        (HEADER + "A0,ERR,ERR,\n" + BODY, "line 2, column 'vref': 'ERR'"),
        (HEADER + "0,1.2\n" + BODY, "line 2: 2 values"),
        (HEADER + "LSL,1.1,low,\n" + BODY, "line 2, column 'idd': 'low'"),
        (HEADER + "LSL,1.3,,\nUSL,1.1,,\n" + BODY, "above its high limit"),
        ("vref [V],idd,result\nmV,uA,\n" + lines("{vref},{idd},{result}"), "two units"),
        ("1.2,300\n" + lines("{vref},{idd},{good}"), "line 1: 2 values"),
        ("1.2,open,0\n" + lines("{vref},{idd},{good}"), "line 1, .*'open'"),
        ("open,open,0\n" + lines("{vref},{idd},{good}"), "line 1, .*'open'"),
        (HEADER + lines("{n},{vref_de},{idd_de},{result}"), "line 2: 6 values"),
        (CLEAN + "chip_id,idd,vref,result\n" + lines("{n},{idd},{vref},{result}"), "line 82"),
        (CLEAN + "A81\n", "line 82: 1 value"),
        (HEADER, "no chips"),
        (CLEAN.replace("pass", "**pass**", 1), "line 2, column 'result'"),
    ],
    ids=range(14),
)
def test_no_chip_is_mistaken_for_layout(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("count", range(1, 5))
def test_a_file_cut_off_in_its_heading_has_no_chips(tmp_path, count):
    marked = ["Unit,V,uA,\n", "LimitL,1.1,100,\n", "LimitU,1.3,520,\n", "Bias 1,1mA,5V,\n"]
    with pytest.raises(InputError, match="has no chips"):
        to_score([save(tmp_path, "Sort\n" + HEADER + "".join(marked[:count]))], ["vref", "idd"])
