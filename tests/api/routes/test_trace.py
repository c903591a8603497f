from pathlib import Path

import pytest

from chipqa.log.results import alike_as_csv
from tests.serving import in_process
from tests.wafer.probing import both_steps

pytestmark = pytest.mark.anyio

DIE = {"lot": "L1", "wafer": "1", "x": -2, "y": 1}


async def test_it_answers_what_python_gives(plant, log_url):
    for lot in "L1", "L2", "L3":
        plant.ingest(both_steps({(-2, 1): 63.0}, lot))
    found = plant.trace(**DIE)
    assert [each["lot"] for each in found["alike"]] in (["L2", "L3"], ["L3", "L2"])
    async with in_process(Path("model_artifacts"), decision_log=log_url) as client:
        assert (await client.get("/trace", params=DIE)).json() == found
        listed = await client.get("/trace", params=DIE | {"format": "csv"})
        assert listed.text == alike_as_csv(found["alike"])
        for query, status in ("lot=L1", 422), ("chip_id=1", 422), ("chip_id=1&lot=L9", 404):
            assert (await client.get(f"/trace?{query}")).status_code == status
