"""Hold, scrap, ink, withdraw and undo, from the datalogs of two steps to the maps."""

import gzip
import hashlib
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.core.errors import InputError
from chipqa.decision_log import DecisionLog
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.store.products import LiveModels
from tests.wafer.probing import LEAKY, OUTLIER, PLACES, both_steps, good_dies, probe, sinf

ALL, DIE, OTHER = set(PLACES), (1, 2), (-3, 0)
ONE, MAP = {"lot": "L1", "wafer": "1"}, Path("maps/L1_1.sinf")
POOR = dict.fromkeys(PLACES[:40], LEAKY)  # enough for holds


def take(log, *paths):
    """Returns the names of the maps that are now out."""
    log.ingest(paths or "in", maps="maps")
    return sorted(path.stem for path in Path("maps").glob("*.sinf"))


def states(log, lot="L1"):
    return [wafer["state"] for wafer in log.wafers(lot, "hot")]


def test_a_hold_takes_back_the_map_until_a_person_releases_it(plant):
    both_steps(), both_steps(wafer="2")
    assert take(plant) == ["L1_1", "L1_2"]
    held = plant.dispose("hold", "Scratches", lot="L1", wafer="01", by="Ada")
    assert held["warnings"] == [f"{MAP.resolve()} is now wrong, and was taken back."]
    assert (MAP.exists(), take(plant), states(plant)) == (False, ["L1_2"], ["held", "released"])
    (hold,) = plant.holds(model="cold")
    assert (hold["cause"], hold["message"]) == (
        "manual",
        "Lot L1, wafer 1: held by Ada: Scratches.",
    )

    plant.screen("L1")
    probe("in/again.stdf", [DIE], retest="Y")
    assert take(plant) == ["L1_2"]
    plant.release("Only dust", **ONE, by="Bo")
    assert take(plant) == ["L1_1", "L1_2"]
    assert [wafer["by_release"] for wafer in plant.wafers("L1")] == [True, False]


@pytest.mark.parametrize(("action", "state"), [("hold", "held"), ("scrap", "scrapped")])
def test_what_is_said_of_a_lot_is_true_of_its_later_wafers(plant, action, state):
    both_steps(), both_steps(lot="L2")
    take(plant)
    done = plant.dispose(action, "Wrong implant", lot="L1")
    both_steps(wafer="2")
    assert (take(plant), states(plant)) == (["L2_1"], [state, state])
    plant.dispose("undo", "That was L7", id=done["id"])
    assert (take(plant), plant.holds()) == (["L1_1", "L1_2", "L2_1"], [])


def test_no_release_retest_or_screening_lifts_a_scrap(plant):
    both_steps(POOR)
    take(plant)
    ids = [hold["id"] for hold in plant.holds() if not hold["by_lot"]]
    scrap = plant.dispose("scrap", "Cracked", **ONE)
    for named in ONE, {"ids": ids}:
        with pytest.raises(NotReadyError, match="no release lifts"):
            plant.release("SCRAP, do not ship", **named)
    assert not [hold for hold in plant.holds() if not hold["by_lot"]]

    probe("in/again.stdf", list(POOR), retest="Y")
    plant.screen("L1")
    assert (take(plant), states(plant)) == ([], ["scrapped"])
    with pytest.raises(NotReadyError, match=r"scrapped by \w+: Cracked"):
        plant.wafer_map("L1", "1")
    with pytest.raises(NotReadyError, match=f"already, by disposition {scrap['id']}"):
        plant.dispose("scrap", "Cracked", **ONE)


def test_an_undone_release_holds_the_wafer_again(plant):
    both_steps(POOR)
    take(plant)
    held = plant.holds()
    release = plant.release("Known", lot="L1", every_wafer=True)[0]["release"]
    assert take(plant) == ["L1_1"]
    plant.dispose("undo", "Not known after all", id=release)
    assert (MAP.exists(), take(plant), plant.holds()) == (False, [], held)


def test_ink_stays_through_a_retest_and_is_in_every_count(plant):
    both_steps({OTHER: OUTLIER})
    take(plant)
    before = MAP.read_text()
    ink = plant.dispose("ink", "Probe marks", **ONE, dies=[DIE, (0, 0)], by="Ada")
    assert (MAP.exists(), take(plant)) == (False, ["L1_1"])
    probe("in/again.stdf", [DIE], retest="Y")
    take(plant)
    assert good_dies(MAP) == ALL - {DIE, (0, 0), OTHER}
    assert sinf(MAP.read_text())[1][DIE] == f"{236:X}"

    (lot,), (wafer,), summary = plant.lots("hot"), plant.wafers("L1", "hot"), plant.summary
    assert [(each["accepted"], each["screened"], each["inked"]) for each in (lot, wafer)] == [
        (94, 1, 2)
    ] * 2
    assert (wafer["dies"], wafer["good"]) == (97, 94)
    assert summary(model="hot", lot="L1").rejects["inked"] == 2
    inked = plant.decisions(model="hot", reason="inked")["decisions"]
    assert {each["why"]["message"] for each in inked} == {"It was inked by Ada: Probe marks."}

    plant.dispose("undo", "Another wafer", id=ink["id"])
    take(plant)
    assert (MAP.read_text(), plant.lots("hot")[0]["accepted"]) == (before, 96)


@pytest.mark.parametrize(
    ("action", "named", "error", "cause"),
    [
        ("hold", {"lot": "L9"}, NotLoggedError, "no results of lot L9"),
        ("scrap", {"lot": "L1", "wafer": ""}, InputError, "names nothing"),
        ("scrap", {"wafer": "1"}, NotLoggedError, "no results of wafer 1"),
        ("scrap", {}, InputError, "name the"),
        ("scrap", ONE | {"dies": [DIE]}, InputError, "takes no"),
        ("ink", ONE, InputError, "needs"),
        ("ink", {"lot": "L1", "dies": [DIE]}, InputError, "whose dies are inked"),
        ("ink", ONE | {"dies": [DIE, (5, 5)]}, InputError, r"no die at \(5, 5\), so none"),
        ("ink", ONE | {"dies": [(1.5, 2)]}, InputError, "whole numbers"),
        ("withdraw", ONE, InputError, "needs"),
        ("withdraw", {"file": "other.stdf"}, NotLoggedError, "no file other.stdf"),
        ("undo", {"id": 1}, NotLoggedError, "no disposition 1"),
        ("release", ONE, InputError, "must be one of"),
    ],
)
def test_a_slip_is_refused_and_changes_nothing(plant, action, named, error, cause):
    take(plant, *both_steps())
    with pytest.raises(error, match=cause):
        plant.dispose(action, "Because", **named)
    assert (plant.history("L1")["dispositions"], MAP.exists()) == ([], True)


def test_a_withdrawn_file_stays_out_in_any_wrapping_but_a_corrected_one_comes_in(plant):
    hot, _ = both_steps()
    wrong = probe("in/wrong.stdf", POOR, started=2_000, retest="Y")
    assert take(plant) == []
    done = plant.dispose("withdraw", "Another wafer's", file="wrong.stdf")
    assert (take(plant), plant.holds(), good_dies(MAP)) == (["L1_1"], [], ALL)

    shutil.copy(wrong, "in/renamed.stdf")
    Path("in/wrong.stdf.gz").write_bytes(gzip.compress(wrong.read_bytes()))
    with zipfile.ZipFile("in/day.zip", "w") as archive:
        archive.write(wrong), archive.write(hot)
    assert (take(plant), good_dies(MAP)) == (["L1_1"], ALL)
    kept = [each for each in plant.decisions(limit=1_000)["decisions"] if each["withdrawn"]]
    assert len(kept) == 97

    probe(wrong, {DIE: LEAKY}, wafer="2")
    take(plant)
    assert [wafer["chips"] for wafer in plant.wafers("L1", "hot")] == [97, 97]
    with pytest.raises(InputError, match="is not of lot L2"):
        plant.dispose("undo", "Ours", id=done["id"], lot="L2")


def test_withdrawing_an_unreadable_file_ends_its_hold(plant):
    hot, _ = both_steps()
    Path("in/cut.stdf").write_bytes(hot.read_bytes()[:-900] + b"\xff" * 40)
    assert take(plant) == []
    plant.dispose("withdraw", "A broken copy", file=Path("in/cut.stdf"))
    assert (take(plant), plant.holds(), plant.files(unreadable=True)) == (["L1_1"], [], [])


def test_the_history_answers_an_auditor_with_no_models(plant):
    hot, cold = both_steps({DIE: OUTLIER})
    both_steps(wafer="2")
    take(plant)
    first, versions = MAP.read_bytes(), plant.models.versions
    ink = plant.dispose("ink", "Probe marks", **ONE, dies=[OTHER], by="Ada")
    plant.dispose("hold", "Audit", lot="L1", by="Bo")
    plant.dispose("scrap", "Cracked", lot="L1", wafer="2")
    plant.release("Audit passed", lot="L1", by="Cy")
    second = plant.wafer_map("L1", "1").content
    limits = chipqa.load("model_artifacts", "hot").screening([hot, cold]).limits
    shutil.rmtree("model_artifacts")

    with chipqa.open_log() as log:
        found = log.history("L1", "01")
    assert {(run["sha256"], run["step"], *run["versions"]) for run in found["runs"]} == {
        (sha256(hot.read_bytes()), "HOT", versions["hot"]),
        (sha256(cold.read_bytes()), "COLD", versions["cold"]),
    }
    used = {(e["step"], e["test"]): e for each in found["screenings"] for e in each["limits"]}
    assert len(limits) == 4
    for row in limits.to_pylist():
        own = used[row["step"], row["test"]]
        assert (own["low"], own["high"]) == pytest.approx((row["low"], row["high"]))
    assert [(each["action"], each["by"]) for each in found["dispositions"]] == [
        ("ink", "Ada"),
        ("hold", "Bo"),
        ("release", "Cy"),
    ]
    assert found["dispositions"][0]["dies"] == ink["dies"] == [list(OTHER)]
    assert [(each["sha256"], bool(each["recalled"])) for each in found["maps"]] == [
        (sha256(first), True),
        (None, False),
        (sha256(second), False),
    ]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


# A wafer's two passes, and files that may come after them.
FILES = {
    "hot": ({DIE: LEAKY, OTHER: OUTLIER}, {}),
    "cold": ({(0, 0): LEAKY}, {"step": "COLD"}),
    "retest": ([DIE, OTHER, (4, 1)], {"retest": "Y", "started": 2_000}),
    "twice": ({(2, 2): LEAKY, (4, 1): OUTLIER}, {"started": 3_000}),
    "poor": (POOR, {"step": "COLD", "retest": "Y", "started": 4_000}),
}
ACTIONS = st.sampled_from(["file", "file", "hold", "scrap", "ink", "withdraw", "undo"])


@settings(max_examples=40)
@given(st.data())
def test_only_what_stands_counts_however_it_came_about(emptied, two_steps, tmp_path_factory, data):
    """The oracle is `screen` on the files that are not withdrawn, less the inked dies."""
    log = DecisionLog(emptied(), LiveModels({}, None, two_steps).now())
    with chdir(tmp_path_factory.mktemp("day")):
        files = {name: probe(f"in/{name}", dies, **more) for name, (dies, more) in FILES.items()}
        waiting, stands = data.draw(st.permutations(list(files.values()))), {}
        came = [waiting.pop()]
        take(log, *came)
        for action in data.draw(st.lists(ACTIONS, min_size=3, max_size=10)):
            kept = [path for path in came if ("withdraw", path) not in stands.values()]
            if action == "file" and waiting:
                came.append(waiting.pop())
            elif action == "undo" and stands:
                number = data.draw(st.sampled_from(list(stands)))
                del stands[log.dispose("undo", "Why", id=number)["undoes"]]
            elif action == "withdraw" and kept:
                path = data.draw(st.sampled_from(kept))
                stands[log.dispose(action, "Why", file=path)["id"]] = action, path
            elif action == "ink" and set(kept) - {files["retest"]}:
                die = data.draw(st.sampled_from([DIE, OTHER, (4, 1), (3, 3)]))
                stands[log.dispose(action, "Why", **ONE, dies=[die])["id"]] = action, die
            elif action in ("hold", "scrap") and kept and (action, None) not in stands.values():
                stands[log.dispose(action, "Why", **ONE)["id"]] = action, None
            take(log, *came)

        kept = [path for path in came if ("withdraw", path) not in stands.values()]
        if not kept:
            assert (MAP.exists(), log.lots("hot"), log.lots("cold")) == (False, [], [])
            return
        expected = chipqa.load(two_steps, "hot").screening(kept)
        if ("scrap", None) in stands.values():
            assert not MAP.exists()
            return
        held = {hold["message"] for hold in log.holds() if hold["cause"] != "manual"}
        assert held == {hold.message for hold in expected.holds}
        assert MAP.exists() == (not held and ("hold", None) not in stands.values())
        if log.holds():
            log.release("Why", lot="L1", every_wafer=True)
        take(log, *came)
        (released,) = expected.write_maps("expected", force=True)
        inked = {die for action, die in stands.values() if action == "ink"}
        assert good_dies(MAP) == good_dies(released) - inked
