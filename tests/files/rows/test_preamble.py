from datetime import datetime

import pytest

from chipqa.files.reading import read_to_train
from chipqa.files.sources import read_tables
from tests.files.samples import CLEAN, save


def datalog(folder, preamble):
    return read_tables([save(folder, preamble + CLEAN)])[0][0].datalog


@pytest.mark.parametrize(
    ("preamble", "started"),
    [
        ("Date,2025/05/01\nTime,04:26:58\n", "2025-05-01T04:26:58"),
        ("Start time: 2025-05-01T16:26:58\nEnd time: 2025-05-02 01:00\n", "2025-05-01T16:26:58"),
        ("Beginning Time: 2025-5-1 4:26:58 PM\n", "2025-05-01T16:26:58"),
        ("Date,2025-05-01\nTime,12:05 am\n", "2025-05-01T00:05:00"),
        ("Test date,1-MAY-2025\nTest time,0:12:00\n", "2025-05-01T00:00:00"),
        ("Date: Thu May 1 04:26:58 2025\n", "2025-05-01T04:26:58"),
        ("Lot,Date,Time\nL1,2025-05-01,04:26\n\n", "2025-05-01T04:26:00"),
        ("Start time: 2025-05-01T16:26:58+08:00\n", "2025-05-01T08:26:58"),
        ("Start time: 2025-05-01T16:26:58.5Z\n", "2025-05-01T16:26:58"),
        ("Date,2025-05-01\nTime,11:26 PM -0530\n", "2025-05-02T04:56:00"),
        ("Date,2025-05-01 04:26 (UTC+8)\n", "2025-04-30T20:26:00"),
        ("Date: Thu May 1 04:26:58 JST 2025\n", "2025-04-30T19:26:58"),
        ("Date,2025-05-01\nTime,04:26-05:10\n", "2025-05-01T04:26:00"),
        ("Date,01/05/2025\nTime,04:26:58\n", None),
        ("Date,13.05.2025 10.11.12\n", None),
        ("Date,25-05-01\n", None),
        ("Date,2025-13-01\n", None),
        ("Time,04:26:58\n", None),
        ("Calibration date,2025-05-01\n", None),
    ],
)
def test_the_start_is_read_only_where_it_is_plain(tmp_path, preamble, started):
    seconds = datetime.fromisoformat(f"{started}Z").timestamp() if started else 0
    assert datalog(tmp_path, preamble).started == seconds


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        ("Program name,ldo.jtf\nProgram Rev,C\nTest step,CP1\n", ("ldo.jtf", "C", "CP1")),
        ("Program: LDO\nTemperature: 124.6 °C\n", ("LDO", None, "at 125")),
        ("JOB_NAM,ldo\nJOB_REV,3\nTEST_COD,FT\nTST_TEMP,-40C\n", ("ldo", "3", "FT at -40")),
        ("Temp,hot\nSoftware revision,7\nStep size,5\n", (None, None, "at hot")),
    ],
)
def test_the_program_and_the_step(tmp_path, preamble, expected):
    found = datalog(tmp_path, preamble)
    assert (found.program, found.revision, found.step) == expected


def test_a_later_run_is_a_retest_unless_it_is_at_another_temperature(tmp_path):
    form = (
        "Lot,L1\nWafer,1\nTemp,{}\nDate,2025-05-0{}\n\nx,y,vref,result\n1,1,{},pass\n1,2,1.1,pass\n"
    )
    runs = [(25.2, 2, 1.22), (24.9, 1, 1.21), (125, 3, 1.23)]
    chips = read_to_train([save(tmp_path, form.format(*run), f"{run[1]}.csv") for run in runs])
    assert chips.scores[::2, 0].tolist() == [1.22, 1.23]


def test_a_real_wafer(public_data):
    found = read_tables([public_data / "mosfet_probe/w01.txt"])[0][0].datalog
    assert (found.program, found.started) == ("ME58Y81_G0GC2AD.jtf", 1_740_960_671)
