import numpy as np
import pytest
from scipy.special import expit

from chipqa.training.evaluation.cross_validation import deal_folds
from chipqa.training.options import Options
from chipqa.training.summary import remarks
from chipqa.training.trainer import train
from tests.training.chips import chips_of, ring

ROWS = np.arange(600)
GOOD = ROWS % 7 > 0


def folds_of(good=GOOD, **identity):
    fields = {name: values.astype(str) for name, values in identity.items()}
    return deal_folds(chips_of(np.zeros((600, 1)), good, identity=fields), ~good)


def stay_together(folds, groups):
    return len(set(zip(groups, folds.of_chip, strict=True))) == len(set(groups))


@pytest.mark.parametrize(
    ("identity", "held_out", "size"),
    [
        ({"lot": ROWS // 200, "wafer": ROWS // 50}, "lots", 200),
        ({"lot": ROWS // 300, "wafer": ROWS // 150 % 2, "file": ROWS // 10}, "wafers", 150),
        ({"wafer": ROWS // 300, "file": ROWS // 100, "chip_id": ROWS % 100}, "files", 100),
        ({"lot": ROWS // 200, "wafer": ROWS // 200}, "wafers", 200),
        ({"file": ROWS // 300}, None, 1),
    ],
)
def test_the_largest_unit_of_which_there_are_three_is_held_out(identity, held_out, size):
    folds = folds_of(**identity)
    assert folds.held_out == held_out
    assert stay_together(folds, ROWS // size)
    assert len(set(folds.of_chip)) == folds.count == min(5, 600 // size)


def test_retests_stay_in_one_fold_though_they_are_in_another_file():
    ids = np.where(ROWS < 550, ROWS, ROWS - 550)
    assert stay_together(folds_of(chip_id=ids), ids)
    folds = folds_of(chip_id=ids, file=ROWS // 150)
    assert (folds.held_out, stay_together(folds, ids)) == ("files", True)


def test_files_of_passed_and_of_failed_chips_are_no_wafers():
    folds = folds_of(ROWS >= 200, file=ROWS // 200)
    assert np.bincount(folds.of_chip[:200]).tolist() == [40] * 5


def test_retests_do_not_flatter_the_model():
    random = np.random.default_rng(0)
    scores, good = np.tile(random.normal(size=(50, 7)), (4, 1)), np.tile(ROWS[:50] % 2, 4)
    chips = chips_of(scores, good, identity={"chip_id": (ROWS[:200] % 50).astype(str)})
    run = train(chips, Options(2, 1e-3))
    assert run.artifact.training.accuracy > 0.95
    assert "no skill" in run.objection
    assert "these wafers only" in remarks(run.artifact, run)[-1]


def test_intervals_widen_as_wafers_differ():
    random, wafers = np.random.default_rng(0), np.arange(4_000) // 500
    scores = ring(4_000, 1)[0] + random.normal(size=(8, 1))[wafers]
    good = random.random(4_000) < expit(2 * scores[:, 0])
    alone, grouped = (
        train(chips_of(scores, good, identity=identity), Options(1, 0.1)).artifact.evaluation
        for identity in ({}, {"wafer": wafers.astype(str)})
    )
    assert "whole wafers" in grouped.method
    assert grouped.overkill.high - grouped.overkill.low > 3 * (
        alone.overkill.high - alone.overkill.low
    )
