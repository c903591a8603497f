import statistics
from itertools import product

import numpy as np
import pytest

from tests.api.console.product import TYPICAL, publish_disc, publish_product, wafer
from tests.serving import BAD, GOOD, in_process

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def line(tmp_path_factory):
    """Die (0, 1) of wafer A-1 fails, and passes its retest under another id. (1, 0) stays bad."""
    folder = tmp_path_factory.mktemp("charts")
    publish_product(folder)
    publish_product(folder, "other")
    first = wafer("A", "1", {(0, 1): {"1005": 2.0}, (1, 0): {"1005": -2.5}, (2, 0): {"1005": None}})
    retest = first[5] | {"chip_id": "again", "scores": TYPICAL | {"1005": 0.5}}
    unplaced = {"lot": "C", "x": -32768, "y": -32768, "scores": TYPICAL}
    lotless = [chip | {"lot": None} for chip in wafer("Z", "7", {})[:3]]
    async with in_process(folder, decision_log=f"sqlite:///{folder}/log.db") as client:
        for chips in (
            lotless,
            first + wafer("A", "2", {}),
            [retest],
            wafer("B", "1", {}),
            [unplaced],
        ):
            (await client.post("/predict/batch", json={"chips": chips})).raise_for_status()
        await client.post("/predict/batch?model=other", json={"chips": wafer("D", "1", {})})
        yield client


async def test_the_lots_are_the_model_s_own_and_the_newest_first(line):
    answer = (await line.get("/lots")).json()
    assert answer["lots"] == ["C", "B", "A"]
    assert (await line.get("/lots?model=other")).json()["lots"] == ["D"]
    summary = (await line.get("/summary?lot=A")).json()
    counts = {"chips": 50, "accepted": 48, "yield": 48 / 50, "first_pass_yield": 47 / 50}
    assert answer["yields"][2] == {
        "lot": "A",
        "end": summary["end"],
        **counts,
        "screened": 0,
        "holds": 0,
        "states": {"unscreened": 2},
        **dict.fromkeys(["inked", "unmapped", "by_release"], 0),
    }
    assert counts.items() <= summary.items()


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("", ("B", "1", 25)),
        ("lot=A", ("A", "1", 25)),
        ("wafer=2", ("A", "2", 25)),
        ("wafer=7", (None, "7", 3)),
        ("model=other", ("D", "1", 25)),
        ("lot=C", ("C", None, 0)),
        ("lot=B&wafer=2", ("B", "2", 0)),
    ],
)
async def test_the_map_is_of_the_newest_wafer_that_matches(line, query, found):
    answer = (await line.get(f"/wafer-map?{query}")).json()
    assert (answer["lot"], answer["wafer"], len(answer["dies"]["x"])) == found


async def test_a_die_shows_its_last_decision_and_leads_to_it(line):
    columns = (await line.get("/wafer-map?lot=A&wafer=1&test=1005")).json()["dies"]
    for field in "bin", "rule", "blamed_test", "map_bin", "map_good":
        assert set(columns.pop(field)) == {None}
    assert (columns.pop("column"), columns.pop("row")) == (columns["x"], columns["y"])
    dies = {die[:2]: die[2:] for die in zip(*columns.values(), strict=True)}
    assert dies[0, 1][:-1] == ("again", "above_threshold", None, 0.5)
    assert dies[1, 0][:-1] == ("A-1-10", "out_of_spec", "1005", -2.5)
    assert dies[2, 0][:-1] == ("A-1-20", "no_measurement", "1005", None)
    for chip_id, *_, cursor in dies.values():
        page = (await line.get("/decisions", params={"cursor": cursor, "limit": 1})).json()
        assert page["decisions"][0]["chip_id"] == chip_id


async def test_the_line_is_counted_in_training_s_bins(line):
    assert (await line.get("/histogram?test=1005&lot=A&wafer=1")).json() == {
        "low": -2.0,
        "high": 2.0,
        "good": [0, 0, 400, 500, 0, 0],
        "bad": [1, 0, 0, 0, 9, 0],
        "accepted": [0, 0, 0, 23, 0, 0],
        "rejected": [1, 0, 0, 0, 0, 0],
        "unmeasured": 1,
        "shifted": None,
    }


@pytest.mark.parametrize("route", ["/histogram", "/wafer-map"])
async def test_an_unknown_test_is_refused(line, route):
    response = await line.get(route, params={"test": "vref"})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["query", "test"])


async def test_the_sample_stands_in_for_a_histogram_that_an_old_artifact_lacks(client):
    await client.post("/predict/batch", json={"chips": [GOOD, BAD]})  # there is no log
    answer = (await client.get("/histogram?test=test1")).json()
    assert (answer["low"], answer["high"], sum(answer["accepted"])) == (-1.2, 1.2, 0)
    assert answer["good"].index(1) in (15, 16)  # 0 is on the edge between them
    assert answer["bad"].index(1) == 28


async def test_a_lot_far_from_training_gets_bins_of_its_own_and_its_own_cpk(models_dir):
    publish_product(models_dir)
    readings = np.random.default_rng(0).normal(50, 0.5, 25)
    scores = ({"1005": reading, "1006": reading / 100} for reading in readings.tolist())
    chips = wafer("F", "1", dict(zip(product(range(5), repeat=2), scores, strict=True)))
    async with in_process(models_dir, decision_log=f"sqlite:///{models_dir}/log.db") as client:
        await client.post("/predict/batch", json={"chips": chips + wafer("G", "1", {})})
        counts = (await client.get("/histogram?test=1005&lot=F")).json()
        capability = (await client.get("/capability?lot=F")).json()
        nothing = (await client.get("/capability?lot=H")).json()

    assert counts["rejected"] == [0, 0, 0, 0, 0, 25]
    own = counts["shifted"]
    inside = np.histogram(readings, 4, (own["low"], own["high"]))[0].tolist()
    assert own["rejected"] == [0, *inside, 0]
    assert max(inside) < 20

    def cpk(values):
        return pytest.approx((1 - statistics.mean(values)) / (3 * statistics.stdev(values)))

    found = {test: value for test, value in capability["cpk"].items() if value is not None}
    assert found == {"1005": cpk(readings), "1006": cpk(readings / 100)}
    assert (capability["chips"], nothing["chips"], set(nothing["cpk"].values())) == (25, 0, {None})


async def test_the_alarms_are_the_summary_s_of_the_same_chips(models_dir):
    publish_disc(models_dir)
    async with in_process(models_dir, decision_log=f"sqlite:///{models_dir}/log.db") as client:
        early = [GOOD | {"chip_id": f"c{n}"} for n in range(5)]
        await client.post("/predict/batch", json={"chips": early + [BAD] * 1_000})
        await client.post("/outcomes", json={"outcomes": [{"chip_id": "c1", "good": False}]})
        watched = (await client.get("/alarms")).json()
        newest = (await client.get("/summary?last=1000")).json()
    assert watched["alarms"] == newest["alarms"] != []
    assert (newest["outcomes"]["known"], watched["outcomes"]["bad_accepted"]) == (0, 1)
    assert watched["chips"] == 1_005
