import csv
import io
import math
import subprocess
import sys

import pytest

from service.cli.main import main
from tests.artifacts import disc_model, publish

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


def test_importing_the_command_loads_no_file_library():
    code = "import sys, service.cli.score; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
