import json
import os
import pwd
from pathlib import Path

import pytest

from tests.wafer.probing import PLACES, both_steps, good_dies

ONE = "--lot", "L1", "--wafer", 1


def test_ink_undo_and_the_history(plant, chipqa, monkeypatch):
    monkeypatch.setenv("USER", "somebody-else")
    plant.ingest(both_steps())
    dies = "--die", "-3,0", "--die", "1, 2"
    code, said, _ = chipqa(
        "dispose", "ink", *ONE, *dies, "--reason", "Marks\n\x1b[2J", "--by", "Ada"
    )
    assert (code, said.splitlines()[0]) == (
        0,
        "Disposition 1. Inked 2 dies of lot L1, wafer 1: (-3, 0), (1, 2).",
    )
    chipqa("ingest", "in", "--maps", "maps")
    assert good_dies(Path("maps/L1_1.sinf")) == set(PLACES) - {(-3, 0), (1, 2)}
    assert "was taken back" in chipqa("dispose", "undo", "--id", 1, "--reason", "Dust")[1]

    account = pwd.getpwuid(os.getuid()).pw_name
    found = json.loads(chipqa("history", *ONE, "--json")[1])["dispositions"]
    assert [(each["by"], each["account"], each["undone"]) for each in found] == [
        ("Ada", account, 2),
        (account, account, None),
    ]
    text = chipqa("history", *ONE)[1]
    for part in "reason: Marks\\n\\x1b[2J\n", "Undone by disposition 2.", "step HOT, test 2: ":
        assert part in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ink", *ONE), "ink needs --die"),
        (("ink", *ONE, "--die", "1"), "--die takes a die's x and y"),
        (("scrap", *ONE, "--die", "1,2"), "scrap takes no --die"),
        (("undo",), "undo needs --id"),
    ],
)
def test_a_slip_is_named_by_its_flag(plant, chipqa, arguments, cause):
    code, _, error = chipqa("dispose", *arguments, "--reason", "Why")
    assert (code, cause in error) == (2, True), error
