"""A datalog's step, by its temperature."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chipqa
from chipqa.core.errors import InputError
from chipqa.core.steps import common_names, step_name
from chipqa.files.reading import read_to_train
from tests.files.lots import CHIP, NOISE, lot
from tests.files.samples import names, save
from tests.wafer.wafers import AXES


@given(st.floats(-60, 200), st.floats(0, 2), st.floats(8.2, 100))
def test_near_temperatures_are_one_step_and_far_ones_are_not(degrees, near, far):
    steps = [step_name("CP", f"{degrees + more:.1f}") for more in (0, near, far + near)]
    one, same, other = map(common_names(steps).get, steps)
    assert one == same != other


def probed(degrees, day, **columns):
    preamble = f"Lot,L1\nWafer,1\nTemp,{degrees}\nDate,2025-05-0{day}\n"
    return preamble + lot(x=CHIP % 8, y=CHIP // 8, **columns)


@pytest.mark.parametrize("trained_at", ["22.4", "22.6", ""])
def test_a_retest_in_a_warmer_room_is_a_retest(tmp_path, monkeypatch, trained_at):
    monkeypatch.chdir(tmp_path)
    past, layout = save(tmp_path, probed(trained_at, 1)), save(tmp_path, AXES, "axes.toml")
    chipqa.train(past, layout=layout).save("model_artifacts", promote=True)
    *heading, _ = probed(22.6, 3).split("\n", 7)
    mended = "\n".join([*heading, "4,pass,1.2,300,3,0\n"])
    files = [save(tmp_path, probed(22.4, 2), "a.csv"), save(tmp_path, mended, "b.csv")]
    assert (len(chips := read_to_train(files)), chips.good.sum()) == (60, 51)
    screened = chipqa.load("model_artifacts").screen(files)
    assert screened["decision"].to_pylist().count("accept") == 51
    with chipqa.open_log(f"sqlite:///{tmp_path}/log.db", create=True) as log:
        for file in files:
            log.ingest([file], maps="maps")
    assert (tmp_path / "maps/L1_1.sinf").read_text().partition("RowData")[2].count("01") == 51


@pytest.mark.parametrize(
    ("cells", "step"), [("25C", "at 25"), ("-40 °C", "at -40"), ("22.4C", "at 22"), (125, None)]
)
def test_a_column_of_one_temperature_names_the_step(tmp_path, cells, step):
    chips = read_to_train(save(tmp_path, lot(Temperature=cells)))
    assert (names(chips), chips.identity["datalog"][0].step) == (["vref", "idd"], step)


@pytest.mark.parametrize("column", [25 + NOISE[2], (25, 20, 30)], ids=["varies", "has limits"])
def test_a_measured_temperature_is_a_test(tmp_path, column):
    chips = read_to_train(save(tmp_path, lot(Temperature=column)))
    assert (names(chips)[-1], chips.identity["datalog"][0].step) == ("Temperature", None)


@pytest.mark.parametrize("unit", ["C", ""])
def test_one_die_at_two_temperatures_is_no_retest(tmp_path, unit):
    degrees = [f"{125 if n < 30 else 25}{unit}" for n in CHIP]
    text = "Wafer,1\n" + lot(x=CHIP % 6, y=CHIP % 30 // 6, Temp=degrees)
    with pytest.raises(InputError, match=r"at 125, at 25.*save each step in a file"):
        read_to_train(save(tmp_path, text))
    assert len(read_to_train(save(tmp_path, lot(Temp=degrees)))) == 60
