"""Tomorrow's file is read as training's was, however few or dead its chips are."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import for_model, read_to_decide
from tests.files.formats.stdf.datalogs import Datalog, saved
from tests.files.lots import BAD, CHIP, FAILS_IDD, lot
from tests.files.rows.test_testers import LAYOUTS
from tests.files.samples import BODY, CLEAN, INPUTS, ROWS, lines, names, save
from tests.files.test_files import CELLS, HEADER, workbook


def trained(folder, content, layout=None, **options):
    layout = layout and save(folder, layout, "layout.toml")
    path = content if not isinstance(content, str | bytes) else save(folder, content, "past.csv")
    model = chipqa.train(path, layout=layout, degree=1, regularization=1, **options)
    model.save(folder / "models", promote=True)
    return Expected.by(chipqa.load(folder / "models").artifact)


def next_file(folder, expected, content, **options):
    return read_to_decide(save(folder, content, "next.csv"), expected, ReadOptions(**options))


def facts(chips):
    """Of each chip."""
    fields = [chips.identity[name].tolist() for name in ("chip_id", "lot", "wafer", "x", "y")]
    return list(zip(*fields, map(str, chips.scores), chips.bad.tolist(), strict=True))


SAMPLES = [
    "testers/place_in_reticle.csv",
    "testers/reticle_and_prober.csv",
    "testers/prefixed_values.csv",
    "layouts/field_coordinates.csv",
    "layouts/touchdown_counter.csv",
    "datalogs/unmarked_limits.csv",
    "datalogs/split_header.csv",
    "datalogs/limits_with_units.txt",
    "headerless_bom.csv",
]


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request, tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("sample"), INPUTS / request.param
    has_bins = "prefixed" in path.name or "units" in path.name
    expected = trained(folder, path, accept="1" if has_bins else None)
    return folder, expected, path.read_bytes().splitlines(True), read_to_decide(path, expected)


@settings(max_examples=12)
@given(picks=st.lists(st.integers(0, 999), min_size=1, max_size=6), only_bad=st.booleans())
def test_a_few_of_its_chips_are_read_as_they_were_among_all(sample, picks, only_bad):
    folder, expected, text, whole = sample
    pool = np.flatnonzero(whole.bad if only_bad and whole.bad.any() else whole.label.given).tolist()
    chosen = list(dict.fromkeys(pool[n % len(pool)] for n in picks))
    heading, rows = text[: -len(whole)], text[-len(whole) :]
    content = b"".join(heading + [rows[n].removeprefix(b"\xef\xbb\xbf") for n in chosen])
    few = next_file(folder, expected, content)
    assert names(few) == names(whole)
    assert facts(few) == [facts(whole)[n] for n in chosen]


@pytest.mark.parametrize("scores", ["0,0", "999.9,999.9", "OVER,"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_dead_wafer_has_the_limits_of_its_heading(tmp_path, name, scores):
    label = "SW_Bin" if "Dut_Pass" in LAYOUTS[name] else None
    expected = trained(tmp_path, LAYOUTS[name], label=label, accept="1")
    dead = LAYOUTS[name]
    for _, vref, idd, _ in ROWS:
        dead = dead.replace(f",{vref},{idd}", f",{scores}")
    chips = next_file(tmp_path, expected, dead)
    assert len(chips) == len(ROWS)
    assert chips.identity["datalog"][0].tests == {"vref": (1.1, 1.3), "idd": (100, 520)}


def test_limits_of_zero_stay_what_they_were(tmp_path):
    columns = {"errors": (FAILS_IDD * 3, 0, 0), "trim": (CHIP * CHIP % 5, 0, 0)}
    expected = trained(tmp_path, lot(**columns))
    heading, *rows = lot(errors=(np.nan, 0, 0), trim=(0, 0, 0)).splitlines(True)
    for chips in (np.flatnonzero(BAD), [0, 1]):
        text = heading + "".join(rows[:2] + [rows[2 + n] for n in chips])
        limits = next_file(tmp_path, expected, text).identity["datalog"][0].tests
        assert (limits["errors"], limits["trim"]) == ((0, 0), (-np.inf, np.inf))


def test_only_new_columns_are_guessed(tmp_path):
    expected = trained(tmp_path, lot(flag=FAILS_IDD.astype(int), wafer=""))
    chips = next_file(tmp_path, expected, lot(flag=CHIP * CHIP % 7, wafer=3, gain=(CHIP / 7, 0, 9)))
    assert (names(chips), chips.identity["wafer"][0]) == (["vref", "idd", "gain"], "3")


def test_a_column_that_gains_limits_is_judged(tmp_path):
    expected = trained(tmp_path, lot(flag=FAILS_IDD.astype(int)))
    chips = next_file(tmp_path, expected, lot(flag=(CHIP * CHIP % 7, 0, 5)))
    assert chips.identity["datalog"][0].tests["flag"] == (0, 5)


def test_a_file_of_another_form_is_still_read(tmp_path):
    expected = trained(tmp_path, INPUTS / "tester_export.csv")
    for name in ("clean.csv", "german_excel.csv", "unicode_text.txt"):
        chips = read_to_decide(INPUTS / name, expected)
        assert chips.scores.tolist() == [[float(x) for x in row[1:3]] for row in ROWS]


def test_the_encoding_is_kept_and_another_is_still_found(tmp_path):
    text = CLEAN.replace("vref", "電壓")
    expected = trained(tmp_path, text.encode("big5"), encoding="big5")
    for encoding in ("big5", "utf-8"):
        assert len(next_file(tmp_path, expected, text.encode(encoding))) == len(ROWS)


def test_the_decimal_mark_is_kept(tmp_path):
    header = "id\tvref\tidd\tresult\n"
    expected = trained(tmp_path, header + lines("{n}\t{vref_de}\t{idd_de}\t{result}"))
    chips = next_file(tmp_path, expected, header + "1\t1,234\t300\tfail\n")
    assert chips.scores.tolist() == [[1.234, 300]]


def test_the_sheet_is_kept(tmp_path):
    summary = [["Test", "Mean", "Sigma"], *[[n, 1.5, 0.25] for n in range(20)]]
    expected = trained(tmp_path, workbook(summary=summary, data=[HEADER, *CELLS]))
    chips = next_file(tmp_path, expected, workbook(summary=summary, data=[HEADER, *CELLS[:3]]))
    assert len(chips) == 3


def test_stated_rows_are_found_where_they_have_moved(tmp_path):
    heading = "chip_id,vref,idd,result\nFloor,1.1,100,\nCeiling,1.3,520,\n"
    expected = trained(tmp_path, heading + BODY, "rows = {low = 2, high = 3, first_chip = 4}")
    chips = next_file(tmp_path, expected, "Lot,L2\n" + heading + "1,0,0,fail\n2,0,0,fail\n")
    assert chips.identity["datalog"][0].tests == {"vref": (1.1, 1.3), "idd": (100, 520)}


def test_chips_are_not_taken_for_the_bare_limits_that_stood_there(tmp_path):
    header = "No,Bin,vref,idd\n"
    past = header + "-1,1,1.1,100\n0,1,1.3,520\n" + lines("{n},{bin},{vref},{idd}")
    expected = trained(tmp_path, past, accept="1")
    assert len(next_file(tmp_path, expected, header + lines("{n},{bin},{vref},{idd}"))) == len(ROWS)


def test_a_headerless_retest_has_trainings_columns(tmp_path):
    expected = trained(tmp_path, lines("{n},{site},{vref},{idd},{bin}"), accept="1")
    chips = next_file(tmp_path, expected, "17,1,0.5,7,4\n40,0,0.25,8,3\n")
    assert (chips.ids.tolist(), chips.scores.tolist()) == (["17", "40"], [[0.5, 7], [0.25, 8]])
    assert chips.bad.all()


def test_a_headerless_file_whose_columns_have_shifted_is_read_anew(tmp_path):
    expected = trained(tmp_path, lines("{n},{vref},{idd},{good}"))
    chips = next_file(tmp_path, expected, lines("{vref},{idd},{good},{site}"))
    assert chips.scores[:, :2].tolist() == [[float(x) for x in row[1:3]] for row in ROWS]


def test_a_sublot_of_packaged_parts_stays_one(tmp_path):
    def handled(count):
        log = Datalog(sublot="A")
        for n in range(count):
            log.part(str(n), 1 + n / 1000, at=(n % 8, 0), limits=(0x0E, 0, 9))
        return saved(tmp_path, log)[0]

    expected = trained(tmp_path, handled(60).rename(tmp_path / "past.stdf"))
    assert "wafer" not in read_to_decide(handled(5), expected).identity


def test_a_retest_of_strips_is_of_strips(tmp_path):
    def strips(count):
        log = Datalog().wafer("S1")
        for n in range(count):
            log.part(str(n), 1 + n / 100, at=(n % 4, n // 4 % 2), limits=(0x0E, 0, 9))
        return saved(tmp_path, log)[0]

    expected = trained(tmp_path, strips(48))
    assert "wafer" not in read_to_decide(strips(3), expected).identity
    assert "wafer" not in for_model(chipqa.read(strips(3)), expected).identity


def test_chips_that_were_read_need_no_file_to_be_decided(tmp_path):
    model = chipqa.train(path := save(tmp_path, CLEAN), degree=1, regularization=1)
    chips = chipqa.read(path)
    path.unlink()
    assert len(model.decide(chips)) == len(ROWS)


def test_skipped_rows_move_with_their_heading(tmp_path):
    text = "chip_id,vref,idd,result\nFloor,1.1,100,\nCeiling,1.3,520,\n" + BODY
    expected = trained(tmp_path, "Lot,L1\nWafer,2\n" + text, "rows.skip = [4, 5]")
    assert len(next_file(tmp_path, expected, text)) == len(ROWS)
