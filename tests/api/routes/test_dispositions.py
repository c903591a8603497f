from hashlib import sha256
from pathlib import Path

import pytest

from tests.serving import in_process
from tests.wafer.probing import OUTLIER, both_steps, sinf

pytestmark = pytest.mark.anyio

ONE = {"lot": "L1", "wafer": 1, "reason": "Probe marks", "by": "Ada"}
ACCOUNT = f"key {sha256(b'sesame').hexdigest()[:8]}"


@pytest.fixture
async def client(plant, log_url):
    plant.ingest(both_steps({(0, 0): OUTLIER}))
    keys = {"api_keys": ("sesame",), "station_keys": ("station",)}
    async with in_process(Path("model_artifacts"), decision_log=log_url, **keys) as client:
        client.headers["X-API-Key"] = "sesame"
        yield client


async def test_dispositions_releases_and_downloads_are_signed_with_the_key(client):
    async def dispose(action, **more):
        return (await client.post("/dispositions", json=ONE | {"action": action} | more)).json()

    await dispose("ink", dies=[[1, 2]])
    await dispose("hold")
    (await client.post("/holds/release", json=ONE)).raise_for_status()
    shipped = await client.get("/wafer-map?lot=L1&wafer=1&format=sinf")
    assert sinf(shipped.text)[1][1, 2] == "EC"
    scrap = await dispose("scrap")
    assert scrap["warnings"] == ["L1_1.sinf was downloaded, and is now wrong. Tell whoever has it."]
    assert (await client.get(shipped.url)).status_code == 409
    await dispose("undo", id=scrap["id"])
    assert (await client.get(shipped.url)).content == shipped.content

    history = (await client.get("/history?lot=L1&wafer=1")).json()
    assert [(each["action"], each["by"], each["account"]) for each in history["dispositions"]] == [
        (action, "Ada", ACCOUNT) for action in ("ink", "hold", "release", "scrap", "undo")
    ]
    assert [(each["sha256"], each["account"]) for each in history["maps"]] == [
        (sha256(shipped.content).hexdigest(), ACCOUNT)
    ] * 2  # the first was recalled


async def test_a_die_has_the_bin_of_its_map_at_each_step(client):
    lists = (await client.get("/wafer-map?lot=L1&wafer=1&model=cold")).json()["dies"]
    dies = [dict(zip(lists, die, strict=True)) for die in zip(*lists.values(), strict=True)]
    (bad,) = (die for die in dies if not die["map_good"])
    assert (bad["x"], bad["y"], bad["bin"], bad["map_bin"]) == (0, 0, "1", "231")


@pytest.mark.parametrize(
    ("key", "body", "status"),
    [
        ("station", {}, 403),
        ("sesame", {"reason": " "}, 422),
        ("sesame", {"account": "another's"}, 422),
        ("sesame", {"wafer": 7}, 404),
        ("sesame", {"action": "ink", "dies": [[1]]}, 422),
    ],
)
async def test_a_refusal_changes_nothing(client, key, body, status):
    body = ONE | {"action": "scrap"} | body
    response = await client.post("/dispositions", json=body, headers={"X-API-Key": key})
    assert response.status_code == status
    assert (await client.get("/history?lot=L1")).json()["dispositions"] == []
