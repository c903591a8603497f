import json
from pathlib import Path

import pytest

from tests.wafer.probing import both_steps

DIE = "--lot", "L1", "--wafer", "1", "--x=-2", "--y", "1"


@pytest.fixture
def leaky(plant):
    for lot, dies in ("L1", [(-2, 1)]), ("L2", [(0, 3), (-4, -1)]), ("L3", [(2, 2)]):
        plant.ingest(both_steps(dict.fromkeys(dies, 63.0), lot))
    return plant


def test_it_prints_what_python_gives(chipqa, leaky):
    code, out, _ = chipqa("trace", *DIE, "--json")
    assert (code, json.loads(out)) == (0, leaky.trace(lot="L1", wafer=1, x=-2, y=1))
    out = chipqa("trace", *DIE, "--limit", 2)[1]
    assert "It left a trace." in out
    assert "It reads 63, and the median is" in out
    assert "Alike: 3 of 290 accepted dies; these are the likest 2." in out
    assert "It left no trace" in chipqa("trace", "--chip-id", 9, "--lot", "L1")[1]
    assert "Is a directory" in chipqa("trace", *DIE, "--csv", ".")[2]
    assert chipqa("trace", "--lot", "L1")[::2] == (
        2,
        "chipqa: name the chip by its --chip-id, or by --lot, --wafer, --x and --y\n",
    )


@pytest.mark.parametrize("separator", [",", ";"])
def test_its_list_is_inked(chipqa, leaky, separator):
    chipqa("trace", *DIE, "--csv", "alike.csv")
    Path("alike.csv").write_text(Path("alike.csv").read_text().replace(",", separator))
    assert chipqa("dispose", "ink", "--list", "alike.csv", "--reason", "RMA 7")[0] == 0
    inked = leaky.decisions(reason="inked", model="hot")["decisions"]
    assert {(e["lot"], e["x"], e["y"]) for e in inked} == {
        ("L2", 0, 3),
        ("L2", -4, -1),
        ("L3", 2, 2),
    }
    assert leaky.trace(lot="L1", wafer=1, x=-2, y=1)["alike"] == []


def test_a_list_with_a_die_that_has_no_place_inks_nothing(chipqa, leaky):
    Path("list.csv").write_text("lot,wafer,x,y,chip_id\nL2,1,0,3,7\nL2,1,,,8\n")
    code, _, error = chipqa("dispose", "ink", "--list", "list.csv", "--reason", "RMA 7")
    assert (code, "line 3 has no wafer, x and y" in error) == (2, True)
    assert chipqa("dispose", "scrap", "--list", "list.csv", "--reason", "RMA 7")[0] == 2
    assert leaky.history("L2")["dispositions"] == []
