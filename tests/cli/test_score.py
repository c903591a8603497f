import csv
import io
import math
import subprocess
import sys

import pytest

from chipqa.store.repository import Repository
from service.cli.main import main
from tests.artifacts import artifact_of, disc_model, limited_model, publish

HEADER = ["chip_id", "decision", "probability", "reason", "failed_test"]
HEADER += ["lot", "wafer", "x", "y", "site"]
CHIPS = "result,TEST2,serial,test1\npass,0,007,0\nfail,0.5,B,0\npass,1,C,0\nfail,0,D,9\nfail,,E,0\n"


@pytest.fixture
def score(tmp_path, capsys):
    """Runs the command on files with these contents: its exit status, rows and messages."""
    publish(tmp_path, disc_model())

    def run(*contents, options=()):
        paths = [tmp_path / f"{n}.csv" for n in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content, "utf-8")
        with pytest.raises(SystemExit) as exit_:
            main(["score", *map(str, paths), "--models", str(tmp_path), *options])
        out, err = capsys.readouterr()
        return exit_.value.code, list(csv.reader(io.StringIO(out))), err

    return run


def test_every_chip_gets_its_row_in_order(score):
    status, (header, *rows), err = score(CHIPS)
    assert (status, header) == (0, HEADER)
    assert [(chip, decision, reason) for chip, decision, _, reason, *_ in rows] == [
        ("007", "accept", "above_threshold"),
        ("B", "accept", "above_threshold"),
        ("C", "reject", "below_threshold"),
        ("D", "reject", "out_of_range"),
        ("E", "reject", "no_measurement"),
    ]
    expected = [1 / (1 + math.exp(-logit)) for logit in (2, 1, -2)]
    assert [float(row[2]) for row in rows[:3]] == pytest.approx(expected, rel=1e-14)
    assert rows[3][2] == rows[4][2] == ""
    assert "1 of 3 bad chips accepted" in err
    assert "1 of 2 good chips rejected" in err


def test_chips_without_ids_or_labels_are_numbered_through_the_files(score):
    status, rows, err = score("test1,test2\n0,0\nNA,NA\n", "0,1\n0.1,0\n")
    assert [row[:2] for row in rows[1:]] == [
        ["1", "accept"],
        ["2", "reject"],
        ["3", "reject"],
        ["4", "accept"],
    ]
    assert status == 0
    assert "escapes" not in err


@pytest.mark.parametrize("text", ["7,0.1,0.1\n8,1.5,0.1\n", "7,0.1,0.1,1\n8,1.5,0.1,0\n"])
def test_a_headerless_id_is_no_score(score, text):
    assert [row[:2] for row in score(text)[1][1:]] == [["7", "accept"], ["8", "reject"]]


def test_an_empty_row_of_scores_keeps_its_place(score):
    rows = score("test1,test2\n,\n0,0\n\n,\n1,1\n,\n")[1]
    reasons = ["no_measurement", "above_threshold", "no_measurement", "below_threshold"]
    assert [row[3] for row in rows[1:]] == reasons


def test_chips_with_no_scores_at_all_are_rejected(score):
    status, rows, _ = score("chip_id,test1,test2\nA,,\nB,,\n")
    assert (status, [row[3] for row in rows[1:]]) == (0, ["no_measurement"] * 2)


def test_an_unclear_label_costs_only_the_comparison(score):
    text = "test1,test2,failure\n0,0,1\n1,1,0\n"
    status, rows, err = score(text)
    assert (status, len(rows)) == (0, 3)
    assert "--accept" in err
    assert "1 of 1 bad chips accepted" in score(text, options=["--accept", "0"])[2]


def test_ids_stay_text(score):
    _, rows, _ = score('chip_id,test1,test2\n=1+1,0,0\n"a,b",0,0\n\x1b[2Jµ,0,0\n')
    assert [row[0] for row in rows[1:]] == ["'=1+1", "a,b", "\\x1b[2Jµ"]


def test_another_version(score, tmp_path):
    version = publish(tmp_path, disc_model(-1.0), live=False)
    assert score(CHIPS, options=["--version", version])[1][1][1] == "reject"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("test1,other\n0,0\n", [], "no column for test2"),
        ("test1 [mV],test2 [V]\n0,0\n", [], "test1 in mV, but the model learnt it in V"),
        ("test1,test2\n0,0\n0,open\n", [], "line 3, column 'test2'"),
        ("0.1,pass\n0.4,fail\n", [], "add a header"),
        (CHIPS, ["--label", "verdict"], "no column 'verdict'"),
        (CHIPS, ["--name", "other"], "no live version"),
    ],
)
def test_a_mistake_writes_no_rows(score, text, options, message):
    status, rows, err = score(CHIPS, text, options=options)
    assert (status, rows) == (2, [])
    assert message in err


LIMITED = """Lot number,L7
chip_id,wafer,site,idd,test1,test2,leak,result
A,=3,1,0.5,0,0,,pass
B,=3,2,0.95,,,,fail
C,=3,1,0.5,0,0,11,fail
D,=3,2,0.05,1.6,,,fail
E,=3,1,0.5,1,1,0,pass
F,=3,2,,,,,pass
"""


def test_rejects_are_named_and_counted(score, tmp_path):
    publish(tmp_path, limited_model())
    _, (_, *rows), err = score(LIMITED)
    assert [row[4] for row in rows] == ["", "idd", "leak", "idd", "", "idd"]
    assert rows[1] == ["B", "reject", "", "out_of_spec", "idd", "L7", "'=3", "", "", "2"]
    assert " ".join(err.split()).endswith(
        "accepted 1 of 6 chips. Rejects by reason: 3 out_of_spec 1 below_threshold "
        "Rejects by failed test: 2 idd 1 leak Rejected 1 chip with no score at all, counted apart. "
        "Against the label result, where pass means good: "
        "escapes 0 of 3 bad chips accepted (0.00%) overkill 1 of 2 good chips rejected (50.00%)"
    )


@pytest.mark.parametrize(
    ("text", "reasons"),
    [
        ("idd,test1,test2\n0.5,0,0\n", ["above_threshold"]),
        ("chip_id,idd\nA,0.95\nB,0.01\nC,\n", ["out_of_spec", "out_of_spec", "no_measurement"]),
        ("chip_id,idd\nA,0.95\nB,0.5\n", []),
        ("chip_id,idd\nA,\n", []),
    ],
)
def test_a_column_may_be_absent_where_no_chip_needs_it(score, tmp_path, text, reasons):
    publish(tmp_path, limited_model())
    status, rows, err = score(text)
    assert (status, [row[3] for row in rows[1:]]) == (0 if reasons else 2, reasons)
    assert "has no column for" in err


@pytest.mark.parametrize(("label", "status"), [("fail", 0), ("pass", 2), ("", 2)])
def test_only_a_failed_chips_row_may_end_early(score, label, status):
    found = score(f"chip_id,result,test1,test2\nA,pass,0,0\nB,{label},1.9\nC,pass,0,0.1\n")
    assert found[0] == status
    assert ("line 3" in found[2]) == bool(status)


def test_later_verdicts_are_the_label(score, tmp_path):
    (tmp_path / "returns.csv").write_text("serial\n7\n")
    err = score(CHIPS, options=["--labels", str(tmp_path / "returns.csv"), "--unlisted", "good"])[2]
    assert "1 row matched, 0 unmatched, 0 conflicting" in err
    assert "2 of 4 bad chips accepted" in err
    assert "latent    0 of 1 chips that the tester passed and that failed later are stopped" in err


@pytest.fixture
def trained_with(tmp_path):
    """Makes a model live whose training had these fields."""

    def run(**fields):
        artifact, repository = artifact_of(disc_model()), Repository(tmp_path, "default")
        training = artifact.training.model_copy(update=fields)
        artifact = artifact.model_copy(update={"training": training})
        repository.save(artifact)
        repository.promote(artifact.version)

    return run


def test_the_trained_good_value_holds_where_no_chip_has_it(score, trained_with):
    trained_with(label="target", accept="0")
    assert "1 of 2 bad chips accepted" in score("test1,test2,target\n0,0,1\n1,1,1\n")[2]


@pytest.mark.parametrize("labels", [(1, 0), (1, 1), (0, 0), (1, 2), (1, -1), (7, 1)])
def test_a_headerless_label_stands_where_it_did_in_training(score, trained_with, labels):
    trained_with(label="label", accept="1", label_position=0)
    text = "{},0.1,0.2\n{},0.1,1.5\n".format(*labels) * 3
    assert [row[1] for row in score(text)[1][1:]] == ["accept", "reject"] * 3
    assert [row[1] for row in score("0.1,0.2\n0.1,1.5\n")[1][1:]] == ["accept", "reject"]


@pytest.mark.parametrize(
    "text", ["1,0.1,0.2\n1,0.1,1.5\n", "7,0.1,0.2\n1,0.1,1.5\n", "1,0.1,0\n0,0.1,1\n"]
)
def test_a_headerless_label_that_could_be_a_score_is_refused(score, text):
    status, rows, err = score(text * 3)
    assert (status, rows) == (2, [])
    assert "column 1 could be the label or a score" in err
    rows = score(text * 3, options=["--label", "1"])[1]
    assert [row[1] for row in rows[1:]] == ["accept", "reject"] * 3


def test_importing_the_command_loads_no_file_library():
    code = "import sys, service.cli.score; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
