"""The folder of maps, and the watcher that keeps it."""

import errno
import os
import shutil
import stat
import zipfile
from pathlib import Path
from unittest.mock import patch

import pytest

import chipqa as library
from chipqa.files.options import ReadOptions
from chipqa.log.ingest import Ingested, Intake, MapChange, NotScreened, Trouble, watching, writing
from chipqa.log.wafers.handouts import MapFolder
from chipqa.store.products import LiveModels
from tests.log.disks import fill, small_disk
from tests.wafer.probing import LEAKY, PLACES, good_dies, past, probe, sinf
from tests.wafer.wafers import AXES

MAP, DIE, ALL = Path("maps/L1_1.sinf"), (1, 2), set(PLACES)
BUCK = {"part": "BUCK", "limit": 80.0}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    headers = {"ldo": {"axes": None}, "buck": BUCK}
    return {
        name: library.train(past(folder / name, **own)).artifact for name, own in headers.items()
    }


@pytest.fixture
def log(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    monkeypatch.setattr(watching, "_LISTING_SHARE", 1e9)
    for name, artifact in trained.items():
        library.TrainedModel(artifact).save("model_artifacts", name, promote=True)
    Path("in").mkdir()
    with library.open_log(create=True) as log:
        yield log


def watcher(log, *more, **options):
    """Returns what polls once."""
    maps = MapFolder(log.database, Path("maps"), "sinf")
    intake = Intake(
        log.database, LiveModels.load(Path("model_artifacts")), ReadOptions(**options), maps
    )
    poll = watching.Watcher(intake, [*more, Path("in")], 0).poll
    return lambda: list(poll())


def names(folder="maps"):
    return sorted(path.stem for path in Path(folder).glob("*"))


def test_a_map_is_handed_to_each_folder_once_for_each_change(log):
    probe("in/1.stdf")
    log.ingest("in", maps="maps")
    MAP.unlink()  # collected
    probe("in/2.stdf", wafer="2")
    probe("in/same result.stdf", [DIE], retest="Y", started=1_500)
    log.ingest("in", maps="maps")
    watcher(log)()
    log.ingest("in", maps="another")
    assert (names(), names("another")) == (["L1_2"], ["L1_1", "L1_2"])
    probe("in/retest.stdf", [(DIE, LEAKY)], retest="Y", started=2_000)
    log.ingest("in/retest.stdf", maps="maps")
    assert good_dies(MAP) == ALL - {DIE}


def test_on_a_full_disk_wrong_maps_go_and_the_right_ones_follow_later(log, tmp_path):
    with small_disk(tmp_path / "maps", 1) as disk:
        for wafer in "123":
            probe(f"in/{wafer}.stdf", wafer=wafer)
        (poll := watcher(log))()
        probe("in/retest.stdf", [(DIE, LEAKY)], retest="Y")
        probe("in/dead.stdf", [(place, LEAKY) for place in PLACES[:40]], wafer="3", retest="Y")
        probe("in/4.stdf", wafer="4")
        ballast, unlink = fill(disk), Path.unlink

        def taken_at_once(path, **options):
            unlink(path, **options)
            fill(disk)

        with patch.object(Path, "unlink", taken_at_once):
            faults = [e.path.stem for e in poll() + poll() if isinstance(e, MapChange) and e.fault]
        assert (faults, sorted(p.stem for p in disk.glob("*.sinf"))) == (["L1_1", "L1_4"], ["L1_2"])
        ballast.unlink()
        poll()
        assert (good_dies(MAP), names()) == (ALL - {DIE}, ["L1_1", "L1_2", "L1_4"])


def test_one_watcher_serves_two_products_and_neither_touches_the_others_map(log):
    probe("in/ldo.stdf")
    probe("in/buck.stdf", lot="L2", **BUCK)
    (poll := watcher(log))()
    assert [sinf(p.read_text())[0]["DEVICE"] for p in sorted(Path("maps").iterdir())] == [
        "LDO",
        "BUCK",
    ]
    ours = MAP.read_text()
    probe("in/namesake.stdf", PLACES[:50], closed=False, **BUCK)  # held
    poll()
    probe("in/namesake.stdf", **BUCK)
    faults = [event.fault for event in poll() if isinstance(event, MapChange)]
    assert (faults, MAP.read_text()) == (["another product's map has this name"], ours)
    MAP.unlink()
    poll()
    assert sinf(MAP.read_text())[0]["DEVICE"] == "BUCK"


def test_a_product_with_a_log_of_its_own_leaves_the_others_map_alone(log, chipqa, monkeypatch):
    log.ingest(probe("ldo.stdf"), maps="maps")
    ours = MAP.read_text()
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///another")
    for dies in PLACES[:50], PLACES:
        chipqa("ingest", probe("buck.stdf", dies, **BUCK), "--name", "buck", "--maps", "maps")
        assert MAP.read_text() == ours


def test_a_watcher_that_is_started_again_with_the_axes_writes_the_map(log):
    probe("in/a.stdf", axes=None)
    assert "state `x_grows`" in watcher(log)()[-1].fault
    Path("axes.toml").write_text(AXES)
    watcher(log, layout="axes.toml")()
    assert good_dies(MAP) == ALL


def test_a_folder_that_cannot_be_read_is_reported_once_and_a_linked_one_is_read(log, chipqa):
    for name in "lost+found", "locked":
        probe(f"in/{name}/a.stdf", wafer="9")
    probe("elsewhere/a.stdf")
    Path("in/linked").symlink_to("../elsewhere")
    scandir, poll = os.scandir, watcher(log)

    def refusing(folder):
        if Path(folder).name in ("lost+found", "locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    with patch("os.scandir", refusing):
        troubles = [str(event.error) for event in poll() + poll() if isinstance(event, Trouble)]
        assert (troubles, names()) == (["cannot read in/locked: Permission denied"], ["L1_1"])
        code, _, errors = chipqa("ingest", "in", "--maps", "once")
        assert (code, "in/locked" in errors, names("once")) == (2, True, ["L1_1"])


def test_a_folder_that_cannot_be_synced_gets_its_maps(log):
    fsync = os.fsync

    def only_files(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    with patch("os.fsync", only_files):
        log.ingest(probe("in/a.stdf"), maps="maps")
    assert good_dies(MAP) == ALL


def test_a_file_that_kills_the_watcher_twice_is_passed_over(log, monkeypatch):
    os.utime(probe("in/a.stdf"), (0, 0))
    probe("in/b.stdf", wafer="2")
    for _ in range(2):
        with patch.object(Intake, "read", side_effect=SystemExit), pytest.raises(SystemExit):
            watcher(log)()
    first, second = (event for event in watcher(log)() if isinstance(event, Ingested))
    assert ("killed twice" in first.cause, second.chips, names()) == (True, 97, ["L1_2"])
    watcher(log)()  # as after the machine was given more memory
    assert (names(), log.files(unreadable=True)) == (["L1_1", "L1_2"], [])


def test_a_wrong_map_goes_before_the_next_file_is_read(log):
    log.ingest(probe("in/a.stdf"), maps="maps")
    shutil.rmtree("in")
    os.utime(probe("in/retest.stdf", [(DIE, LEAKY)], retest="Y"), (0, 0))
    probe("in/next.stdf", wafer="2")
    seen = []
    log.ingest(
        "in", maps="maps", tell=lambda e: isinstance(e, Ingested) and seen.append(MAP.exists())
    )
    assert (seen[1], good_dies(MAP)) == (False, ALL - {DIE})


def test_another_products_ingest_does_not_mend_an_unreadable_retest(log, chipqa):
    probe("in/a.stdf")
    retest = probe("in/retest.stdf", [(DIE, LEAKY)], retest="Y")
    retest.write_bytes(retest.read_bytes()[:-30])
    for name, path in ("ldo", "in"), ("buck", retest), ("ldo", "in/a.stdf"):
        chipqa("ingest", path, "--name", name, "--maps", "maps")
        assert ([hold["cause"] for hold in log.holds()], names()) == (["conflict"], [])


@pytest.mark.parametrize("killed", ["watcher", "ingest"])
def test_a_watcher_finishes_a_file_of_two_products(log, killed):
    with zipfile.ZipFile("in/both.zip", "w") as both:
        both.write(probe("ldo.stdf"))
        both.write(probe("buck.stdf", lot="L2", **BUCK))
    write, calls = writing.write, []

    def once(*arguments):
        if calls:
            raise SystemExit
        calls.append(arguments)
        return write(*arguments)

    with patch.object(writing, "write", once), pytest.raises(SystemExit):
        watcher(log)() if killed == "watcher" else log.ingest("in")
    watcher(log)()
    assert names() == ["L1_1", "L2_1"]


def test_a_folder_that_is_away_stops_no_other(log):
    probe("in/a.stdf")
    poll = watcher(log, Path("away"))
    (trouble,) = (event for event in poll() + poll() if isinstance(event, Trouble))
    assert (str(trouble.error), names()) == (
        "cannot read away: No such file or directory",
        ["L1_1"],
    )
    probe("away/b.stdf", wafer="2")
    poll()
    assert names() == ["L1_1", "L1_2"]


def test_a_watcher_tries_again_to_screen_a_wafer(log, monkeypatch):
    monkeypatch.setattr(watching, "_RETRY_SECONDS", 0)
    probe("in/a.stdf")
    poll = watcher(log)
    with patch("chipqa.log.wafers.screening.judge", side_effect=MemoryError):
        assert (NotScreened in map(type, poll()), names()) == (True, [])
    poll()
    assert good_dies(MAP) == ALL
