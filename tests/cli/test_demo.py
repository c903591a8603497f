from pathlib import Path

import pytest

from service.cli.serve import LOG
from tests.serving import in_process

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


async def test_the_demo_of_wafers_has_all_that_the_console_shows(chipqa, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "off")  # the demo sets its own, and this undoes that
    first, second = (chipqa("demo", "--wafers", "--no-serve") for _ in range(2))
    assert (first[0], "Saved" in first[1], second[0], "Saved" in second[1]) == (0, True, 0, False)

    async with in_process(Path("model_artifacts"), decision_log=LOG) as client:
        client.params = {"model": "wafers"}
        lots, holds, files = [(await client.get(p)).json() for p in ("/lots", "/holds", "/files")]
    assert [lot["screened"] > 0 for lot in lots["yields"]] == [True] * 6
    assert {(hold["lot"], hold["wafer"], hold["cause"]) for hold in holds["holds"]} == {
        ("L7", "2", "screen_loss"),
        ("L9", "4", "test"),
        ("L9", "4", "yield"),
    }
    assert [Path(file["path"]).name for file in files["files"] if file["cause"]] == ["L11.csv.gz"]
