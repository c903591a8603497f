"""Dispositions meet corrections, copies, promotions and pruning, and nothing ships for it."""

import gzip
import shutil
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest

import chipqa
from chipqa.core.errors import InputError
from chipqa.log.errors import NotReadyError
from chipqa.log.sql import schema
from tests.log.test_dispositions import ALL, DIE, MAP, ONE, POOR, states, take
from tests.wafer.probing import LEAKY, PLACES, both_steps, good_dies, past, probe


def checksum(path):
    return sha256(Path(path).read_bytes()).hexdigest()


def failing_retest(**header):
    dies = [(place, 500.0 if place == DIE else None) for place in (DIE, *PLACES[:11])]
    return probe("in/retest.stdf", dies, started=5_000, **header)


def rename(paths):
    for path in paths:
        path.write_bytes(path.read_bytes().replace(b"\x02L1", b"\x02L2"))


def test_undoing_a_pruned_hold_lifts_no_other(plant):
    take(plant, *both_steps(lot="L0"))
    held = plant.dispose("hold", "Why", lot="L0")
    plant.release("Why", lot="L0")
    plant.prune(datetime.now(UTC))
    take(plant, probe("half.stdf", PLACES[:60]))
    holds = plant.holds()
    plant.dispose("undo", "Why", id=held["id"])
    assert plant.holds() == holds != []


def test_a_scrap_takes_back_a_map_that_was_wrong_already(plant):
    take(plant, *both_steps())
    plant.ingest([failing_retest()])
    assert MAP.exists()
    assert plant.dispose("scrap", "Why", **ONE)["warnings"]
    assert not MAP.exists()


def test_a_station_is_told_of_a_scrap(plant):
    take(plant, *both_steps())
    scrap = plant.dispose("scrap", "Cracked", by="Ada", **ONE)
    (hold,) = plant.screen(**ONE)["holds"]
    assert (hold["message"], plant.holds()) == ("Lot L1, wafer 1: scrapped by Ada: Cracked.", [])
    plant.dispose("undo", "Why", id=scrap["id"])
    assert plant.screen(**ONE)["holds"] == []


def test_a_recalled_map_stays_on_record_and_is_handed_out_anew(plant):
    take(plant, *both_steps())
    MAP.unlink()  # collected
    plant.dispose("hold", "Why", **ONE)
    plant.release("Why", **ONE)
    assert take(plant) == ["L1_1"]
    assert [bool(each["recalled"]) for each in plant.history("L1")["maps"]] == [True, False]


@pytest.mark.parametrize(
    ("action", "more"), [("hold", {}), ("scrap", {}), ("ink", {"dies": [DIE]})]
)
def test_a_corrected_name_sheds_no_disposition(plant, action, more):
    take(plant, *(paths := both_steps()))
    plant.dispose(action, "Why", **ONE, **more)
    rename(paths)
    assert take(plant) == []
    assert "a person may have to decide anew" in plant.holds(lot="L2")[0]["message"]
    plant.release("Seen", lot="L2", wafer="1")
    assert take(plant) == ["L2_1"]


@pytest.mark.parametrize("names", [{}, {"wafer": ""}])
@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_a_scrap_is_not_shed_by_two_corrections(plant, names, is_withdrawn):
    take(plant, path := probe("in/a.stdf", **names))
    plant.dispose("scrap", "Why", file="a.stdf")
    if is_withdrawn:
        plant.dispose("withdraw", "Why", file="a.stdf")
    for old, lot in (b"\x02L1", "L2"), (b"\x02L2", "L3"):
        path.write_bytes(path.read_bytes().replace(old, b"\x02" + lot.encode()))
        take(plant)
        assert "manual" in [hold["cause"] for hold in plant.holds(lot=lot)]


def test_an_unnamed_wafers_scrap_is_not_shed_when_it_comes_whole_in_another_file(plant):
    path = probe("in/a.stdf", wafer="")
    whole = path.read_bytes()
    path.write_bytes(whole[:-8])
    take(plant)
    plant.dispose("scrap", "Why", file="a.stdf")
    Path("in/b.stdf").write_bytes(whole)
    take(plant)
    plant.release("Why", ids=[each["id"] for each in plant.holds() if each["cause"] != "manual"])
    assert states(plant) == ["held"]


def test_a_withdrawn_wafers_map_goes_though_its_handout_is_not_on_record(plant):
    take(plant, *(paths := both_steps()))
    with plant.database.writing() as connection:  # as after an upgrade
        connection.execute(schema.handouts.delete())
    for path in paths:
        plant.dispose("withdraw", "Why", file=path)
    assert take(plant) == []


def test_neither_a_copy_nor_a_correction_takes_its_original_with_it(plant):
    take(plant, *both_steps(), original := failing_retest())
    first = checksum(original)
    take(plant, shutil.copy(original, "in/copy.stdf"))
    with pytest.raises(InputError, match=r"added no results to those of .*retest\.stdf"):
        plant.dispose("withdraw", "Why", file="copy.stdf")
    Path("in/copy.stdf").unlink()
    take(plant, failing_retest(limit=99.0))
    for content in first, checksum(original):
        with pytest.raises(InputError, match="goes only whole"):
            plant.dispose("withdraw", "Why", file=content)
    assert plant.wafers("L1", "hot")[0]["good"] == 96
    plant.dispose("withdraw", "Why", file=original)
    take(plant)
    assert good_dies(MAP) == ALL


def test_an_undo_brings_back_holds_that_the_live_version_would_not_make(plant):
    take(plant, *both_steps(POOR))
    ids = [hold["id"] for hold in plant.holds()]
    laxer = chipqa.train(past("past", dies=POOR))
    laxer.save("model_artifacts", "hot", promote=True)
    withdrawn = plant.dispose("withdraw", "Why", file="L1_1_HOT.stdf")
    plant.dispose("undo", "Why", id=withdrawn["id"])
    assert ([hold["id"] for hold in plant.holds()], states(plant)) == (ids, ["held"])


def test_a_withdrawal_is_not_undone_beside_its_correction(plant):
    take(plant, path := probe("in/a.stdf"))
    withdrawn = plant.dispose("withdraw", "Why", file=path)
    rename([path])
    take(plant)
    with pytest.raises(NotReadyError, match="corrected"):
        plant.dispose("undo", "Why", id=withdrawn["id"])


def test_a_repacked_copy_stays_out_after_pruning(plant):
    take(plant, path := probe("in/a.stdf"))
    plant.dispose("withdraw", "Why", file=path)
    plant.prune(datetime.now(UTC))
    Path("in/b.stdf.gz").write_bytes(gzip.compress(path.read_bytes()))
    take(plant)
    assert plant.decisions()["decisions"] == []


def test_a_file_that_no_model_took_has_a_history_and_an_undo(plant):
    take(plant, path := probe("in/z.stdf", part="ZZ", lot="Z"))
    plant.dispose("undo", "Why", id=plant.dispose("withdraw", "Why", file=path)["id"])
    actions = [each["action"] for each in plant.history(file="z.stdf")["dispositions"]]
    assert (actions, len(plant.files(unreadable=True))) == (["withdraw", "undo"], 1)


def test_the_history_has_the_checksum_of_a_file_whose_axes_were_corrected(plant):
    checksums = []
    for axes in "RDD", "LDD":
        take(plant, path := probe("in/a.stdf", axes=axes))
        checksums.append(checksum(path))
    assert [run["sha256"] for run in plant.history("L1")["runs"]] == checksums


def test_a_hold_is_listed_under_the_new_names_of_its_products_models(plant):
    take(plant, *both_steps())
    plant.dispose("hold", "Why", **ONE)
    for name in "hot", "cold":
        Path("model_artifacts", name).rename(f"model_artifacts/{name}2")
    with chipqa.open_log() as log:
        log.ingest("in")
        assert [hold["cause"] for hold in log.holds(model="hot2")] == ["manual"]


def test_a_wafer_that_only_another_step_has_seen_is_in_its_lot(plant):
    take(plant, *both_steps(), probe("cold.stdf", wafer="2", step="COLD"))
    wafers = [(each["chips"], each["state"]) for each in plant.wafers("L1", "hot")]
    assert wafers == [(97, "released"), (0, "held")]


def test_a_first_pass_is_no_retest_of_a_later_file_that_fails_most_of_it(plant):
    later = probe("in/later.stdf", [(place, LEAKY) for place in PLACES[:58]], started=9_000)
    take(plant, *both_steps(), later)
    assert [(each["good"], each["state"]) for each in plant.wafers("L1", "hot")] == [(39, "held")]
