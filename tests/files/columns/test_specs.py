import numpy as np
import pytest

from tests.files.lots import BAD, CHIP, FAILS_IDD, NOISE, limits_of, lot, read_lots

USUAL = {"vref": (1.1, 1.3), "idd": (100, 520)}
READINGS = 2 + NOISE[2]


@pytest.mark.parametrize(
    ("name", "values", "limits"),
    [
        ("start_time", READINGS, (1, 4)),
        ("start_time", np.sort(READINGS), (1, 4)),
        ("Test Time", (READINGS * 100).round(), (100, 400)),
        ("x", READINGS, (1, 4)),
        ("scan", np.where(FAILS_IDD, 0, 1), (1, 1)),
        ("scan", 1, (1, 1)),
        ("shorts", np.where(FAILS_IDD, 1, 0), (0, 0)),
        ("error_count", np.where(FAILS_IDD, 7, 0), (0, 0)),
        ("Device_ID", np.where(FAILS_IDD, 255, 66), (66, 66)),
        ("Id", (READINGS * 100 + 300 * FAILS_IDD).round(), (100, 400)),
        ("supply", 3.3, (3, 4)),
        ("never_run", np.nan, (3, 4)),
        ("probability", NOISE[2], (0, 1)),
    ],
)
@pytest.mark.parametrize("filler", [None, (0, 0)])
def test_limits_that_good_chips_meet_make_a_test(tmp_path, name, values, limits, filler):
    chips = read_lots(tmp_path, lot(filler, site=CHIP % 4, **{name: (values, *limits)}))
    assert limits_of(chips) == USUAL | {name: limits}


@pytest.mark.parametrize("filler", [(0, 0), (-1, 0), (1, 1), (0, 9999), (0, -1)])
def test_bookkeeping_is_no_test_whatever_its_placeholders(tmp_path, filler):
    text = lot(
        filler,
        site=0,
        soft_bin=np.where(BAD, 5, 1),
        wafer=1,
        x=CHIP % 8,
        y=CHIP // 8,
        test_time=READINGS,
        Data_Num=np.where(BAD, 1, 2),
    )
    assert limits_of(read_lots(tmp_path, text)) == USUAL


@pytest.mark.parametrize("name", ["site", "hard_bin", "die_x"])
def test_nor_with_limits_of_its_own(tmp_path, name):
    assert limits_of(read_lots(tmp_path, lot(**{name: (np.where(BAD, 5, 1), 1, 1)}))) == USUAL


def test_nor_are_ids_of_which_only_the_last_is_beyond_its_limits(tmp_path):
    failed = np.where(BAD | (CHIP == 59), "fail", "pass")
    assert limits_of(read_lots(tmp_path, lot(result=failed, serial=(CHIP, 0, 58)))) == USUAL


@pytest.mark.parametrize(
    ("filler", "limits"), [(None, (0, 0)), (None, (-1, -1)), ((-1, 0), (-1, 0)), ((0, -1), (0, -1))]
)
def test_a_placeholder_is_no_limit(tmp_path, filler, limits):
    chips = read_lots(tmp_path, lot(filler, site=CHIP % 4, temp=(READINGS, *limits)))
    assert limits_of(chips) == USUAL | {"temp": (None, None)}


def test_a_limit_that_good_chips_break_is_passed_on(tmp_path):
    assert limits_of(read_lots(tmp_path, lot(delta=(READINGS, 10, 50))))["delta"] == (10, 50)


def test_one_chip_passed_by_hand_does_not_cost_a_pass_fail_test_its_limits(tmp_path):
    by_hand = lot(scan=(np.where(FAILS_IDD | (CHIP == 0), 0, 1), 1, 1))
    usual = lot(scan=(np.where(FAILS_IDD, 0, 1), 1, 1))
    assert limits_of(read_lots(tmp_path, by_hand, usual, usual))["scan"] == (1, 1)


def test_a_test_with_limits_that_some_files_lack_is_kept_in_its_place(tmp_path):
    other = lot(idd=None, gain=(READINGS, 1, 4), IDD=(300 + NOISE[1], 100, 520), temp=READINGS)
    chips = read_lots(tmp_path, lot(), other)
    assert list(limits_of(chips)) == ["vref", "gain", "idd"]
    np.testing.assert_array_equal(chips.scores[:, 1], [np.nan] * 60 + list(READINGS))


def test_a_pass_fail_test_keeps_its_limits_though_some_good_chips_fail_it(tmp_path):
    chips = read_lots(tmp_path, lot(scan=((CHIP % 10 > 0) * 1, 1, 1)))
    assert limits_of(chips)["scan"] == (1, 1)
