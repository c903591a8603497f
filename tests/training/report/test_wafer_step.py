"""What the report says of the screens, their regression and the holds."""

from dataclasses import replace

import numpy as np
import pytest

from chipqa import TrainedModel
from chipqa.core.verdicts import Verdicts
from chipqa.files.reading import read_to_train
from chipqa.training.report.results import RESULT_COLOURS, ChipResult
from tests.training.report.pages import page_of, pixels, rows, sections, text
from tests.wafer.wafers import failed, judged, screened, wafers


def test_the_maps_and_the_counts_have_the_screens_rejects(public_data):
    chips = read_to_train([public_data / "lot2.stdf.gz"])
    page, run = page_of(chips, dpat=6.0)
    lost = int(screened(chips, TrainedModel(run.artifact)).rules.given.sum())
    (drawn,) = pixels(sections(page)["Wafer maps"])
    assert (np.array(drawn) == RESULT_COLOURS[ChipResult.overkill]).sum() == lost == 206
    good, _ = rows(sections(page)["Risk on unseen chips"])
    assert (good[1], good[-1]) == (str(703 - lost), str(lost))


def test_the_stated_limits_are_where_the_holds_begin():
    page, run = page_of(wafers(tuple("PQR"), 3), screen=0.005)
    limits = {name: own for name, *own in rows(sections(page)["Limits for holds"])}
    assert {"Yield", "Screen loss", "Bin 4", "Test speed"} < limits.keys()
    assert "On a lot of 1,023 dies" in text(sections(page)["Limits for holds"])
    most = int(limits["Any other failing bin or test"][0].split()[1].rstrip(","))
    shifts = {name: own for name, _, *own in rows(sections(page)["Limits for shifts"])}

    def causes(chips):
        return [hold.cause for hold in judged(chips, TrainedModel(run.artifact)).holds]

    for count, held in (most, []), (most + 1, ["bin"]):
        assert causes(failed(wafers(failing=0), slice(0, 20 * count, 20), "9")) == held
    for share, held in (0.97, []), (1.03, ["shift"]):
        chips = wafers(failing=0)
        chips.scores[:, 3] += share * float(shifts["bowl"][2]) - np.median(chips.scores[:, 3])
        assert causes(chips) == held


@pytest.mark.slow
def test_a_regression_on_wafers_has_its_threshold_and_a_table_of_others():
    chips = wafers(tuple("PQR"), 3, seed=1, failing=0)
    chips.scores[::127, 3:] += 3.5
    bad = np.arange(len(chips)) % 127 == 0
    page, run = page_of(
        replace(chips, later=Verdicts(~bad, bad, "returned", "no")), screen=0.0, escape_cost=10
    )
    assert not run.artifact.model.fitted
    assert "Threshold 0.909091, as an escape costs 10" in text(sections(page)["Training"])
    table = {at: own for at, *own in rows(sections(page)["Other thresholds"])}
    latent = run.artifact.evaluation.latent
    assert table["0.9091"][0].endswith(f"({latent.chips - latent.stopped})")
    assert table["0.9091"][1].endswith(f"({round(latent.overkill.value * (~bad).sum())})")
    assert table["0.01"] != table["0.9091"] != table["0.99"]
    assert "0.999" not in table  # above the yield, which such a model's threshold never is
