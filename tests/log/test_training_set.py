"""`chipqa train --from-log`."""

import json
from contextlib import closing

import numpy as np
import pytest

import chipqa as library
from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.record import Decider, pack_columns
from chipqa.log.training_set import logged_training_set
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from tests.artifacts import limited_model, publish
from tests.log.logs import send_outcomes
from tests.training.chips import why
from tests.wafer.wafers import at, trained, wafers, write_datalog

MODEL = limited_model()  # accepts the disc of radius 0.707 in test1 and test2
QUICK = "--degree", 3, "--lambda", 0.01, "--json"


def line_chips(count, seed):
    """Scores, and which are good later on: those with test2 above 0.45 are not."""
    random = np.random.default_rng(seed)
    scores = random.normal([0.5, 0, 0, 2], [0.17, 0.4, 0.4, 1], (count, 4))
    return scores, scores[:, 2] < 0.45


@pytest.fixture
def line(tmp_path, monkeypatch):
    """Logs chips under lot L1, and outcomes for those that `known` picks among the accepted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log.db")
    version = publish(tmp_path / "model_artifacts", MODEL)

    def run(known=lambda good: np.ones_like(good)):
        scores, good = line_chips(900, 0)
        decisions, ids = MODEL.decide(scores), list(map(str, range(900)))
        decider = Decider("default", version, 0.5, MODEL.tests)
        with closing(Database("sqlite:///log.db")) as log:
            identity = {"chip_id": ids, "lot": ["L1"] * 900}
            log.append(pack_columns(decider, scores, decisions, identity, {}))
            rows = np.flatnonzero(decisions.accepted & known(good))
            send_outcomes(log, [{"chip_id": ids[n], "good": good[n]} for n in rows])
        return scores, good, decisions.accepted

    return run


def retrained(chipqa, tmp_path, *options):
    code, out, err = chipqa("train", "--from-log", *QUICK, *options)
    assert code == 0, err
    result = json.loads(out)
    return result, Repository(tmp_path / "model_artifacts", "default").load(result["version"])


def test_it_learns_the_outcomes_and_keeps_what_the_deciding_version_stopped(line, chipqa, tmp_path):
    scores, good, accepted = line()
    result, artifact = retrained(chipqa, tmp_path, "--lot", "L1")
    model = artifact.model
    assert (result["good"], result["chips"]) == ((good & accepted).sum(), 900)
    assert (model.tests, model.required) == (MODEL.tests, MODEL.required)
    assert {profile.unit for profile in artifact.profiles} == {"V"}
    assert why(model, 0.95, 0, 0, 2) == ("out_of_spec", "idd")
    assert not model.decide(scores[~accepted]).accepted.any()

    fresh, good = line_chips(20_000, 1)
    before, now = MODEL.decide(fresh).accepted, model.decide(fresh).accepted
    assert now[~before].mean() < 5 / (~accepted).sum()  # those logged bound the rest
    assert now[before & ~good].mean() < 0.2
    assert now[before & good].mean() > 0.8


def test_a_list_of_returns_needs_unlisted_good(line, chipqa, tmp_path):
    _, good, accepted = line(known=lambda good: ~good)
    assert "--unlisted good" in chipqa("train", "--from-log")[2]
    assert retrained(chipqa, tmp_path, "--unlisted", "good")[0]["good"] == (good & accepted).sum()


def test_rejects_are_thinned_as_the_outcomes_are(line, chipqa, tmp_path):
    scores, good, accepted = line(known=lambda good: np.arange(900) % 2 == 0)
    result, artifact = retrained(chipqa, tmp_path)
    assert result["good"] / result["chips"] == pytest.approx((good & accepted).mean(), abs=0.04)
    assert not artifact.model.decide(scores[~accepted]).accepted.any()


def test_a_few_outcomes_give_a_usable_version(line, chipqa, tmp_path):
    """The rejects that are thinned out must be learnt, or only a threshold near 1 stops them."""
    scores, _, accepted = line(known=lambda good: np.arange(900) % 12 == 0)
    model = retrained(chipqa, tmp_path)[1].model
    assert not model.decide(scores[~accepted]).accepted.any()
    fresh, good = line_chips(5_000, 1)
    assert model.decide(fresh).accepted[MODEL.decide(fresh).accepted & good].mean() > 0.6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from-log"], "none of the 900 logged chips has an outcome"),
        (["--from-log", "--lot", "L2"], "no logged chip"),
        (["--from-log", "chips.csv"], "drop the files"),
        (["--lot", "L1", "chips.csv"], "add --from-log"),
    ],
)
def test_mistakes_are_named(line, chipqa, options, cause):
    line(known=np.zeros_like)
    code, _, errors = chipqa("train", *options)
    assert (code, cause in errors) == (2, True), errors


def test_the_label_is_the_testers_and_the_later_verdict_the_outcome(line, tmp_path):
    scores, good, accepted = line()
    models = Repository(tmp_path / "model_artifacts", "default")
    failed, first = {"chip_id": ["failed"], "passed": [False], "bin": [7]}, scores[accepted][:1]
    with closing(Database("sqlite:///log.db")) as log:
        decider = Decider("default", models.live_version(), 0.5, MODEL.tests)
        log.append(pack_columns(decider, first, MODEL.decide(first), failed, {}))
        send_outcomes(log, [{"chip_id": "failed", "good": True}])
        chips = logged_training_set(log, DecisionQuery(), models, Options(), unlisted_good=False)[0]
    latent = chips.own_verdicts.good & chips.bad
    assert latent.tolist() == [*(accepted & ~good), False]
    assert (chips.tester.bad[-1], chips.bins[-1], chips.bad[-1]) == (True, "7", True)


def test_it_keeps_the_parents_retest_band_and_escape_guarantee(line, chipqa, tmp_path):
    line()
    parent = retrained(chipqa, tmp_path, "--max-escape-rate", 0.2, "--retest-band", 0.001)[1]
    Repository(tmp_path / "model_artifacts", "default").promote(parent.version)
    scores, _ = line_chips(1, 2)
    with closing(Database("sqlite:///log.db")) as log:
        decider = Decider("default", parent.version, parent.model.threshold, MODEL.tests)
        log.append(pack_columns(decider, scores, parent.model.decide(scores), {}, {}))
    options = retrained(chipqa, tmp_path)[1].training.options
    assert (options["max_escape_rate"], options["retest_band"]) == (0.2, 0.001)
    options = retrained(chipqa, tmp_path, "--threshold", 0.9, "--retest-band", 0)[
        1
    ].training.options
    assert (options["max_escape_rate"], options["retest_band"]) == (None, 0)


def test_it_keeps_the_parents_screens_and_holds(chipqa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log.db")
    parent, chips = trained(screen=0.005), wafers(count=2)
    parent.save("model_artifacts")
    write_datalog("lot.csv", chips)
    (tmp_path / "returns.csv").write_text("lot,wafer,x,y\nA,1,0,0\n")
    chipqa("ingest", "lot.csv")
    chipqa("outcomes", "add", "returns.csv", "--returns")

    def retrained(*options):
        out = chipqa("train", "--from-log", "--unlisted", "good", "--json", *options)[1]
        return library.load("model_artifacts", version=json.loads(out)["version"])

    child = retrained()
    assert child.artifact.model_dump()["wafer"] == parent.artifact.model_dump()["wafer"]
    chips.scores[at(chips, 2, 3), 2] *= 100
    assert child.screen(chips)["rule"][at(chips, 2, 3)].as_py() == "dpat"
    assert retrained("--dpat", 6).artifact.wafer.screens is None


def test_one_reject_that_proves_good_lets_no_other_in(chipqa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log.db")
    parent, chips = trained(pat=6, unmeasured="accept"), wafers(failing=0)
    parent.save("model_artifacts", promote=True)
    chips.scores[:3, 3] = 300, 400, 500
    write_datalog("lot.csv", chips)
    x, y = chips.identity["x"][1], chips.identity["y"][1]
    (tmp_path / "later.csv").write_text(f"lot,wafer,x,y,result\nA,1,{x},{y},pass\n")
    chipqa("ingest", "lot.csv")
    assert "calls them all good" in chipqa("outcomes", "add", "later.csv", "--returns")[2]
    chipqa("outcomes", "add", "later.csv")
    out = chipqa("train", "--from-log", "--unlisted", "good", "--json")[1]
    child = library.load("model_artifacts", version=json.loads(out)["version"])
    assert child.decide(chips)["decision"].to_pylist()[:4:2] == ["reject", "reject"]
    assert child.artifact.model.tester == parent.artifact.model.tester
