"""The wafer step's rejects, screenings and holds, in the log's other jobs."""

import csv
import io
import time
from contextlib import closing

import numpy as np
import pyarrow.parquet as parquet
import pytest

from chipqa.log.database import Database
from chipqa.log.outcome_files import unlisted
from chipqa.log.query import DecisionQuery
from chipqa.log.record import Decider, pack_columns
from chipqa.log.upkeep.backup import back_up, restore
from chipqa.log.upkeep.pruning import prune
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from tests.log.logs import decisions_in, opened, send_outcomes
from tests.wafer.wafers import at, failed, trained, wafers

OUTLIER, OTHER = {"x": 0, "y": 0}, {"x": 3, "y": 3}


@pytest.fixture(scope="module")
def artifact():
    return trained(screen=0.005).artifact


def log_wafer(database, artifact, lot, *, held=False):
    """With one gross outlier that is in spec. Returns how many dies it has."""
    chips = wafers((lot,), failing=0, seed=3)
    chips.scores[at(chips, **OUTLIER), 1] += 14
    if held:
        chips = failed(chips, np.arange(100), test=0)
    model = artifact.model
    identity = {name: chips.identity[name].tolist() for name in ("lot", "wafer", "x", "y", "site")}
    decider = Decider("default", artifact.version, model.threshold, model.tests)
    database.append(pack_columns(decider, chips.scores, model.decide(chips.scores), identity, {}))
    return len(chips)


def screen(database, artifact, lot):
    opened(database, artifact).screen(lot)


def states(database, lot):
    return [wafer["state"] for wafer in opened(database).wafers(lot)]


def holds_in(database, **options):
    return opened(database).holds(**options)


@pytest.fixture
def screened(database, artifact):
    """Returns how many dies lot A has, and the places of those that the wafer step rejected."""
    dies = log_wafer(database, artifact, "A")
    screen(database, artifact, "A")
    rejects = [{"x": d["x"], "y": d["y"]} for d in decisions_in(database, decision="reject")]
    assert OUTLIER in rejects
    assert OTHER not in rejects
    return dies, rejects


def fail(database, *places):
    return send_outcomes(database, [p | {"lot": "A", "wafer": 1, "good": False} for p in places])


def test_a_die_that_it_stopped_is_no_escape_and_is_not_taken_for_shipped(
    database, artifact, screened
):
    dies, rejects = screened
    assert len(unlisted(database, DecisionQuery(lot="A"))) == dies - len(rejects)
    assert fail(database, OUTLIER, OTHER).matched == 2
    found = opened(database, artifact).summary(lot="A").outcomes
    with database.reading() as connection:
        escapes = "SELECT x FROM chipqa_chips WHERE decision = 'accept' AND outcome = 'bad'"
        assert connection.exec_driver_sql(escapes).all() == [(OTHER["x"],)]
    assert (found.bad_accepted, found.bad_rejected) == (1, 1)
    assert found.dppm.value == pytest.approx(1e6 / (dies - len(rejects)))


def test_an_export_shows_both_steps(database, screened):
    fail(database, OUTLIER)
    opened(database).export(text := io.BytesIO(), wide=True)
    opened(database).export(columns := io.BytesIO(), "parquet", wide=True)
    rows = [r for r in csv.DictReader(io.StringIO(text.getvalue().decode())) if r["outcome"]]
    assert [(r["step"], r["decision"], r["overruled"], bool(r["rule"])) for r in rows] == [
        ("chip", "accept", "true", False),
        ("wafer", "reject", "false", True),
    ]
    typed = [r for r in parquet.read_table(columns).to_pylist() if r["outcome"]]
    assert (typed[0]["overruled"], typed[1]["distance"]) == (True, float(rows[1]["distance"]))


def test_retraining_takes_its_rejects_for_neither_good_nor_bad(
    database, artifact, screened, tmp_path
):
    dies, rejects = screened
    repository = Repository(tmp_path, "default")
    repository.save(artifact)

    def counts():
        chips = opened(database).training_set(repository, Options(), unlisted_good=True)[0]
        return chips.good.sum(), chips.bad.sum()

    fail(database, OTHER)
    assert counts() == (dies - len(rejects) - 1, 1)
    fail(database, OUTLIER)
    assert counts() == (dies - len(rejects) - 1, 2)


def test_rejects_screenings_and_holds_survive_a_backup(database, artifact, screened, tmp_path):
    log_wafer(database, artifact, "B", held=True)
    screen(database, artifact, "B")
    back_up(database, tmp_path / "backup")
    with closing(Database(tmp_path / "restored")) as restored:
        restore(tmp_path / "backup", restored)
        assert (states(restored, "A"), states(restored, "B")) == (["released"], ["held"])
        assert holds_in(restored) == holds_in(database)
        for new, old in zip(decisions_in(restored), decisions_in(database), strict=True):
            assert new == old | {"distance": pytest.approx(old["distance"])}


def test_chips_that_take_the_ids_of_pruned_ones_are_not_screened_by_that(database, artifact):
    log_wafer(database, artifact, "A")
    screen(database, artifact, "A")
    prune(database, time.time_ns())
    log_wafer(database, artifact, "A")
    assert states(database, "A") == ["unscreened"]
    screen(database, artifact, "A")
    assert "were pruned" in holds_in(database)[0]["message"]
    assert decisions_in(database, reason="outlier")


def test_pruning_keeps_open_holds_and_newer_screenings(database, artifact):
    for lot in "BC":
        log_wafer(database, artifact, lot, held=True)
        screen(database, artifact, lot)
    opened(database).release("reviewed", lot="C", every_wafer=True)
    held, before = holds_in(database), time.time_ns()
    log_wafer(database, artifact, "A")
    screen(database, artifact, "A")

    prune(database, before, "another")
    assert (states(database, "C"), bool(holds_in(database, released=True))) == (["released"], True)
    prune(database, before)
    assert [states(database, lot) for lot in "ABC"] == [["released"], [], []]
    assert {hold["lot"] for hold in held} == {"B"}
    kept = [hold | {"yield_now": None, "first_pass_yield": None} for hold in held]
    assert (holds_in(database), holds_in(database, released=True)) == (kept, [])
    assert [each["lot"] for each in opened(database).lots()] == ["A"]
