import json
from contextlib import closing
from pathlib import Path

import pytest

import chipqa as library
from chipqa.log.database import Database
from chipqa.store.repository import Repository
from tests.artifacts import disc_model, limited_model, publish
from tests.log.logs import chip, records_of, send_outcomes
from tests.wafer.probing import PLACES, UNLOGGED, past, probe

# test1 and the later verdict. Both versions accept 0, only the live one 0.6, and neither 1.
CHIPS = [(0, True)] * 5 + [(0, False), (1, False)] + [(0.6, False)] * 7 + [(0.6, True), (0.6, None)]


@pytest.fixture
def strict(models_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    known = [(f"c{n}", good) for n, (_, good) in enumerate(CHIPS) if good is not None]
    with closing(Database("sqlite:///log")) as database:
        database.append(records_of([chip(x, chip_id=f"c{n}") for n, (x, _) in enumerate(CHIPS)]))
        send_outcomes(database, [{"chip_id": name, "good": good} for name, good in known])
    word = {True: "pass", False: "fail", None: ""}
    files = {
        "plain": ["chip_id,test1,test2", *(f"c{n},{x},0" for n, (x, _) in enumerate(CHIPS))],
        "labelled": ["test1,test2,result", *(f"{x},0,{word[good]}" for x, good in CHIPS)],
        "later": ["chip_id,result", *(f"{name},{word[good]}" for name, good in known)],
    }
    for name, lines in files.items():
        Path(f"{name}.csv").write_text("\n".join(lines))
    return publish(models_dir, disc_model(1.0), live=False)


@pytest.mark.parametrize(
    "source", [[], ["--data", "labelled.csv"], ["--data", "plain.csv", "--labels", "later.csv"]]
)
def test_it_says_which_lets_fewer_bad_chips_through(chipqa, strict, source):
    known = json.loads(chipqa("models", "compare", "live", strict, "--json", *source)[1])[
        "outcomes"
    ]
    escapes = {"of": 9, "a": 8, "b": 1, "fewer": "b", "beyond_chance": True}
    assert known["escapes"] == escapes | {"p_value": pytest.approx(2 / 2**7)}
    overkill = {"of": 6, "a": 0, "b": 1, "fewer": "a", "beyond_chance": False}
    assert known["overkill"] == overkill | {"p_value": pytest.approx(1)}

    text = chipqa("models", "compare", strict, "live", *source)[1]
    assert f"{strict} lets fewer bad chips through; that is beyond chance (p = 0.016)." in text
    assert "also accepts 1 chip that" in text


def test_later_verdicts_lead_with_the_chips_that_the_tester_passed(chipqa, strict):
    rows = (f"c{n},{x},0,{'fail' if x == 1 else 'pass'}" for n, (x, _) in enumerate(CHIPS))
    Path("sorted.csv").write_text("\n".join(["chip_id,test1,test2,result", *rows]))
    command = "models", "compare", "live", strict, "--data", "sorted.csv"
    known = json.loads(chipqa(*command, "--labels", "later.csv", "--json")[1])["outcomes"]
    assert [known["latent"][field] for field in ("of", "a", "b")] == [8, 8, 1]
    assert known["escapes"]["of"] == 9
    text = chipqa(*command, "--labels", "later.csv")[1]
    assert "Of 8 chips that the tester passed and that failed later:" in text
    assert f"{strict} stops 7 (87.5%, 95% interval 47.3% to 99.7%)" in text
    assert json.loads(chipqa(*command, "--json")[1])["outcomes"]["latent"] is None


def test_with_no_verdicts_it_claims_nothing(chipqa, strict):
    output = chipqa("models", "compare", "live", strict, "--json", "--data", "plain.csv")[1]
    assert json.loads(output)["outcomes"] is None
    assert chipqa("models", "compare", "live", strict, "--labels", "later.csv")[0] == 2


def test_it_warns_of_a_required_test_that_no_chip_has(chipqa, strict, models_dir):
    assert "cannot show" not in chipqa("models", "compare", "live", strict)[1]
    wider = publish(models_dir, limited_model(), live=False)
    text = chipqa("models", "compare", "live", wider)[1]
    assert f"cannot show how good {wider} is: it rejects them all, as it requires idd," in text


@pytest.mark.parametrize("from_log", [False, True])
def test_the_wafer_step_is_compared_too(chipqa, tmp_path, monkeypatch, from_log):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    monkeypatch.setattr("chipqa.log.search._ROWS_AT_ONCE", 7)
    # Each wafer's die 0 is in spec and reads as the other wafer does, and it fails later.
    rows = [
        f"L,{wafer},{wafer}-{n},{(wafer if n else 3 - wafer) + n / 1000},pass"
        for wafer in (1, 2)
        for n in range(60)
    ]
    heading = ["lot,wafer,chip_id,vref,result", "LSL,,,0,", "USL,,,3,"]
    Path("sort.csv").write_text("\n".join([*heading, *rows, "L,1,x,4,fail"]))
    Path("returns.csv").write_text("lot,wafer,chip_id,result\nL,1,1-0,fail\nL,2,2-0,fail")
    chipqa("train", "sort.csv")
    new = json.loads(chipqa("train", "sort.csv", "--dpat", "6", "--json")[1])["version"]
    source = ["--data", "sort.csv", "--labels", "returns.csv", "--unlisted", "good"]
    if from_log:
        source = []
        chipqa("ingest", "sort.csv")
        chipqa("outcomes", "add", "returns.csv")
    result = json.loads(chipqa("models", "compare", "live", new, "--json", *source)[1])
    assert [result["outcomes"]["latent"][field] for field in ("of", "a", "b")] == [2, 2, 0]
    changes = {each["chip_id"]: each["b"]["reason"] for each in result["changes"]}
    assert changes == {"1-0": "outlier", "2-0": "outlier"}


def test_it_lists_what_the_testers_word_and_a_datalogs_limits_change(chipqa, tmp_path):
    def version(**options):
        model = library.train(past(tmp_path / "past"), **options)
        return Repository(tmp_path, "default").save(model.artifact).stem

    fates = {PLACES[0]: UNLOGGED, PLACES[1]: UNLOGGED, PLACES[2]: 80.0}
    today = probe(tmp_path / "today.stdf", fates, limit=70.0)
    versions = version(unmeasured="reject"), version(exclude="leak")
    out = chipqa("models", "compare", *versions, "--data", today, "--models", tmp_path, "--json")[1]
    changes = [(each["a"]["reason"], each["b"]["reason"]) for each in json.loads(out)["changes"]]
    assert changes == [("no_measurement", "tester_pass")] * 2 + [("out_of_spec", "above_threshold")]
    assert json.loads(out)["reject_to_accept"] == 3
