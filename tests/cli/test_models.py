import json
import os
import pwd

import pytest

from chipqa.core.binomial import Estimate
from chipqa.log.database import Database
from chipqa.store.artifact import Evaluation
from chipqa.store.repository import Repository
from tests.artifacts import artifact_of, disc_model, limited_model, model_of, publish
from tests.log.logs import chip, records_of


@pytest.fixture(autouse=True)
def _in_the_servers_folder(models_dir, monkeypatch):
    monkeypatch.chdir(models_dir.parent)


def test_a_version_that_requires_new_tests_needs_force_but_a_rollback_to_it_does_not(
    chipqa, models_dir
):
    repository = Repository(models_dir, "default")
    narrow, wide = repository.live_version(), publish(models_dir, limited_model(), live=False)
    code, _, errors = chipqa("models", "promote", wide)
    assert (code, repository.live_version(), len(repository.promotions())) == (2, narrow, 1)
    assert "does not: idd." in errors  # leak is new too, but not required
    assert "--force" in errors

    assert chipqa("models", "promote", wide, "--force")[0] == 0
    assert chipqa("models", "promote", narrow)[0] == 0
    assert chipqa("models", "rollback")[0] == 0
    assert repository.live_version() == wide


def test_reasons_are_kept_whole_and_listed_as_text(chipqa, models_dir):
    second = publish(models_dir, disc_model(1), live=False)
    chipqa("models", "promote", second, "--reason", "ECO 12: ±5 µA\n\x1b[2J", "--by", "QA")
    chipqa("models", "rollback", "--reason", "yield fell \udcff")
    (listing,) = json.loads(chipqa("models", "list", "--json")[1])["models"]
    reasons = [promotion["reason"] for promotion in listing["promotions"]]
    assert reasons == [None, "ECO 12: ±5 µA\n\x1b[2J", "yield fell ?"]
    account = pwd.getpwuid(os.getuid()).pw_name
    signed = [(promotion["by"], promotion["account"]) for promotion in listing["promotions"]]
    assert signed[1:] == [("QA", account), (account, account)]
    assert f"promote  {second}  ECO 12: ±5 µA\\n\\x1b[2J  by QA\n" in chipqa("models", "list")[1]


@pytest.mark.parametrize(
    ("escapes", "interval", "text"),
    [
        (Estimate(value=0.0004, low=0, high=0.25), [0, 0.25], "  0.040% (0.0% to 25.0%)  2.0%"),
        (None, None, "  -  2.0%"),
    ],
)
def test_list_shows_the_intervals(chipqa, models_dir, escapes, interval, text):
    rate = Estimate(value=0.02, low=0.01, high=0.03)
    counts = {"good": 9, "bad": 1, "log_loss": 0.1, "baseline_log_loss": 0.3, "calibration": []}
    rates = {"escape_rate": escapes, "overkill": rate, "reject_rate": rate, "dppm": None}
    evaluation = Evaluation(method="", auc=None, **counts, **rates)
    artifact = artifact_of(disc_model()).model_copy(update={"evaluation": evaluation})
    Repository(models_dir, "other").save(artifact)
    assert f"{text} (1.0% to 3.0%)" in chipqa("models", "list")[1]
    (row,) = json.loads(chipqa("models", "list", "--json")[1])["models"][1]["versions"]
    assert (row["escape_rate_interval"], row["overkill_interval"]) == (interval, [0.01, 0.03])


def test_list_promote_and_rollback(chipqa, models_dir):
    first = Repository(models_dir, "default").live_version()
    second, corrupt = (publish(models_dir, disc_model(n), live=False) for n in (1, 3))
    Repository(models_dir, "default").path(corrupt).write_bytes(b"")

    assert chipqa("models", "promote", second)[0] == 0
    assert f"live {second}" in chipqa("models", "list")[1]
    assert chipqa("models", "rollback")[1] == f"default {first} is live again.\n"
    (listing,) = json.loads(chipqa("models", "list", "--json")[1])["models"]
    assert [(p["action"], p["version"]) for p in listing["promotions"]] == [
        *(("promote", first), ("promote", second), ("rollback", first))
    ]
    assert [row["version"] for row in listing["versions"] if "problem" in row] == [corrupt]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["promote", "0123456789ab"], "no version"),
        (["promote", "0123456789ab", "--name", "other"], "no version"),
        (["rollback"], "no earlier version"),
        (["rollback", "--name", "other"], "no live version"),
        (["list", "--name", "other"], "it holds: default"),
        (["compare", "live", "live"], "no decision log"),
    ],
)
def test_mistakes_exit_2_and_change_nothing(chipqa, tmp_path, arguments, cause):
    before = sorted(tmp_path.rglob("*"))
    code, _, errors = chipqa("models", *arguments)
    assert (code, cause in errors, sorted(tmp_path.rglob("*"))) == (2, True, before)


def test_compare_on_a_file_and_on_logged_chips(chipqa, models_dir, tmp_path):
    # The candidate accepts by a test that the live model ignores.
    candidate = publish(models_dir, model_of([0, 1], ["vdd"], 1), live=False)
    rows = [("kept", 0, 1), ("lost", 0, -1), ("won", 1, 1), ("still_bad", 1, -1), ("won2", 9, 1)]
    lines = [f"{name},{test1},0,{vdd}" for name, test1, vdd in rows]
    (tmp_path / "chips.csv").write_text("\n".join(["chip_id,test1,test2,vdd", *lines]))
    chips = [{"chip_id": c, "scores": {"test1": a, "test2": 0, "vdd": v}} for c, a, v in rows]
    database = Database("sqlite:///var/decisions.db")
    database.append(records_of([chip(chip_id="kept")]) + records_of(chips))
    database.close()

    for source in (["--data", "chips.csv"], []):
        result = json.loads(chipqa("models", "compare", "live", candidate, "--json", *source)[1])
        assert (result["chips"], result["accept_to_reject"], result["reject_to_accept"]) == (
            5,
            1,
            2,
        )
        assert sorted(change["chip_id"] for change in result["changes"]) == ["lost", "won", "won2"]
    text = chipqa("models", "compare", "live", candidate)[1]
    assert "won2: reject (out_of_range) -> accept (0.731)" in text
    assert "3 of 5 chips change decision" in text
