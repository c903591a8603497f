import os
import sys
from pathlib import Path

import numpy as np
import pytest

import chipqa
from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.core.specs import TestSpec
from chipqa.files.inspection import inspection
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import for_model, read_to_decide, read_to_train
from tests.files.formats.stdf.datalogs import Datalog, saved
from tests.files.samples import BODY, CLEAN, GOOD, SCORES, assert_reference, lines, read, save
from tests.files.test_files import CELLS, HEADER, workbook


def geometry(chips):
    return chips.identity["datalog"][0].geometry


def test_a_stated_wafer_overrules_the_file(tmp_path):
    log = Datalog().add(2, 30, "fffBchh2s", 8, 40, 100, 4, b"L", 0, 0, b"RU")
    paths = saved(tmp_path, log.part("a", 1).part("b", 2))
    assert geometry(read_to_train(paths)) == Geometry(
        "right", "up", "left", 2.54, 1.016, centre=(0, 0)
    )
    options = ReadOptions(layout=save(tmp_path, '[wafer]\ny_grows = "down"\ndie_width = 3', "l"))
    assert geometry(read_to_train(paths, options)) == Geometry(
        "right", "down", "left", 3, 1.016, centre=(0, 0)
    )


def test_a_model_remembers_the_wafer(tmp_path):
    path, layout = save(tmp_path, CLEAN), save(tmp_path, '[wafer]\ny_grows = "down"', "l")
    chipqa.train(path, layout=layout, degree=1, regularization=1).save(tmp_path, promote=True)
    expected = Expected.by(chipqa.load(tmp_path).artifact)
    assert geometry(read_to_decide(path, expected)) == Geometry(y_grows="down")
    assert geometry(for_model(chipqa.read(path), expected)) == Geometry(y_grows="down")
    more = ReadOptions(layout=save(tmp_path, '[wafer]\nflat = "up"', "l"))
    assert geometry(read_to_decide(path, expected, more)) == Geometry(y_grows="down", flat="up")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[wafer", "not TOML.*chipqa inspect"),
        ("[waver]", r"no table \[waver\]; there are file, rows"),
        ("[wafer]\nnotch = 1", "no key 'notch'; there are x_grows"),
        ('[wafer]\nflat = "south"', "flat cannot be 'south'.*'up', 'down'"),
        ("[wafer]\ndie_width = nan", "die_width cannot be nan"),
        ("wafer = 3", "cannot be 3"),
        ('[lot]\npattern = "("', "pattern cannot be"),
        ("[rows]\nlow = 1.5", "low cannot be 1.5"),
        ('[columns]\nvref = "tset"', "vref cannot be 'tset'"),
    ],
)
def test_a_fault_in_a_layout_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_to_train(save(tmp_path, CLEAN), ReadOptions(layout=save(tmp_path, text, "l.toml")))


NAMES = "chip_id,vref,idd,result\n"
LIMITS = "Floor,1.1,100,\nCeiling,1.3,520,\n"
LIMITED = [TestSpec("vref", None, 1.1, 1.3), TestSpec("idd", None, 100, 520)]
PLAIN = [TestSpec("vref"), TestSpec("idd")]


def read_by(folder, layout, content, **options):
    return read(folder, content, layout=save(folder, layout, "layout.toml"), **options)


@pytest.mark.parametrize(
    ("layout", "content", "tests"),
    [
        ("rows = {low = 2, high = 3}", NAMES + LIMITS + BODY, LIMITED),
        ('rows = {low = "floor", high = "CEILING"}', "Lot,1\n" + NAMES + LIMITS + BODY, LIMITED),
        ("rows.skip = [2, 3]", NAMES + LIMITS + BODY, PLAIN),
        ("rows.skip = [82, 83]", CLEAN + "9999,1.2,300,\n0,53,27,66.3%,x\n", PLAIN),
        ('rows.skip = ["golden", "Sigma 3"]', CLEAN + "Golden,1,3,pass\nSigma 3,1,2,\n", PLAIN),
        (
            'rows.skip = ["REF", "absent"]',
            NAMES + "REF,1,3,pass\n" * 2 + BODY.replace("\n41,", "\nREF,1,3,fail\n41,"),
            PLAIN,
        ),
        ('rows.skip = "Fail"', NAMES + "Fail,1.1,100,\n" + BODY, PLAIN),
        ("rows = {low = 0, high = 0}", NAMES + "LSL,1.1,,\nUSL,1.3,,\n" + BODY, PLAIN),
        ("rows = {skip = 2, first_chip = 3}", NAMES + "0,1.25,333,pass\n" + BODY, PLAIN),
        (
            "rows = {low = 2, high = 3}",
            "vref,idd,pass\n1.1,100,0\n1.3,520,0\n" + lines("{vref},{idd},{good}"),
            LIMITED,
        ),
        (
            "rows.names = [1, 2]",
            "chip,vref,idd,result\nid,hot,cold,\n" + BODY,
            [TestSpec("vref hot"), TestSpec("idd cold")],
        ),
        (
            'rows.names = 1\ncolumns.30 = "label"',
            "10,20,30\n" + lines("{vref},{idd},{good}"),
            [TestSpec("10"), TestSpec("20")],
        ),
        (
            "rows.units = 2",
            NAMES + "Maat,V,foo,\n" + BODY,
            [TestSpec("vref", "V"), TestSpec("idd", "foo")],
        ),
        ('file.delimiter = "~"', CLEAN.replace(",", "~"), PLAIN),
        ('file.encoding = "utf-32"', CLEAN.encode("utf-32"), PLAIN),
        ('file.sheets = "b"', workbook(a=[["n", "v"], *[[1, 2]] * 999], b=[HEADER, *CELLS]), PLAIN),
        (
            'columns = {die_x = "test", probe = "ignore", final = "label", result = "ignore"}',
            "die_x,idd,probe,final,result\n" + lines("{vref},{idd},{n}.5,{result},pass"),
            [TestSpec("die_x"), TestSpec("idd")],
        ),
        (
            'columns = {"column 1" = "chip_id", "column 2" = "ignore"}',
            lines("{scrambled},{n}.5,{vref},{idd},{result}"),
            [TestSpec("test1"), TestSpec("test2")],
        ),
    ],
    ids=range(18),
)
def test_what_is_stated_is_read(tmp_path, layout, content, tests):
    chips = read_by(tmp_path, layout, content)
    assert_reference(chips)
    assert chips.tests == tests


def test_a_word_skips_its_rows_however_late_they_come(tmp_path):
    rows = [f"{n},{'Golden' if n in (1, 1_500) else 'DUT'},1.2{n}1,pass\n" for n in range(1, 2_001)]
    chips = read_by(tmp_path, 'rows.skip = "golden"', "id,kind,vref,result\n" + "".join(rows))
    assert len(chips) == 1_998


def test_stated_columns_say_which_chip_a_row_is(tmp_path):
    text = "id,Teil2,Los,Scheibe,H,V,Kat,vref,result\n1,A7,L1-T2,3,4,5,6,1.5,pass\n"
    text += "2,A8,L1,3,4,6,7,1.6,pass"
    roles = 'Teil2="chip_id", Los="lot", Scheibe="wafer", H="x", V="y", Kat="bin"'
    chips = read_by(tmp_path, f"columns = {{{roles}}}\nlot.pattern = '^(L\\d+)'", text)
    assert chips.identity.describe(0) == "lot 'L1', wafer '3', x 4, y 5, chip_id 'A7'"
    assert (chips.bins.tolist(), chips.tests) == (["6", "7"], [TestSpec("vref")])


def test_later_verdicts_lots_are_shortened_too(tmp_path):
    returns = save(tmp_path, "lot,chip_id\nL1-T9,1\nL2-T9,2\nother,3\n", "returns.csv")
    options = {"labels": returns, "unlisted": "good"}
    chips = read_by(tmp_path, "lot.pattern = '(.*)-T'", "Lot,L1-T2\n" + CLEAN, **options)
    assert chips.good.tolist() == [False, *GOOD[1:]]


def test_stated_words_and_numbers(tmp_path):
    layout = 'words = {missing = ["Skipped", "-999"], over_range = ["open", "999.9"]}'
    first, last = "A,skipped,OPEN,fail\n", "B,9.999E2,-999.0,fail\n"
    chips = read_by(tmp_path, layout, NAMES + first + BODY + last)
    np.testing.assert_array_equal(chips.scores, [[np.nan, 9.9e37], *SCORES, [9.9e37, np.nan]])


@pytest.mark.parametrize(("mark", "scores"), [(",", [1234, 2500]), (".", [1.234, 2.5])])
def test_a_stated_decimal_mark_settles_thousands(tmp_path, mark, scores):
    chips = read_by(tmp_path, f'file.decimal = "{mark}"', "f;result\n1.234;pass\n2.500;pass\n")
    assert chips.scores[:, 0].tolist() == scores


ALL_ROWS = "rows = {names = 2, low = 3, high = 4, first_chip = 5}"


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        (ALL_ROWS, NAMES + LIMITS + BODY),
        (ALL_ROWS, "Lot,1\nWafer,2\n" + NAMES + LIMITS + BODY),
        (ALL_ROWS, "Lot,1\n" + NAMES + BODY),
        (ALL_ROWS, "Lot,1\n" + NAMES + "USL,1.3,520,\nLSL,1.1,100,\n" + BODY),
        (ALL_ROWS, "Lot,1\n" + NAMES + "Ceiling,1.3,520,\nFloor,1.1,100,\n" + BODY),
        (ALL_ROWS, "Lot,1\n" + NAMES + LIMITS + "Unit,V,uA,\n" + BODY),
        ("rows.first_chip = 3", CLEAN),
        ("rows.names = 999", CLEAN),
        ("rows.skip = 30", CLEAN),
        ('rows.low = "Floor"', CLEAN),
        ('columns.Teil = "chip_id"', CLEAN),
        (
            'columns = {vref = "x", idd = "y"}',
            "z,vref,idd,result\n" + lines("{vref},{vref},{idd},{result}"),
        ),
        ('file.decimal = ","', CLEAN),
        ('file.sheets = "b"', workbook(a=[HEADER, *CELLS])),
        ('lot.pattern = "-T"', "Lot,L1\n" + CLEAN),
    ],
    ids=range(15),
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, layout, content):
    with pytest.raises(InputError, match=r"the layout does not fit.*chipqa inspect"):
        read_by(tmp_path, layout, content)


def test_a_misspelt_column_is_refused(tmp_path):
    with pytest.raises(InputError, match="'vfer', which no file has"):
        read_by(tmp_path, 'columns.vfer = "ignore"', CLEAN)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev/fd")
def test_a_pipe_is_inspected_as_its_file_is(tmp_path):
    reader, writer = os.pipe()
    with os.fdopen(reader):
        with os.fdopen(writer, "w") as stream:
            stream.write(CLEAN)
        piped = inspection(Path(f"/dev/fd/{reader}"), ReadOptions())
    assert piped == inspection(save(tmp_path, CLEAN, str(reader)), ReadOptions())
