"""The wafer step in the log, against `chipqa screen` on the same files."""

import csv
import io
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa as library
from chipqa.files.options import ReadOptions
from chipqa.log.database import Database
from chipqa.log.ingest import Intake
from chipqa.log.ingest.watching import Watcher
from chipqa.log.wafers import rejects
from chipqa.log.wafers.handouts import MapFolder
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.store.products import LiveModels
from chipqa.store.repository import Repository
from tests.log.logs import chips_in, decisions_in, logging, opened
from tests.wafer.wafers import AXES, TESTS, at, failed, trained, wafers, with_fields, write_datalog

MAPPING = "--maps", "maps", "--layout", "axes.toml"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///model_artifacts/log")
    Path("axes.toml").write_text(AXES)
    Path("in").mkdir()
    trained(screen=0.005).save("model_artifacts")
    return tmp_path / "model_artifacts"


@pytest.fixture
def log(folder):
    with closing(Database(folder / "log")) as database:
        yield database


def with_outlier(**options):
    chips = wafers(failing=0, **options)
    chips.scores[at(chips, 2, 3), 2] *= 100
    return chips


def as_requests(chips):
    def request(die):
        named = {field: chips.identity[field][die] for field in ("lot", "wafer", "x", "y", "site")}
        scores = zip((test.name for test in TESTS), chips.scores[die].tolist(), strict=True)
        scores = {test: score for test, score in scores if score == score}
        return named | {"scores": scores, "passed": not chips.bad[die]}

    return list(map(request, range(len(chips))))


def maps(name="maps"):
    return {path.name: path.read_text() for path in Path(name).glob("*")}


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@settings(max_examples=12)
@given(st.integers(0, 2**16), st.sampled_from([0.02, 0.045, 0.2]), st.integers(1, 4), st.booleans())
def test_however_files_arrive_it_agrees_with_screening_them_together(
    emptied, tmp_path_factory, seed, failing, parts, is_packaged
):
    database, folder = emptied(), tmp_path_factory.mktemp("files")
    random, model = np.random.default_rng(seed), trained(screen=0.2, dpat=3)
    chips = wafers(count=3, radius=6, seed=seed, failing=failing)
    chips = with_fields(chips, wafer=None, x=None, y=None) if is_packaged else chips
    paths, part_of = (
        [folder / f"{n}.csv" for n in range(parts)],
        random.integers(parts, size=len(chips)),
    )
    for number, path in enumerate(paths):
        write_datalog(path, chips.take(part_of == number))
        opened(database, model.artifact).ingest(path)

    whole = model.screening(paths)
    found = chips_in(database, "reason", "rule", "failed_test")
    columns = (whole.table[name].to_pylist() for name in ("reason", "rule", "failed_test"))
    assert [(REASONS[reason], *rest) for reason, *rest in found] == list(zip(*columns, strict=True))
    held, (lot,) = opened(database).holds(), opened(database).lots()
    assert sorted(hold["message"] for hold in held) == sorted(hold.message for hold in whole.holds)
    assert lot["accepted"] == sum(ACCEPTS[reason] for reason, *_ in found)
    assert lot["screened"] == sum(bool(rule) for _, rule, _ in found) > 0


def test_ingest_gives_the_maps_of_screen_and_a_second_run_changes_nothing(
    chipqa, folder, log_url, monkeypatch
):
    monkeypatch.setenv("CHIPQA_DECISION_LOG", log_url)
    chips = with_outlier(count=2)
    write_datalog("in/a.csv", failed(chips, np.arange(len(chips))[-100:], test=0))
    code, out, _ = chipqa("ingest", "in", *MAPPING)
    assert (code, "Hold 1. Lot A, wafer 2: its yield is" in out) == (0, True)
    chipqa("screen", "in", "--maps", "direct", *MAPPING[2:])
    assert maps() == maps("direct")
    assert list(maps()) == ["A_1.sinf"]
    with closing(Database(log_url)) as log:
        before = decisions_in(log), chipqa("holds", "list")
        assert "written" not in chipqa("ingest", "in", *MAPPING)[1]
        assert (decisions_in(log), chipqa("holds", "list")) == before
    second, first = (row for row in before[0] if (row["wafer"], row["x"], row["y"]) == ("1", 2, 3))
    assert (first["step"], first["decision"], first["overruled"]) == ("chip", "accept", True)
    assert [second[name] for name in ("step", "rule", "failed_test")] == ["wafer", "dpat", "leak"]
    assert second["distance"] > second["why"]["cut"] > 3
    assert second["why"]["score"] == first["scores"]["leak"] > 50 * second["why"]["wafer_median"]

    release = "holds", "release", "--lot", "A"
    assert "there are holds on wafer 2" in chipqa(*release, "--reason", "x")[2]
    assert chipqa(*release, "--wafer", "02", "--reason", " ")[0] == 2
    assert chipqa(*release, "--wafer", "02", "--reason", "=Probe card")[0] == 0
    assert {row["reason"] for row in rows(chipqa("holds", "list", "--released")[1])} == {
        "'=Probe card"
    }
    chipqa("ingest", "in", *MAPPING)
    chipqa("screen", "in", "--maps", "direct", "--force", *MAPPING[2:])
    assert (maps(), rows(chipqa("holds", "list")[1])) == (maps("direct"), [])


def test_a_wafer_with_no_axes_gets_its_map_once_they_are_stated(chipqa, log):
    write_datalog("in/a.csv", with_outlier())
    code, _, errors = chipqa("ingest", "in", "--maps", "maps")
    assert (code, "mirrored map" in errors, maps()) == (2, True, {})
    count = len(decisions_in(log))
    assert (chipqa("ingest", "in", *MAPPING)[0], list(maps())) == (0, ["A_1.sinf"])
    assert len(decisions_in(log)) == count
    assert "outside their folder" in chipqa("ingest", "in", "--maps", "in/maps")[2]


def test_two_nameless_wafers_never_share_a_map(chipqa, log):
    for seed in (1, 2):
        Path(f"in/{seed}").mkdir()
        write_datalog(f"in/{seed}/w.csv", with_fields(wafers(seed=seed), lot=None, wafer=None))
    chipqa("ingest", "in/1", *MAPPING)
    first = maps()
    assert "give their files other names" in chipqa("ingest", "in/2", *MAPPING)[2]
    assert (len(first), maps()) == (1, {})  # the second may be the first, corrected


@pytest.mark.parametrize("runs", [[["a.csv", "b.csv"]], [["a.csv"], ["b.csv"]]])
def test_a_retest_with_no_scores_does_not_clear_an_outlier(chipqa, log, runs):
    trained(screen=0.005, unmeasured="accept").save("model_artifacts", "sampled")
    chips, options = with_outlier(), ("--name", "sampled", *MAPPING[2:], "--maps")
    write_datalog("a.csv", chips)
    chipqa("screen", "a.csv", *options, "first")
    again = chips.take(np.array([at(chips, 2, 3), at(chips, 0, 0)]))
    again.scores[0] = np.nan
    write_datalog("b.csv", again)
    for files in runs:
        assert chipqa("ingest", *files, *options, "maps")[0] == 0
    chipqa("screen", "a.csv", "b.csv", *options, "direct")
    assert maps() == maps("direct") == maps("first")
    assert "E7" in maps()["A_1.sinf"]


def test_a_reject_with_no_place_holds_its_wafer_and_parts_hold_only_themselves(chipqa, log):
    chips = wafers(count=2, failing=0)
    write_datalog("in/a.csv", chips)
    loose = with_fields(failed(chips, [0], test=0), x=None, y=None)
    write_datalog("in/b.csv", loose.take(np.array([0])))
    write_datalog("in/c.csv", with_fields(loose, wafer=None).take(np.array([1])))
    out = chipqa("ingest", "in", *MAPPING)[1]
    assert "wafer 1: its map cannot show 1 reject with no x and y" in out
    assert "Lot A: it has 1 passing die" in out
    chipqa("screen", "in", "--maps", "direct", *MAPPING[2:])
    assert list(maps()) == list(maps("direct")) == ["A_2.sinf"]


def test_what_pruning_leaves_of_a_wafer_gets_no_map(chipqa, log_url, folder, monkeypatch):
    monkeypatch.setenv("CHIPQA_DECISION_LOG", log_url)
    chips = wafers(failing=0)
    write_datalog("a.csv", chips)
    chipqa("ingest", "a.csv", *MAPPING)
    chipqa("decisions", "prune", "--before", datetime.now(UTC).isoformat())
    assert (chipqa("ingest", "a.csv", *MAPPING)[0], len(maps())) == (0, 1)
    write_datalog("b.csv", chips.take(np.arange(50)))
    assert "were pruned" in chipqa("ingest", "b.csv", *MAPPING)[1]
    assert maps() == {}


def test_a_hold_on_the_beginning_of_a_file_goes_with_it(chipqa, log):
    chips = failed(wafers(failing=0), np.arange(9), test=0)
    write_datalog("a.csv", chips.take(np.arange(50)))
    assert "its yield is" in chipqa("ingest", "a.csv", *MAPPING)[1]
    write_datalog("a.csv", chips)
    assert "Hold" not in chipqa("ingest", "a.csv", *MAPPING)[1]
    assert len(maps()) == 1


@pytest.mark.anyio
async def test_a_stations_fail_withdraws_a_map_though_the_testers_clock_is_ahead(chipqa, folder):
    chips, start = wafers(failing=0), datetime.now(UTC) + timedelta(hours=8)
    write_datalog(file := Path("a.csv"), chips)
    file.write_text(f"Start time,{start:%Y-%m-%d %H:%M:%S}\n{file.read_text()}")
    chipqa("ingest", "a.csv", *MAPPING)
    write_datalog("b.csv", wafers(("B",)))
    async with logging(folder) as client:
        await client.post("/predict", json=as_requests(chips)[0] | {"passed": False})
        assert (await client.get("/summary?lot=A")).json()["rejects"]["tester_fail"] == 1
    assert "A_1.sinf: withdrawn" in chipqa("ingest", "b.csv", *MAPPING)[1]
    assert list(maps()) == ["B_1.sinf"]


def test_which_holds_lapse(chipqa, log):
    def causes(name, chips):
        write_datalog(name, chips)
        assert chipqa("ingest", name, *MAPPING)[0] == 0
        return {(row["wafer"], row["cause"]) for row in rows(chipqa("holds", "list")[1])}

    chips = wafers(failing=0)
    assert causes("few.csv", chips.take(np.arange(5))) == {("1", "unjudged"), ("1", "incomplete")}
    assert (causes("rest.csv", chips.take(np.arange(5, len(chips)))), len(maps())) == (set(), 1)
    dead = failed(chips, np.arange(150), test=0).take(np.arange(150))
    assert (("1", "yield") in causes("dead.csv", dead), maps()) == (True, {})
    assert ("1", "yield") in causes("mended.csv", chips.take(np.arange(150)))
    chipqa("holds", "release", "--lot", "A", "--every-wafer", "--reason", "Probed again")
    assert ("1", "yield") in causes("worse.csv", failed(chips, np.arange(200), test=0))


def test_a_lots_last_wafer_can_withdraw_the_others_maps(chipqa, log):
    chips = wafers(count=12, failing=0)
    size = len(chips) // 12
    chips = failed(chips, np.flatnonzero(np.arange(len(chips)) % size % 25 == 3), test=0)
    write_datalog("in/first.csv", chips.take(np.arange(size)))
    chipqa("ingest", "in", *MAPPING)
    assert len(maps()) == 1
    write_datalog("rest.csv", chips.take(np.arange(size, len(chips))))
    assert "A_1.sinf: withdrawn" in chipqa("ingest", "rest.csv", *MAPPING)[1]
    assert ({row["wafer"] for row in rows(chipqa("holds", "list")[1])}, maps()) == ({""}, {})
    chipqa("holds", "release", "--lot", "A", "--reason", "Known shift")
    chipqa("ingest", "rest.csv", *MAPPING)
    assert len(maps()) == 12


@pytest.mark.anyio
async def test_a_wafer_that_stations_sent(chipqa, folder, log_url):
    chips, wafer = with_outlier(), {"lot": "A", "wafer": 1}
    write_datalog("a.csv", chips)
    chipqa("screen", "a.csv", *MAPPING)
    requests, outlier = as_requests(chips), at(chips, 2, 3)
    async with logging(folder, log_url) as client:

        async def download(map_format="sinf"):
            return await client.get("/wafer-map", params=wafer | {"format": map_format})

        async def counts():
            summary = (await client.get("/summary?lot=A")).json()
            (lot,), (own,) = [
                (await client.get(path)).json()[name]
                for path, name in (("/lots", "yields"), ("/wafers?lot=A", "wafers"))
            ]
            assert summary["accepted"] == lot["accepted"] == own["accepted"]
            assert summary["first_pass_yield"] == lot["first_pass_yield"] == lot["yield"]
            assert sum(summary["rules"].values()) == lot["screened"] == own["screened"]
            return summary["chips"], own["screened"], own["state"]

        assert (await client.post("/screen", json=wafer)).status_code == 404
        assert (await download()).status_code == 404
        await client.post("/predict/batch", json={"chips": requests})
        assert (await download()).status_code == 409
        answer = (await client.post("/screen", json=wafer)).json()
        assert answer == (await client.post("/screen", json={"lot": "A"})).json()
        assert (2, 3, "dpat") in [(die["x"], die["y"], die["rule"]) for die in answer["rejects"]]
        screened = answer["screened"]
        assert await counts() == (len(chips), screened, "released")
        assert (await download()).text == maps()["A_1.sinf"]
        assert 'filename="A_1.xml"' in (await download("g85")).headers["content-disposition"]
        dies = (await client.get("/wafer-map")).json()["dies"]
        die = list(zip(dies["x"], dies["y"], strict=True)).index((2, 3))
        assert (dies["reason"][die], dies["bin"][die]) == ("outlier", "231")
        page = await client.get("/decisions", params={"cursor": dies["cursor"][die]})
        assert page.json()["decisions"][0]["rule"] == "dpat"

        ordinary = as_requests(wafers(failing=0))[outlier]
        for request in (ordinary, ordinary | {"passed": False}, ordinary):
            await client.post("/predict", json=request)
        assert await counts() == (len(chips), screened, "unscreened")
        assert (await download()).status_code == 409
        await client.post("/screen", json=wafer)
        assert await counts() == (len(chips), screened, "released")
        assert (await download()).text == maps()["A_1.sinf"]  # it is an outlier still


@pytest.mark.anyio
async def test_another_version_screens_anew_but_clears_no_die(chipqa, folder):
    chips = with_outlier()
    write_datalog("a.csv", chips)
    chipqa("ingest", "a.csv", *MAPPING)
    plain, repository = trained().artifact, Repository(folder, "default")
    repository.save(plain)
    repository.promote(plain.version)
    async with logging(folder) as client:
        pinned = await client.post(f"/screen?version={plain.version}", json={"lot": "A"})
        answer = (await client.post("/screen", json={"lot": "A"})).json()
        assert (pinned.status_code, answer["version"]) == (422, plain.version)
        assert (2, 3) in [(die["x"], die["y"]) for die in answer["rejects"]]
        assert (await client.get("/wafer-map?lot=A&wafer=1&format=sinf")).text == maps()["A_1.sinf"]
        # The wafer step's decisions take no place among the last so many.
        assert (await client.get("/summary?last=10")).json()["chips"] == 10


@pytest.mark.anyio
async def test_holds_over_http(folder):
    async with logging(folder) as client:
        await client.post("/predict/batch", json={"chips": as_requests(wafers())[:50]})
        (hold,) = (await client.post("/screen", json={"lot": "A", "wafer": "1"})).json()["holds"]
        assert (await client.get("/holds")).json() == {"holds": [hold]}
        assert (hold["lot"], hold["wafer"], hold["cause"]) == ("A", "1", "incomplete")
        assert "is held" in (await client.get("/wafer-map?lot=A&wafer=1&format=sinf")).text
        for body, status in (
            ({"lot": "A", "wafer": 1}, 422),
            ({"lot": "A", "wafer": 1, "reason": ""}, 422),
            ({"reason": "all"}, 422),
            ({"lot": "A", "reason": "the lot"}, 404),
            ({"ids": [hold["id"], 99], "reason": "both"}, 404),
            ({"lot": "A", "wafer": 1, "reason": "A \0 sample"}, 200),
            ({"ids": [hold["id"]], "reason": "again"}, 404),
        ):
            assert (await client.post("/holds/release", json=body)).status_code == status, body
        (released,) = (await client.get("/holds?released=true")).json()["holds"]
        assert released["reason"] == "A \0 sample"
        assert (await client.post("/screen", json={"lot": "A"})).json()["holds"] == []
        assert (await client.get("/wafer-map?lot=A&wafer=1&format=sinf")).status_code == 200


@pytest.mark.anyio
async def test_a_watch_keeps_the_maps_in_step(chipqa, log, folder):
    def follower():
        intake = Intake(
            log, LiveModels.load(folder), ReadOptions(), MapFolder(log, Path("maps"), "sinf")
        )
        return Watcher(intake, [Path("in")], 0)

    def after_a_poll():
        list(watcher.poll())
        return sorted(maps())

    chips = wafers(count=2, failing=0)
    write_datalog("in/a.csv", chips.take(np.arange(len(chips) // 2 + 3)))
    with patch.object(Intake, "screen", return_value=()):
        opened(log, trained(screen=0.005).artifact).ingest("in", layout="axes.toml")
    watcher = follower()  # after a run that ended before it screened
    assert after_a_poll() == ["A_1.sinf"]
    chipqa("holds", "release", "--lot", "A", "--wafer", 2, "--reason", "A sample")
    assert after_a_poll() == ["A_1.sinf", "A_2.sinf"]
    Path("maps/A_2.sinf").unlink()  # collected
    async with logging(folder) as client:
        await client.post("/predict", json=as_requests(chips)[0])
        assert after_a_poll() == []
        await client.post("/screen", json={"lot": "A", "wafer": 1})
    assert after_a_poll() == ["A_1.sinf"]


def test_a_wafer_that_cannot_be_screened_gets_no_map_and_stops_no_other(chipqa, log, monkeypatch):
    def failing_for_the_first(screening):  # by its name, as two threads screen them
        if screening.runs.chips.identity["wafer"][0] == "1":
            raise MemoryError
        return {}

    write_datalog("a.csv", wafers(count=2))
    monkeypatch.setattr(rejects, "whys", failing_for_the_first)
    code, _, errors = chipqa("ingest", "a.csv", *MAPPING)
    assert (code, "MemoryError" in errors, list(maps())) == (2, True, ["A_2.sinf"])


def test_a_chip_that_arrives_during_a_screening_is_not_missed(chipqa, log, monkeypatch):
    chips, artifact, whys = with_outlier(), trained(screen=0.005).artifact, rejects.whys
    late = np.arange(len(chips)) == at(chips, 2, 3)
    write_datalog("a.csv", chips.take(~late))
    write_datalog("b.csv", chips.take(late))

    def meanwhile(found):
        with patch.object(Intake, "screen", return_value=()):
            opened(log, artifact).ingest("b.csv")
        return whys(found)

    monkeypatch.setattr(rejects, "whys", meanwhile)
    chipqa("ingest", "a.csv")
    assert (2, 3, "dpat") in chips_in(log, "x", "y", "rule")


@pytest.mark.slow
def test_a_folder_of_real_lots(chipqa, log, public_data):
    lots = public_data / "mosfet_lots"
    others = [lot for lot in lots.iterdir() if lot.stem != "FA55-5136"]
    library.train(others, accept=1, screen=0.005).save("model_artifacts", "real")
    assert chipqa("ingest", lots, "--name", "real", *MAPPING)[0] == 0
    errors = chipqa("screen", lots, "--name", "real", "--maps", "direct", *MAPPING[2:])[2]
    assert maps() == maps("direct")
    assert len(maps()) >= 94
    held = {row["message"] for row in rows(chipqa("holds", "list")[1])}
    assert held == {line.strip() for line in errors.splitlines() if line.startswith("  Lot ")}
