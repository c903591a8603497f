import csv
import io
import shutil
from pathlib import Path

import pytest

import chipqa as library
from tests.wafer.wafers import AXES

REVISIONS = Path(__file__).parents[1] / "files" / "inputs" / "revisions"
FIRST = sorted(REVISIONS.glob("first_w*"))


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("axes.toml").write_text(AXES)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def maps():
    return sorted(path.name for path in Path("maps").iterdir())


def test_rows_maps_and_holds(chipqa):
    library.train(FIRST, screen=0.005, dpat=2.5, pat_tests=["vref"]).save("model_artifacts")
    mapping = "--maps", "maps", "--layout", "axes.toml"
    code, out, err = chipqa("screen", *FIRST, *mapping, "--export-limits", "limits.csv")
    assert (code, len(maps())) == (0, 3)
    assert out.partition("\n")[0] == chipqa("score", *FIRST)[1].partition("\n")[0] + ",bin,rule"
    assert {(row["bin"], row["reason"]) for row in rows(out) if row["rule"] == "dpat"} == {
        ("231", "outlier")
    }
    table = library.load("model_artifacts").screen(FIRST)
    assert [row["rule"] or None for row in rows(out)] == table["rule"].to_pylist()
    limits = rows(Path("limits.csv").read_text())
    assert [row["test"] for row in limits if row["source"] == "dpat"] == ["200"] * 3
    assert chipqa("screen", *FIRST, *mapping)[1:] == (out, err)

    changed = FIRST[0], REVISIONS / "bin_only.stdf.gz"
    code, out, err = chipqa("screen", *changed, *mapping)
    assert (code, len(rows(out)), len(maps())) == (1, 800, 3)
    assert "Lot binonly, wafer 1: bin 9 has 10 of 400 dies" in err
    assert (chipqa("screen", *changed, *mapping, "--force")[0], len(maps())) == (0, 4)
    assert (chipqa("screen", *changed, *mapping)[0], len(maps())) == (1, 3)


def test_refusals(chipqa):
    library.train(FIRST).save("model_artifacts")
    code, out, err = chipqa("screen", *FIRST, "--maps", "maps")
    assert (code, out) == (2, "")
    assert "--layout FILE" in err
    own = shutil.copy(FIRST[0], "w1.stdf.gz")
    assert chipqa("screen", own, "--export-limits", own)[0] == 2
    assert Path(own).read_bytes() == FIRST[0].read_bytes()


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_an_earlier_format_gives_maps(chipqa, stored):
    shutil.copytree(Path(__file__).parents[1] / "store" / stored, "model_artifacts/default")
    artifact = library.load("model_artifacts").artifact
    scores = ",".join(map(str, artifact.typical_scores)).replace("nan", "")
    dies = (f"L,1,{x},{y},{scores}" for x in (1, 2) for y in (1, 2))
    header = f"lot,wafer,x,y,{','.join(artifact.model.tests)}"
    Path("wafer.csv").write_text("\n".join([header, *dies]))
    assert chipqa("screen", "wafer.csv", "--maps", "maps", "--layout", "axes.toml")[0] == 0
    assert Path("maps/L_1.sinf").read_text().endswith("RowData:01 01\nRowData:01 01\n")


@pytest.mark.slow
def test_a_folder_of_real_lots(chipqa, public_data):
    lots = public_data / "mosfet_lots"
    unusual, *others = sorted(lots.iterdir(), key=lambda lot: lot.stem != "FA55-5136")
    library.train(others, accept=1, screen=0.005).save("model_artifacts")
    code, out, err = chipqa("screen", lots, "--maps", "maps", "--layout", "axes.toml")
    dies = rows(out)
    assert (code, len(dies)) == (1, 21_716)
    usual = [die for die in dies if unusual.stem not in die["lot"]]
    assert sum(bool(die["rule"]) for die in usual) < 0.005 * len(usual)
    assert sum(unusual.stem not in name for name in maps()) >= 94  # of 97
    assert sum(unusual.stem in name for name in maps()) < 5  # of 25
    assert "test program" not in err


def test_a_real_wafer_that_is_half_datalogged(chipqa, public_data):
    file = public_data / "lot2.stdf.gz"
    library.train(file, screen=0.005).save("model_artifacts")
    code, out, err = chipqa("screen", file, "--maps", "maps")
    assert code == 0
    assert "686 accepted dies could not be screened" in err
    lines = Path("maps", *maps()).read_text().splitlines()
    grid = [line.removeprefix("RowData:").split() for line in lines if line.startswith("RowData")]
    dies = rows(out)
    left, top = min(int(die["x"]) for die in dies), max(int(die["y"]) for die in dies)  # y is up
    for die in dies:
        is_picked = grid[top - int(die["y"])][int(die["x"]) - left] == "01"
        assert is_picked == (die["decision"] == "accept")
