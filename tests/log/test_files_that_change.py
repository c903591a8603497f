"""Files that grow, come again, or cannot be read."""

import bz2
import gzip
import io
import struct
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pytest

import chipqa as library
from chipqa.files import salvage
from chipqa.files.routing import Router
from chipqa.log import files
from chipqa.log.ingest import Ingested, writing
from chipqa.log.ingest.reading import Source
from chipqa.store.products import LiveModels
from tests.log.logs import chips_in, logging, records_of
from tests.wafer.probing import LEAKY, OUTLIER, PLACES, good_dies, past, probe, sinf
from tests.wafer.wafers import AXES

MAP, DIE, OTHER, ALL = Path("maps/L1_1.sinf"), (1, 2), (-3, 0), set(PLACES)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return library.train(past(tmp_path_factory.mktemp("past"), axes=None), dpat=8).artifact


@pytest.fixture
def log(trained, log_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library.TrainedModel(trained).save("model_artifacts", promote=True)
    Path("axes.toml").write_text(AXES)
    Path("in").mkdir()
    with library.open_log(log_url, create=True) as log:
        log.url = log_url
        yield log


def take(log, *paths, **options):
    """Returns the causes of the open holds."""
    log.ingest(paths or "in", maps="maps", **options)
    return sorted(hold["cause"] for hold in log.holds())


def history(log):
    return log.decisions(limit=10_000)["decisions"][::-1]


def text(dies=PLACES, wafer=1, fails=(), seed=0):
    """Its last column is a score."""
    rows = (
        f"L1,{wafer},{x},{y},{'fail' if (x, y) in fails else 'pass'},"
        f"{50 + (n + seed) % 7},{1 + (n * 7 + seed) % 19 / 1000 + 0.00001:.5f}\n"
        for n, (x, y) in enumerate(dies)
    )
    return "lot,wafer,x,y,result,leak,vref\n" + "".join(rows)


@pytest.fixture
def texts(log):
    """A model of text files."""
    for wafer in range(4):
        Path(f"{wafer}.csv").write_text(text(wafer=wafer, fails=PLACES[wafer::50], seed=wafer))
    limits = {"vref": (0.9, 1.1), "leak": (0, 100)}
    model = library.train(sorted(Path().glob("*.csv")), limits=limits, layout="axes.toml")
    model.save("model_artifacts", promote=True)


@pytest.mark.parametrize("name", ["a.csv", "renamed.csv"])
def test_a_file_that_gains_a_wafer_changes_nothing_else(log, texts, name):
    first = text() + text(wafer=2, fails=PLACES[:40]).partition("\n")[2]
    Path("in/a.csv").write_text(first)
    take(log)
    Path("in/retest.csv").write_text(text([DIE], fails=[DIE], seed=3))
    take(log)
    before, holds = history(log), log.holds()
    assert (good_dies(MAP), {hold["wafer"] for hold in holds}) == (ALL - {DIE}, {"2"})
    Path("in", name).write_text(first + text(wafer=3).partition("\n")[2])
    take(log)
    assert (good_dies(MAP), good_dies(MAP.with_stem("L1_3"))) == (ALL - {DIE}, ALL)
    assert [row | {"file": 0} for row in history(log)[:-97]] == [r | {"file": 0} for r in before]
    assert (log.holds(), log.summary(lot="L1").chips) == (holds, 3 * 97)


def test_growth_clears_no_reject_of_an_earlier_version(log):
    records = [(place, OUTLIER if place == PLACES[5] else None) for place in PLACES]
    probe("in/a.stdf", records[:-1], closed=False)
    assert take(log) == ["incomplete"]
    library.train(past("plain")).save("model_artifacts", promote=True)
    probe("in/a.stdf", records)
    assert (take(log), sinf(MAP.read_text())[1][PLACES[5]]) == ([], "E7")


def test_an_open_hold_keeps_its_id_until_it_gets_worse(log):
    def ids(count):
        probe(
            "in/a.stdf", [(p, LEAKY if n % 90 < 30 else None) for n, p in enumerate(PLACES)][:count]
        )
        take(log)
        return {hold["id"] for hold in log.holds() if hold["cause"] == "yield"}

    assert ids(50) == ids(60) == ids(90) != ids(97) != set()


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("name", ["a.csv", "copy.csv"])
def test_a_copy_that_is_cut_anywhere_is_the_beginning_of_its_file(log, texts, name, is_first):
    for wafer, cut in enumerate([2, 4, 6, 7, 8, 9, 11, 14, 17, 21, 24, 26]):
        whole, lines = text(wafer=wafer + 10), 97 if wafer % 2 else 30
        part = "".join(whole.splitlines(keepends=True)[: lines + 1])[:-cut]
        both = [(f"in/{wafer}{name}", part), (f"in/{wafer}a.csv", whole)]
        for path, content in both if is_first else both[::-1] + both[1:]:
            Path(path).write_text(content)
            take(log, path)
        assert good_dies(MAP.with_stem(f"L1_{wafer + 10}")) == ALL, cut
    assert (log.holds(), len(history(log))) == ([], 12 * 97)


@pytest.mark.parametrize("cut", [2, 3, 4, 5])
def test_a_copy_that_is_cut_within_its_verdict_scraps_no_die(log, texts, cut):
    rows = [line.split(",") for line in text().splitlines()]
    lines = [",".join([*row[:4], *row[5:], row[4]]) + "\n" for row in rows]
    Path("in/a.csv").write_text("".join(lines))
    Path("in/copy.csv").write_text("".join(lines[:40])[:-cut])
    assert (take(log), good_dies(MAP)) == ([], ALL)


def test_screen_passes_over_a_copy_that_is_cut_within_a_number(log, texts, chipqa):
    Path("in/a.csv").write_text(text())
    Path("in/copy.csv").write_text(text(PLACES[:30]).rpartition(",")[0] + ",1.")
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    assert (code, good_dies(MAP), "copy.csv, which adds nothing to a.csv" in errors) == (
        0,
        ALL,
        True,
    )


@pytest.mark.parametrize("ending", ["\n", ""])
def test_a_retest_that_starts_like_its_wafer_is_no_copy(log, texts, ending):
    Path("in/a.csv").write_text(text())
    Path("in/b.csv").write_text(text(PLACES[:2], fails=PLACES[1:2]).rstrip() + ending)
    assert (take(log), good_dies(MAP)) == ([], ALL - {PLACES[1]})


def test_a_file_cut_in_its_first_chip_gives_way_to_the_whole(log, texts):
    Path("in/a.csv").write_text(text(PLACES[:1])[:-3])
    take(log)
    Path("in/a.csv").write_text(text())
    assert (take(log), good_dies(MAP), len(history(log))) == ([], ALL, 97)


def test_corrected_axes_turn_the_map_and_can_be_corrected_back(log, chipqa):
    for axes in "LDD", "RDD", "LDD":
        probe("in/a.stdf", {DIE: LEAKY}, axes=axes)
        assert take(log) == []
        assert good_dies(MAP) == ALL - {DIE if axes == "RDD" else (-DIE[0], DIE[1])}
    assert len(history(log)) == 97
    probe("elsewhere/a.stdf", {DIE: LEAKY}, axes="RUD")  # then nothing says which is right
    assert (take(log, "elsewhere"), MAP.exists()) == (["conflict"] * 2, False)


def test_corrected_limits_are_applied_and_the_earlier_decisions_stay_on_record(log):
    def write(limit):  # by a tester whose flags pass every die
        content = probe("in/a.stdf", {DIE: 80.0}, limit=100.0).read_bytes()
        old, new = (struct.pack("<f", each) for each in (100, limit))
        Path("in/a.stdf").write_bytes(content.replace(old, new))

    write(70)
    assert (take(log), log.summary().accepted) == (["program"], 96)
    write(100)
    assert (take(log), log.summary().rejects["out_of_spec"], log.summary().chips) == ([], 0, 97)
    assert sum(row["step"] == "chip" for row in history(log)) == 2 * 97


def zipped(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("retest", content)
    return file.getvalue()


DAMAGE = {
    "in a part": lambda content: content[:-30],
    "blank": lambda content: content[:-60] + bytes(40) + content[-20:],
    "gzip": lambda content: gzip.compress(content)[:-12],
    "bzip2": lambda content: bz2.compress(content)[:-4],
    "zip": lambda content: zipped(content)[:-90],
    "stored": lambda content: zipped(content, zipfile.ZIP_STORED)[:-10],
    "gzip in a zip": lambda content: zipped(gzip.compress(content)[:-12]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("is_first", [False, True])
def test_a_retest_that_cannot_be_read_holds_its_wafer_until_it_is_mended(log, damage, is_first):
    whole = probe("retest.stdf", [OTHER, (DIE, LEAKY)], retest="Y", started=2_000).read_bytes()
    Path("in/retest.stdf").write_bytes(DAMAGE[damage](whole))
    firsts = [probe("in/1.stdf"), probe("in/2.stdf", wafer="2")]
    for paths in (["in/retest.stdf"], firsts)[:: 1 if is_first else -1]:
        take(log, *paths)
    assert (take(log), [path.name for path in Path("maps").iterdir()]) == (
        ["conflict"],
        ["L1_2.sinf"],
    )
    assert "cannot be read (retest.stdf)" in log.holds()[0]["message"]
    Path("in/retest.stdf").write_bytes(whole)
    assert (take(log), good_dies(MAP), log.files(unreadable=True)) == ([], ALL - {DIE}, [])


@pytest.mark.parametrize(
    ("content", "held"),
    [
        (text([DIE, OTHER]).replace(",vref", ",other"), {"1"}),
        (text([DIE, OTHER, PLACES[0]], 2).replace(",51,", ",51,1,2,"), {"2"}),
        (text(PLACES[:9]) + 'L1,1,0,0,"fail\n' + text([OTHER]), {"1"}),
        (text([DIE, OTHER]).replace(",51,", ",five,") + "L1,2,0,0,fail,50,1.0\n", {"1", "2"}),
        ("Lot: L1\nWafer: 02\n", {"2"}),
        ("Lot: L1\n", {"1", "2"}),
        ("Lot: L2\n", set()),
        ("?", set()),
    ],
    ids=range(8),
)
def test_it_holds_as_far_as_the_lot_and_wafer_can_be_read(log, texts, content, held):
    for wafer in 1, 2:
        Path(f"in/{wafer}.csv").write_text(text(wafer=wafer))
    take(log)
    Path("in/retest.csv").write_text(content)
    take(log, "in/retest.csv")
    assert {hold["wafer"] for hold in log.holds()} == held
    assert {path.stem[-1] for path in Path("maps").iterdir()} == {"1", "2"} - held
    assert len(log.files(unreadable=True)) == 1


def test_a_file_that_exhausts_memory_holds_its_wafer_and_stops_no_other(log):
    read = Router.read
    take(log, probe("in/1.stdf"))
    probe("in/2 retest.stdf", [DIE], retest="Y")
    probe("in/3.stdf", wafer="3")

    def failing(router, path):
        if "retest" in path.name:
            raise MemoryError
        return read(router, path)

    with patch.object(Router, "read", failing):
        events = log.ingest("in", maps="maps")
    assert [e.cause for e in events if isinstance(e, Ingested)] == [None, "MemoryError()", None]
    assert [path.name for path in Path("maps").iterdir()] == ["L1_3.sinf"]
    assert (take(log), MAP.exists()) == ([], True)


@pytest.mark.anyio
async def test_stations_write_between_a_files_transactions_and_see_none_of_it(log, monkeypatch):
    monkeypatch.setattr(writing, "_PACKED_CHIPS", 20)
    probe("in/a.stdf", {DIE: LEAKY})
    batches, seen = writing._batches, []
    async with logging(Path("model_artifacts"), log.url) as client:
        served = await client.state.registry.choose(None, None)

        def meanwhile(*arguments):
            for batch in batches(*arguments):
                yield batch
                seen.append((len(history(log)), log.files()))
                send(DIE)

        def send(die):
            chip = {"lot": "L1", "wafer": 1, "x": die[0], "y": die[1], "scores": {"1": 1, "2": 50}}
            log.database.append(records_of([chip], served.decider, served.model))

        monkeypatch.setattr(writing, "_batches", meanwhile)
        assert take(log) == []
        assert seen == [(count, []) for count in range(5)]
        send(DIE)
        assert (await client.post("/screen", json={"lot": "L1"})).json()["accepted"] == 96
    assert (good_dies(MAP), log.summary().chips) == (ALL - {DIE}, 97)


def test_what_a_killed_writer_left_is_never_seen_and_is_swept_away(log, monkeypatch):
    monkeypatch.setattr(writing, "_PACKED_CHIPS", 20)
    probe("in/a.stdf")
    with (
        patch.object(writing._Writing, "_put_in_force", side_effect=SystemExit),
        patch("chipqa.log.files.forget"),
        pytest.raises(SystemExit),
    ):
        take(log)

    def count(table):
        with log.database.reading() as connection:
            return connection.exec_driver_sql(f"SELECT count(*) FROM chipqa_{table}").scalar()

    assert (count("decisions"), count("chips"), history(log), log.lots()) == (97, 0, [], [])
    assert (take(log), good_dies(MAP)) == ([], ALL)
    assert [count(table) for table in ("decisions", "chips", "runs", "files")] == [97, 97, 1, 1]


def test_two_writers_of_one_file_log_it_once(log, monkeypatch):
    probe("in/a.stdf")
    Path("b.stdf").write_bytes(Path("in/a.stdf").read_bytes())
    batches = writing._batches

    def overtaken(*arguments):
        yield from batches(*arguments)
        monkeypatch.setattr(writing, "_batches", batches)
        log.ingest("b.stdf")

    monkeypatch.setattr(writing, "_batches", overtaken)
    assert (take(log), len(history(log)), len(chips_in(log.database, "id"))) == ([], 97, 97)


@pytest.mark.anyio
async def test_an_accept_by_a_version_that_is_not_live_replaces_no_reject(log):
    wider = library.train(past("wide", limit=500.0))
    wider.save("model_artifacts")
    chip = {"chip_id": "SN1", "lot": "L1", "scores": {"1": 1.0, "2": 120.0}}
    async with logging(Path("model_artifacts"), log.url) as client:
        paths = "/predict", f"/predict?version={wider.version}"
        answers = [(await client.post(path, json=chip)).json()["decision"] for path in paths]
    assert (answers, log.summary().chips, log.summary().accepted) == (["reject", "accept"], 1, 0)


def test_parts_with_no_times_are_counted_alike_in_either_order(log, texts):
    for lot, order in ("A", (1, 2)), ("B", (2, 1)):
        for number in order:
            rows = [f"{lot},SN{n},pass,{50 + n % 7},1.01" for n in range(97)]
            rows = rows if number == 1 else [f"{lot},SN{n},fail,51,1.02" for n in range(5)]
            path = Path(f"in/{lot}{number}.csv")
            path.write_text("\n".join(["lot,chip_id,result,leak,vref", *rows, ""]))
            take(log, path)
    assert len({(lot["chips"], lot["accepted"]) for lot in log.lots()}) == 1


BROKEN_LINE = 'L1,1,"2,3\n'


def test_a_release_does_not_cover_the_next_unreadable_file_of_that_name(log, texts):
    Path("in/a.csv").write_text(text())
    for dies in PLACES[:3], PLACES[5:9]:
        Path("in/retest.csv").write_text(text(dies, fails=dies, seed=1) + BROKEN_LINE)
        assert (take(log), MAP.exists()) == (["conflict"], False)
        log.release("It is junk", lot="L1", wafer="1")
        assert (take(log), MAP.exists()) == ([], True)


def test_a_copy_of_another_file_does_not_mend_a_retest(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    for content in text([DIE], fails=[DIE]) + BROKEN_LINE, text():
        Path("in/retest.csv").write_text(content)
        assert take(log) == ["conflict"]


@pytest.mark.parametrize("has_lot", [True, False])
def test_a_file_that_grows_unreadable_loses_its_map_until_it_is_mended(log, texts, has_lot):
    retest = text([DIE], fails=[DIE]).partition("\n")[2]
    for more, holds in ("", []), (retest + BROKEN_LINE, ["conflict"]), (retest, []):
        content = text() + more
        Path("in/a.csv").write_text(content if has_lot else content.replace("L1,", ","))
        assert (take(log), len(maps := list(Path("maps").iterdir()))) == (holds, not holds)
    assert good_dies(*maps) == ALL - {DIE}


def test_an_unreadable_retest_withdraws_the_map_of_a_pruned_wafer(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    log.prune(datetime.now(UTC))
    assert (take(log), MAP.exists()) == ([], True)
    Path("in/retest.csv").write_text(text([DIE], fails=[DIE]) + BROKEN_LINE)
    take(log)
    assert not MAP.exists()


def test_corrected_limits_apply_though_the_file_grew_and_a_version_was_promoted(log):
    records = [(place, 56.0 if place == DIE else None) for place in PLACES]
    take(log, probe("in/a.stdf", records, closed=False))
    library.train(past("plain")).save("model_artifacts", promote=True)
    probe("in/a.stdf", [*records, OTHER], limit=55.5)
    take(log)
    log.release("The new limit is right", lot="L1", every_wafer=True)
    take(log)
    assert DIE not in good_dies(MAP)


def test_an_outcome_stays_with_a_part_whose_place_proves_a_placeholder(log, texts):
    rows = [f"L1,1,0,0,SN{n},pass,{50 + n % 7},1.01\n" for n in range(50)]
    for count in 1, 50:
        Path("in/a.csv").write_text(
            "lot,wafer,x,y,chip_id,result,leak,vref\n" + "".join(rows[:count])
        )
        take(log)
        if count == 1:
            log.record_outcomes([{"lot": "L1", "chip_id": "SN0", "good": False}])
        assert (log.summary().chips, log.summary().outcomes.known) == (count, 1)


@pytest.mark.anyio
async def test_a_centre_die_that_a_station_sends_twice_with_its_id_is_one_die(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    place = {"lot": "L1", "wafer": 1, "x": 0, "y": 0}
    async with logging(Path("model_artifacts"), log.url) as client:
        for _ in range(2):
            scores = {"leak": 500, "vref": 1.0}
            await client.post("/predict", json=place | {"chip_id": "S7", "scores": scores})
    assert (take(log), good_dies(MAP)) == ([], ALL - {(0, 0)})
    log.record_outcomes([place | {"good": False}])
    assert (log.summary().chips, log.summary().outcomes.known) == (97, 1)


def test_a_large_lots_retests_are_linked_by_the_end(log, texts, monkeypatch):
    monkeypatch.setattr(writing, "_LARGE_LOT", 10)
    for name, numbers in ("a", range(50)), ("b", range(50, 99)), ("c", [7]):
        rows = [
            f"L1,SN{n},{'fail' if (name, n) == ('a', 7) else 'pass'},{50 + n % 7},1.01\n"
            for n in numbers
        ]
        Path(f"in/{name}.csv").write_text("lot,chip_id,result,leak,vref\n" + "".join(rows))
        take(log)
    (lot,) = log.lots()
    assert (lot["chips"], lot["accepted"], log.summary().chips) == (99, 99, 99)


@pytest.mark.parametrize(
    "damage",
    [lambda text: text.encode() + bytes(4_096), lambda text: text.encode("utf-16")[:-5]],
    ids=["NULs", "half a character"],
)
def test_a_retest_that_ends_in_what_is_not_text_holds_its_wafer(log, texts, damage):
    Path("in/a.csv").write_text(text())
    take(log)
    Path("in/retest.csv").write_bytes(damage(text(PLACES[5:8], fails=PLACES[5:8], seed=1)))
    assert (take(log), MAP.exists()) == (["conflict"], False)


def test_a_retest_that_is_too_large_even_to_search_holds_its_wafer(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    Path("in/retest.csv").write_text(text(PLACES * 400))
    pages_of = salvage.pages_of

    def in_little_memory(origin, path, *options):
        if path.stat().st_size > 2**20:
            raise MemoryError
        return pages_of(origin, path, *options)

    with (
        patch.object(Router, "read", side_effect=MemoryError),
        patch.object(salvage, "pages_of", in_little_memory),
    ):
        assert (take(log), MAP.exists()) == (["conflict"], False)


@pytest.mark.parametrize(
    ("lost", "later"),
    [
        ("Lot: L1\n", text(wafer=2, seed=1)),
        (text([DIE], fails=[DIE]) + BROKEN_LINE, text([OTHER], fails=[OTHER])),
    ],
    ids=["another wafer", "another retest"],
)
def test_another_datalog_under_its_name_does_not_mend_a_file(log, texts, lost, later):
    Path("in/a.csv").write_text(text())
    for content in lost, later:
        Path("in/current.csv").write_text(content)
        assert ("conflict" in take(log), MAP.exists()) == (True, False)


def test_a_heading_that_all_of_a_lots_files_begin_with_is_the_copy_of_none(log, texts):
    Path("in/1.csv").write_text("Lot: L1\n" + text())
    take(log)
    Path("in/lost.csv").write_text("Lot: L1\n")
    assert take(log) == ["conflict"]
    Path("in/2.csv").write_text("Lot: L1\n" + text(wafer=2, seed=1))
    assert take(log, "in/2.csv") == ["conflict"] * 2
    Path("in/lost.csv").write_text("Lot: L1\n" + text([DIE], fails=[DIE]))
    assert (take(log), good_dies(MAP)) == ([], ALL - {DIE})


def test_only_a_datalog_with_its_start_time_mends_it(log):
    def retest(started):
        return probe("in/r.stdf", [(DIE, LEAKY), OTHER], retest="Y", started=started).read_bytes()

    probe("in/a.stdf")
    Path("in/r.stdf").write_bytes(DAMAGE["blank"](retest(2_000)))
    assert take(log) == ["conflict"]
    retest(3_000)
    assert take(log) == ["conflict"]
    retest(2_000)
    assert (take(log), good_dies(MAP)) == ([], ALL - {DIE})


def test_a_start_time_tells_retests_apart_though_no_chip_can_be_read(log, texts):
    def heading(hour):
        return f"Lot,L1\nWafer,1\nDate,2026-03-01\nTime,{hour}:00\n"

    Path("in/a.csv").write_text(text())
    Path("in/r.csv").write_text(heading(10) + "lot,wa?")
    for hour, holds in (None, ["conflict"]), (11, ["conflict"]), (10, []):
        if hour:
            Path("in/r.csv").write_text(heading(hour) + text([DIE], fails=[DIE], seed=hour))
        assert take(log) == holds


def test_taking_its_first_row_away_mends_a_file(log, texts):
    Path("in/a.csv").write_text(text())
    header, first, *rest = text(PLACES[:4], fails=PLACES[:4]).splitlines(keepends=True)
    for row, holds in (first.replace("\n", ",1,2\n"), ["conflict"]), ("", []):
        Path("in/r.csv").write_text("".join([header, row, *rest]))
        assert [hold for hold in take(log) if hold == "conflict"] == holds


def test_its_rows_tell_that_a_file_is_mended_though_it_was_no_table(log, texts):
    Path("in/a.csv").write_text(text())
    dies = PLACES[:6]
    lost, other = (text(dies, fails=dies, seed=seed) for seed in (1, 2))
    for content, is_held in (lost + "1," * 40 + "\n", True), (other, True), (lost, False):
        Path("in/r.csv").write_text(content)
        assert ("conflict" in take(log)) == is_held


def test_a_copy_that_gets_its_size_before_its_bytes_holds_nothing(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    Path("in/b.csv").write_bytes(text().encode()[:500].ljust(len(text()), b"\0"))
    assert (take(log), MAP.exists(), len(log.files(unreadable=True))) == ([], True, 1)


@pytest.mark.parametrize("is_first", [False, True])
def test_a_cut_copy_of_a_packed_file_holds_nothing(log, is_first):
    whole = probe("a.stdf").read_bytes()
    Path("in/a.stdf.gz").write_bytes(gzip.compress(whole))
    Path("in/copy.stdf").write_bytes(whole[:-333])
    for path in ["in/copy.stdf", "in/a.stdf.gz"][:: 1 if is_first else -1]:
        holds = take(log, path)
    assert (holds, good_dies(MAP), len(log.files(unreadable=True))) == ([], ALL, 1)


@pytest.mark.parametrize("first", ["in/../in/a.stdf", "elsewhere/a.stdf"])
def test_a_correction_counts_though_the_file_was_moved(log, first):
    take(log, probe(first, {DIE: LEAKY}, axes="LDD"))
    Path(first).replace("in/a.stdf")
    take(log)
    probe("in/a.stdf", {DIE: LEAKY}, axes="RDD")
    assert (take(log), good_dies(MAP)) == ([], ALL - {DIE})


def test_editing_a_copy_leaves_its_original_alone(log, texts):
    Path("in/a.csv").write_text(text(fails=[DIE]))
    for wafer in 1, 9:
        Path("in/b.csv").write_text(text(wafer=wafer, fails=[DIE]))
        take(log)
    assert good_dies(MAP) == good_dies(MAP.with_stem("L1_9")) == ALL - {DIE}


def test_corrected_places_move_their_dies(log, texts):
    swapped = [{DIE: OTHER, OTHER: DIE}.get(place, place) for place in PLACES]
    for places, bad in (swapped, OTHER), (PLACES, DIE):
        Path("in/a.csv").write_text(text(places, fails=[bad]))
        assert (take(log), good_dies(MAP)) == ([], ALL - {bad})


def test_a_corrected_wafer_number_takes_the_false_map_back(log, texts):
    for wafer in 6, 1:
        Path("in/a.csv").write_text(text(wafer=wafer, fails=[DIE]))
        take(log)
    assert ([*Path("maps").iterdir()], log.summary().chips, log.holds()) == ([MAP], 97, [])
    Path("in/a.csv").write_text(text(wafer=2, seed=1))  # the tester's next wafer
    take(log)
    assert (good_dies(MAP), log.summary().chips) == (ALL - {DIE}, 2 * 97)


def test_a_version_with_corrected_axes_turns_the_map_of_a_file_that_comes_again(log):
    probe("in/a.stdf", {DIE: LEAKY}, axes=None)
    for way, bad in ("right", DIE), ("left", (-DIE[0], DIE[1])), ("right", DIE):
        Path("axes.toml").write_text(AXES.replace("right", way))
        model = library.train(past("past", axes=None), layout="axes.toml")
        model.save("model_artifacts", promote=True)
        assert (take(log), good_dies(MAP)) == ([], ALL - {bad})


def test_only_a_live_versions_layout_restates_a_file_and_may_drop_a_setting(log, texts):
    Path("in/a.csv").write_text(text())
    take(log)
    plain, before = library.load("model_artifacts"), MAP.read_text()
    Path("axes.toml").write_text(AXES + '\nfnloc_zero = "bottom"\n')
    other = library.train(sorted(Path().glob("*.csv")), layout="axes.toml")
    other.save("model_artifacts")
    take(log.by(LiveModels.load(Path("model_artifacts"), version=other.version)))
    assert MAP.read_text() == before
    for model, is_as_before in (other, False), (plain, True):
        model.save("model_artifacts", promote=True)
        take(log)
        assert (MAP.read_text() == before) == is_as_before


def test_a_layout_that_was_given_once_outlasts_the_models(log, texts):
    Path("in/a.csv").write_text(text(fails=[DIE]))
    Path("left.toml").write_text(AXES.replace("right", "left"))
    for options in {"layout": "left.toml"}, {}:
        assert (take(log, **options), good_dies(MAP)) == ([], ALL - {(-DIE[0], DIE[1])})


def test_a_map_that_something_else_has_replaced_is_put_right(log):
    take(log, probe("in/a.stdf"))
    earlier = MAP.read_bytes()
    take(log, probe("in/r.stdf", [(DIE, LEAKY)], retest="Y", started=2_000))
    MAP.write_bytes(earlier)
    assert (take(log), good_dies(MAP)) == ([], ALL - {DIE})


def test_a_hold_on_its_lot_withdraws_the_map_of_a_pruned_wafer(log):
    take(log, probe("in/1.stdf"))
    log.prune(datetime.now(UTC))
    for wafer in "23456789":
        probe(f"in/{wafer}.stdf", dict.fromkeys(PLACES[::17], LEAKY), wafer=wafer)
    take(log)
    assert (any(hold["by_lot"] for hold in log.holds()), MAP.exists()) == (True, False)


def test_a_correction_that_release_0_3_0_took_for_a_copy_is_taken_in(log):
    take(log, probe("in/a.stdf", {DIE: LEAKY}, axes="LDD"))
    path = probe("in/a.stdf", {DIE: LEAKY}, axes="RDD")
    with log.database.writing() as connection:  # as the migration leaves it
        source = Source.of(path).hashed(path)._asdict()
        files.add(connection, **source, model="default", version="0", datalogs="[]")
    assert (take(log), good_dies(MAP)) == ([], ALL - {DIE})
