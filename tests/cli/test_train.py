import json
import re
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.main import get_command

import chipqa as library
from chipqa.store.repository import Repository
from service.cli.main import app, main
from service.cli.serve import demo
from service.cli.training_run import progress_lines
from tests.artifacts import decide_one
from tests.training.chips import ring

QUICK = "--degree", "2", "--lambda", "0.1"


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def run(models, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["train", *map(str, arguments), "--models", str(models)])
        return stop.value.code, *capsys.readouterr()

    return run


def write(path, scores, good, header="vref,idd,result"):
    rows = (f"{x},{y},{'pass' if ok else 'fail'}" for (x, y), ok in zip(scores, good, strict=True))
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


@pytest.fixture
def lot(tmp_path):
    return write(tmp_path / "lot.csv", *ring(150)[:2])


def test_the_course_example(run, models, public_data):
    options = "--degree", 6, "--lambda", 1, "--scale", "none", "--json"
    code, out, _ = run(public_data / "ex2data2.txt", *options)
    result, repository = json.loads(out), Repository(models, "default")
    expected = {"live": True, "chips": 118, "degree": 6, "lambda": 1, "threshold": 0.5}
    assert (code, result | expected) == (0, result)
    assert result["path"] == str(repository.path(result["version"]))
    assert result["cost"] == pytest.approx(0.5290027297, abs=1e-9)
    assert decide_one(repository.load().model, [0.25, 0.5]) == (
        0,
        pytest.approx(0.773644, abs=1e-6),
        -1,
    )


def test_only_the_first_version_goes_live_unasked(run, models, lot):
    repository = Repository(models, "default")
    first = json.loads(run(lot, *QUICK, "--json")[1])["version"]
    out = run(lot, *QUICK, "--threshold", 0.7)[1]
    assert repository.live_version() == first
    second = re.search(r"chipqa models promote (\w+) --models", out)[1]
    run(lot, *QUICK, "--threshold", 0.7, "--promote")
    assert repository.live_version() == second != first


def test_a_model_without_skill_is_saved_but_not_live(run, models, tmp_path):
    noise = write(tmp_path / "noise.csv", ring(200)[0], np.arange(200) % 3)
    code, out, _ = run(noise, *QUICK)
    repository = Repository(models, "default")
    assert (code, len(repository.versions()), repository.live_version()) == (0, 1, None)
    assert "no skill" in out
    assert "Warning" in run(noise, *QUICK, "--promote")[1]
    assert repository.live_version()


def test_the_summary_states_roles_wild_chips_and_risk(run, tmp_path):
    scores, good, _ = ring(150)
    file = write(tmp_path / "lot.csv", [*scores, (0, 9.91e37)], [*good, False])
    out = run(file, *QUICK)[1]
    for words in ("result, where pass means good", "vref, idd", "1 outlier (0 good, 1 bad)"):
        assert words in out
    assert out.count("95% interval") == 3
    assert "accuracy" not in out


@pytest.mark.parametrize(
    "options",
    [
        "--degree 0",
        "--degree 2.5",
        "--degree 31",
        "--lambda -1",
        "--lambda nan",
        "--lambda inf",
        "--l1-ratio 1.5",
        "--alpha 1",
        "--alpha nan --solver gd",
        "--iters 0 --solver gd",
        "--threshold 1",
        "--threshold nan",
        "--escape-cost 0",
        "--max-escape-rate 5",
        "--threshold 0.6 --escape-cost 3",
        "--retest-band -0.1",
        "--retest-band 0.2 --threshold 0.9",
        "--tests a,,b",
        "--exclude a,",
        "--pat 0",
    ],
)
def test_option_mistakes_are_named_before_any_file_is_read(run, models, options):
    code, out, err = run("absent.csv", *options.split())
    assert (code, out) == (2, "")
    assert options.split()[0] in err
    assert not models.exists()


@pytest.mark.parametrize("options", ["--max-escape-rate 0.01", "--solver gd --iters 3"])
def test_a_refusal_changes_nothing_on_disk(run, models, lot, options):
    assert run(lot, *QUICK, *options.split())[:2] == (2, "")
    assert not models.exists()


def test_names_stay_text(run, models, tmp_path):
    header = "<b>$\\oops$</b>,電圧\x1b[2J&,result"
    code, out, _ = run(write(tmp_path / "<i>.csv", *ring(100)[:2], header), *QUICK)
    page = next(models.glob("*/*.html")).read_text("utf-8")
    assert code == 0
    assert "\x1b" not in out + page
    assert "&lt;b&gt;$\\oops$&lt;/b&gt;" in page
    assert "<i>" not in page
    picture = ElementTree.fromstring(b64decode(re.search(r'base64,([^"]+)', page)[1]))
    assert "<b>$\\oops$</b>" in picture.itertext()


def test_the_demo_is_live_simulated_and_alone(models, capsys):
    demo(models=models, serving=False)
    model = Repository(models, "demo").load().model
    assert model.decide(np.array([[0.25, 0.5], [0.9, -0.7]])).accepted.tolist() == [True, False]
    assert "simulated" in capsys.readouterr().out
    assert [folder.name for folder in models.iterdir()] == ["demo"]


def test_progress_shows_only_on_long_runs_and_only_on_standard_error(capsys):
    progress_lines(quiet_seconds=600)("hidden")
    progress_lines(quiet_seconds=0)("shown")
    out, err = capsys.readouterr()
    assert (out, err.split("] ")[1:]) == ("", ["shown\n"])


@pytest.mark.parametrize(
    "accept", [["1", "2", "3"], ["1,2,3"], ["3, 01", "2.0"]], ids=["repeated", "listed", "both"]
)
def test_several_bins_may_be_good(chipqa, tmp_path, accept):
    def datalog(name, bins):
        rows = (f"{n},{each},{9 if each == 4 else 1 + n / 1e3}" for n, each in enumerate(bins))
        (tmp_path / name).write_text("\n".join(["id,bin,vref", "LSL,,0", "USL,,2", *rows]))
        return tmp_path / name

    options = [word for value in accept for word in ("--accept", value)]
    past, models = datalog("past.csv", [1, 2, 1, 2, 4] * 20), ("--models", tmp_path)
    result = json.loads(chipqa("train", past, *options, *models, "--json")[1])
    assert (result["good"], result["bad"], result["live"]) == (80, 20, True)
    rows = chipqa("score", datalog("today.csv", [3, 2, 5, 1]), *models)[1].splitlines()[1:]
    assert [row.split(",")[1] for row in rows] == ["accept", "accept", "reject", "accept"]
    assert library.load(tmp_path).artifact.model.tester.bins.judge(3, None)  # as a station sends it
    assert library.read(past, accept=[1, 2, 3]).good.sum() == 80


def test_a_decimal_comma_is_no_list_of_good_values(tmp_path):
    (file := tmp_path / "german.csv").write_text("vref;grade\n1,2;1,0\n1,3;1,0\n1,9;0,0\n")
    assert library.read(file, label="grade", accept="1,0").good.tolist() == [True, True, False]


def test_a_repeated_list_of_tests_adds_up(chipqa, tmp_path):
    rows = (f"{n / 7},{n % 5 / 3},{n % 7 / 9},{'pass' if n < 40 else 'fail'}" for n in range(60))
    (file := tmp_path / "chips.csv").write_text("\n".join(["a,b,c,result", *rows]))
    options = "--exclude", "b", "--exclude", "c", "--degree", 1, "--models", tmp_path, "--json"
    assert json.loads(chipqa("train", file, *options)[1])["known_tests"] == ["a"]


def test_repeated_files_of_limits_and_of_returns_add_up(chipqa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"S{n},{n / 7},{n % 5 / 3},pass" for n in range(60))
    Path("chips.csv").write_text("\n".join(["chip_id,a,b,result", *rows]))
    options = []
    for n, test in enumerate("ab"):
        Path(f"limits_{n}.csv").write_text(f"test,low,high\n{test},-1,99")
        Path(f"returns_{n}.csv").write_text(f"chip_id\nS{n}")
        options += "--limits", f"limits_{n}.csv", "--labels", f"returns_{n}.csv"
    out = chipqa("train", "chips.csv", *options, "--unlisted", "good", "--json", "--promote")[1]
    assert json.loads(out)["bad"] == 2
    assert [test.high_limit for test in library.load("model_artifacts").artifact.tests] == [99, 99]


def test_the_help_has_every_option_and_the_usual_ones_first(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    text = capsys.readouterr().out
    flags = [each.opts[0] for each in get_command(app).commands["train"].params[1:]]
    assert all(f"\n  {flag} " in text for flag in flags)
    assert text.index("--label ") < text.index("--screen ") < text.index("--degree ")
