"""`import chipqa` does what the commands do."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import chipqa as library
from tests.artifacts import artifact_of, disc_model, publish
from tests.files.samples import INPUTS

CLEAN = INPUTS / "clean.csv"


@pytest.fixture(scope="module")
def model():
    return library.train(library.read(CLEAN), degree=2, regularization=1, escape_cost=2)


def as_text(table):
    return [{k: "" if v is None else str(v) for k, v in row.items()} for row in table.to_pylist()]


def test_the_command_gives_the_same_version_and_decisions(chipqa, model, tmp_path):
    options = "--degree", 2, "--lambda", 1, "--escape-cost", 2, "--models", tmp_path
    assert json.loads(chipqa("train", CLEAN, "--json", *options)[1])["version"] == model.version
    rows = list(csv.DictReader(io.StringIO(chipqa("score", CLEAN, "--models", tmp_path)[1])))
    chips = library.read(CLEAN)
    for given in (CLEAN, str(CLEAN), [CLEAN], chips, chips.take(slice(None))):
        assert as_text(library.load(tmp_path).decide(given)) == rows


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv])
def test_a_frame_is_as_good_as_its_file(model, read_csv):
    frame = read_csv(CLEAN)
    assert library.train(frame, degree=2, regularization=1, escape_cost=2).version == model.version
    assert model.decide(frame) == model.decide(CLEAN)


def test_categories_and_a_named_index_are_read(model):
    expected, frame = model.decide(CLEAN), pd.read_csv(CLEAN).astype({"result": "category"})
    assert model.decide(library.read(frame.set_index("chip_id"))) == expected
    assert model.decide(pl.read_csv(CLEAN).cast({"result": pl.Categorical})) == expected


def test_chips_with_no_label_can_be_decided_but_not_trained_on(model):
    chips = library.read(pd.DataFrame({"idd": [320.0], "vref": [1.2]}))
    assert model.decide(chips)["decision"].to_pylist() == ["accept"]
    with pytest.raises(library.InputError, match=r"name it with `label=\.\.\.`"):
        library.train(chips)


def test_limits_and_later_verdicts_may_be_python_values():
    returns = pd.DataFrame({"chip_id": [1]})
    chips = library.read(CLEAN, limits={"idd": (None, 520)}, labels=returns, unlisted="good")
    assert (chips.tests[1].high_limit, chips.bad[0], chips.reading.joined["matched"]) == (520, 1, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_escape_rate": 5}, "`max_escape_rate` must be"),
        ({"degree": 2.5}, "`degree` must be"),
        ({"solver": "sgd"}, "`solver` must be newton or gd"),
        ({"alpha": 1}, "add `solver='gd'`"),
        ({"exclude": ["vdd"]}, "`exclude` names 'vdd'"),
    ],
)
def test_errors_name_parameters(options, message):
    with pytest.raises(library.InputError, match=message):
        library.train(CLEAN, **options)


def test_a_model_is_saved_with_its_report_and_shows_its_summary(model, tmp_path):
    saved = model.save(tmp_path, "ldo")
    assert (saved.live, saved.report.exists()) == (True, True)
    for each in (model, library.load(tmp_path, "ldo")):
        assert all(text in each._repr_html_() for text in (model.version, "Overkill", "vref"))


@pytest.mark.slow
def test_it_changes_nothing_in_the_process():
    program = f"""
import logging, os, signal, sys, warnings, matplotlib, numpy, pyarrow
def state():
    pool = pyarrow.default_memory_pool().backend_name
    handlers = logging.root.handlers[:], signal.getsignal(signal.SIGTERM)
    return pool, dict(os.environ), numpy.geterr(), handlers, matplotlib.rcParams["font.size"]
before = state()
import chipqa
chipqa.train({str(CLEAN)!r}, degree=1).decide({str(CLEAN)!r})
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])


@pytest.fixture
def in_microamperes(tmp_path):
    rows = (f"{n},{300 + n},{7.777 if n == 50 else 1 + n / 1e3},pass" for n in range(60))
    text = "\n".join(["id,idd [uA],vref,result", "USL,400,9,", *rows])
    (file := tmp_path / "past.csv").write_text(text)
    (layout := tmp_path / "layout.toml").write_text('[words]\nmissing = ["7.777"]')
    return file, library.train(file, layout=layout)


@pytest.mark.parametrize("is_edited", [False, True])
def test_some_of_a_files_chips_must_be_in_the_models_units(in_microamperes, is_edited):
    chips = library.read(pd.DataFrame({"idd [mA]": [300.0, 310.0], "vref": [1.0, 1.01]}))
    some, model = chips.take([0]), in_microamperes[1]
    some.scores[0, 0] += is_edited
    for call in (model.decide, model.screen):
        with pytest.raises(library.InputError, match="idd in mA, but the model learnt it in uA"):
            call(some)


def test_some_of_a_files_chips_are_decided_as_in_the_whole(in_microamperes, tmp_path):
    """The model knows its tests under any spelling, and remembers what stands for no score."""
    file, model = in_microamperes
    text = file.read_text().replace("idd", "IDD").replace(",1.02,", ",9.5,")
    (today := tmp_path / "today.csv").write_text(text)
    whole, rows = model.decide(today), [50, 3, 20]
    assert whole.take(rows)["reason"].to_pylist()[1:] == ["above_threshold", "out_of_spec"]
    some = library.read(today).take(slice(1, None)).take([49, 2, 19])
    assert model.decide(some) == whole.take(rows)


def test_edited_scores_are_the_ones_decided(model):
    chips = library.read(CLEAN)
    good = model.decide(chips)["decision"].to_pylist().index("accept")
    chips.scores[good] = chips.scores[good, ::-1]
    assert model.decide(chips)["decision"][good].as_py() == "reject"


def test_a_keyword_that_would_be_ignored_is_refused(model):
    with pytest.raises(library.InputError, match="there is no `limits` here"):
        model.decide(CLEAN, limits={"idd": (None, 1)})
    with pytest.raises(library.InputError, match="there is no `escapecost` here"):
        library.train(CLEAN, escapecost=3)


def test_two_versions_are_compared_on_a_table():
    old, new = (library.TrainedModel(artifact_of(disc_model(size))) for size in (0.25, 4))
    table = pd.DataFrame({"chip_id": ["A", "B"], "test1": [0.0, 0.6], "test2": [0.0, 0.6]})
    assert [change["chip_id"] for change in library.compare(old, new, table)["changes"]] == ["B"]


def test_the_logs_methods_check_what_they_are_given(tmp_path, monkeypatch):
    publish(tmp_path / "elsewhere", disc_model())
    monkeypatch.setenv("CHIPQA_MODELS_DIR", str(tmp_path / "elsewhere"))
    (tmp_path / "a.csv").write_text("lot,chip_id,test1,test2\nL1,SN1,0.1,0.2\n")
    with library.open_log(tmp_path / "log.db", create=True) as log:
        log.ingest(tmp_path / "a.csv")
        log.record_outcomes([{"chip_id": "SN1", "good": "false"}])
        assert [each["outcome"] for each in log.decisions(since="2020-01-31")["decisions"]] == [
            "bad"
        ]
        assert log.decisions(since=29991231)["decisions"] == []  # a day, not seconds since 1970
        for mistake, cause in (
            (lambda: log.record_outcomes([{"chip_id": "SN1"}]), "outcome 0 must have `good`"),
            (lambda: log.decisions(lots="L1"), "there is no `lots` here"),
            (lambda: log.decisions(decision="pass"), "`decision` must be 'accept' or 'reject'"),
            (lambda: log.summary(since="today"), "'today' is not a date"),
            (lambda: log.decisions(lot=["L1", "L2"]), "`lot` must be"),
            (lambda: log.add_outcomes("a.csv", outcome_label="x"), "there is no `outcome_label`"),
        ):
            with pytest.raises(library.InputError, match=cause):
                mistake()
