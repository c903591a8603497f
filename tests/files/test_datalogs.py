"""One lot as testers write it (inputs/datalogs/README.md), and two real products."""

import csv

import numpy as np
import pytest

from tests.files.samples import INPUTS, to_train

DATALOGS = INPUTS / "datalogs"
_, _, LOWS, HIGHS, *ROWS = csv.reader((DATALOGS / "clean.csv").read_text().splitlines())
GOOD = [row[1] == "pass" for row in ROWS]
SCORES = np.array([[cell or "nan" for cell in row[2:]] for row in ROWS], float)
LIMITS = [(float(low), float(high)) for low, high in zip(LOWS[2:], HIGHS[2:], strict=True)]
PLAIN, NUMBERS = ["vref", "idd", "rdson"], ["1000", "1010", "1020"]
NAMES = {
    **dict.fromkeys(["clean.csv", "short_rows.csv", "limits_with_units.txt"], PLAIN),
    **dict.fromkeys(["unmarked_limits.csv", "split_header.csv", "filtered_sheets.xlsx"], PLAIN),
    **dict.fromkeys(["clean.stdf", "clean.stdf.bz2", "two_halves.zip"], NUMBERS),
    **dict.fromkeys(["constant_xy.stdf", "lost_part_end.stdf"], NUMBERS),
    "repeated_name.csv": ["vref", "idd (1)", "idd (2)"],
    "start_time.csv": ["vref", "idd", "start_time"],
    "chinese.csv": ["基准电压", "静态电流", "导通电阻"],
    "utf8_signs.csv": ["vref", "idd (Vin≥5)", "rdson \u221240C"],
    "shared_test_number.stdf": ["0:vref", "0:idd", "0:rdson"],
}


@pytest.mark.parametrize("name", NAMES)
def test_every_form_gives_the_same_chips(name):
    chips = to_train([DATALOGS / name], accept="1" if name.endswith("txt") else None)
    assert [test.name for test in chips.tests] == NAMES[name]
    assert [(test.low_limit, test.high_limit) for test in chips.tests] == LIMITS
    np.testing.assert_allclose(chips.scores, SCORES, rtol=5e-4)  # clean.csv has four digits
    assert chips.good.tolist() == GOOD


def out_of_spec(chips):
    low, high = np.array([(test.low_limit, test.high_limit) for test in chips.tests]).T
    return (chips.scores < low) | (chips.scores > high)


def test_a_real_final_test(public_data):
    chips = to_train([public_data / "final_test.csv"])
    assert (chips.good.sum(), (~chips.good).sum(), len(chips.tests)) == (1_334, 67, 17)
    np.testing.assert_array_equal(out_of_spec(chips).any(axis=1), ~chips.good)


def test_a_real_lot_of_wafers(public_data):
    chips = to_train(sorted((public_data / "mosfet_probe").iterdir()), accept="1")
    assert (chips.good.sum(), (~chips.good).sum()) == (4_182, 43)
    assert len(chips.identity["wafer"].values) == 25
    broken = zip(chips.tests, out_of_spec(chips)[chips.good].sum(axis=0), strict=True)
    assert {test.name: count for test, count in broken if count} == {"DELTABV": 3_927}
