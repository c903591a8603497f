import contextlib
import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from tests.files.samples import CLEAN, INPUTS, assert_reference, lines, names, read, save
from tests.files.scoring import to_score

scores = st.none() | st.floats(-1e6, 1e6).map(lambda x: round(x, 5))


@settings(max_examples=80)
@given(
    rows=st.lists(st.tuples(scores, scores, st.sampled_from(["pass", "FAIL"])), max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(range(4)),
    preamble=st.booleans(),
    trailing=st.booleans(),
    blank=st.none() | st.integers(0, 12),
    pad=st.sampled_from(["", " "]),
)
def test_however_it_is_saved_every_chip_comes_back(
    tmp_path_factory,
    rows,
    delimiter,
    mark,
    encoding,
    line_end,
    quoting,
    order,
    preamble,
    trailing,
    blank,
    pad,
):
    rows = [*rows, (1.5, -2.25, "pass")]
    table = [["Chip ID", "Vref [V]", "IDD (µA)", "Result"]] + [
        [f"A{n}", *("" if x is None else f"{x:.5f}".replace(".", mark) for x in row[:2]), row[2]]
        for n, row in enumerate(rows)
    ]
    table = [[pad + row[n] + pad for n in order] + [""] * trailing for row in table]
    if blank is not None:
        table.insert(blank, [""] * (blank % 5))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([["Datalog"], ["Lot", "4471"]] * preamble + table)
    path = save(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))

    chips = to_score([path], ["vref", "idd"], units=["V", "uA"])
    assert chips.ids.tolist() == [f"A{n}" for n in range(len(rows))]
    np.testing.assert_array_equal(chips.scores, np.array([row[:2] for row in rows], float))
    assert chips.truth.good.tolist() == [row[2] == "pass" for row in rows]


@settings(max_examples=100)
@given(
    name=st.sampled_from(["tester_export.csv", "german_excel.csv", "headerless_bom.csv"]),
    edits=st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), st.binary(max_size=2))),
    length=st.integers(0, 400),
)
def test_damage_is_never_a_crash(tmp_path_factory, name, edits, length):
    content = bytearray((INPUTS / name).read_bytes()[:length])
    for start, size, new in edits:
        content[start : start + size] = new
    with contextlib.suppress(InputError):
        chips = read(tmp_path_factory.getbasetemp(), bytes(content))
        assert not np.isnan(chips.scores).all(axis=1).any()
        assert chips.good.any()


@pytest.mark.parametrize(
    "text",
    [
        "chip_id vref idd result\n" + lines("{n} {vref} {idd} {result}"),
        "chip_id vref [V] idd [uA] result\n" + lines("{n} {vref_de} {idd_de} {result}"),
        "Chip ID   vref   idd   Test Result\n" + lines("{n:7}   {vref}   {idd}   {result}"),
        "chip_id\t\tvref\tidd\tresult\n" + lines("{n}\t\t{vref}\t{idd}\t{result}"),
        "chip_id , vref , idd , result\n" + lines('{n} , "{vref}" , {idd} , "{result}"'),
        "note\tvref\tidd\tresult\n" + lines("lot 7, wafer 3\t{vref}\t{idd}\t{result}"),
        "time,vref,idd,result\n" + lines("1 Mar 2024 10:00,{vref},{idd},{result}"),
        "note,vref,idd,result\n" + lines('"a, b\nc",{vref},{idd},{result}'),
        "time                 vref    idd    result\n"
        + lines("2024-03-01 10:00:00  {vref}  {idd}  {result}"),
        "| vref | idd | result |\n|---|---|---|\n" + lines("| {vref} | {idd} | {result} |"),
    ],
    ids=range(10),
)
def test_gaps_and_quotes(tmp_path, text):
    chips = read(tmp_path, text)
    assert_reference(chips)
    assert names(chips) == ["vref", "idd"]


def test_a_blank_among_aligned_values_shifts_nothing(tmp_path):
    text = "id   vref    idd  result\n" + lines("{n:2} {vref:>6} {idd:>6}  {result}")
    path = save(tmp_path, text + "81         300.5  fail\n82 1.2000         fail\n")
    chips = to_score([path], ["vref", "idd"])
    np.testing.assert_array_equal(chips.scores[-2:], [[np.nan, 300.5], [1.2, np.nan]])
    with pytest.raises(InputError, match="line 82"):
        read(tmp_path, text + "81 1.2000\n")


@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,1.2,300", "3 values"),
        ("9,1,2,300,pass", "5 values"),
        ("9,1.2,3OO,pass", "column 'idd': '3OO' is not a number"),
        ("9,1.2,1_0,pass", "'1_0' is not a number"),
        ('9,1.2,"1,234",pass', "could mark decimals or thousands"),
        ("9,1.2,300,pas", "column 'result': 'pas' is neither"),
        ('"9,1.2,300,pass\n10,1.2,300,pass\n11",1.2,300,pass', "quotation mark"),
        ('9,1.2,300,"pass', "quotation mark"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, row, message, far):
    before = CLEAN + "\n" * far + lines("{n},{vref},{idd},{result}") * 20 * far
    line = before.count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}\\b.*{message}"):
        read(tmp_path, f"{before}{row}\n10,1.2,300,pass\n")


@pytest.mark.parametrize("row", ["9,pass,300,", "9,pass,1,2,300,"])
def test_a_trailing_separator_hides_no_ragged_row(tmp_path, row):
    with pytest.raises(InputError, match="line 82"):
        read(tmp_path, "id,result,vref,idd,\n" + lines("{n},{result},{vref},{idd},") + row)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,500"], [1.234, 2.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1.234,5", "999,5", "1.234.567"], [1234.5, 999.5, 1234567]),
        (["1,234.5", "1 234.5", "1'234.5"], [1234.5] * 3),
        (["\u22121,5", "+2,5E-3", "1\xa0234,5"], [-1.5, 0.0025, 1234.5]),
        (["1.234", "998,5"], None),
        (["1,234", "998.5"], None),
    ],
)
def test_decimal_marks(tmp_path, cells, expected):
    path = save(
        tmp_path, "\ufeffid;f\n" + "".join(f"A{n};{cell}\n" for n, cell in enumerate(cells))
    )
    if expected:
        assert to_score([path], ["f"]).scores[:, 0].tolist() == expected
    else:
        with pytest.raises(InputError, match=r"line 2.*decimals or thousands"):
            to_score([path], ["f"])


def test_thousands_beside_decimal_commas_are_not_read_as_fractions(tmp_path):
    with pytest.raises(InputError, match="decimals or thousands"):
        to_score([save(tmp_path, "v;f\n1,5;998\n1,6;1.002\n")], ["f"])
