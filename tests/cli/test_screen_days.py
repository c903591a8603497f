"""Ordinary days on a line, from the folder to the maps."""

import csv
import io
import json
import shlex
import shutil
from pathlib import Path

import g85
import pytest
from openpyxl import Workbook

import chipqa as library
from tests.wafer.probing import (
    BINNED,
    LEAKY,
    OUTLIER,
    PLACES,
    UNLOGGED,
    good_dies,
    past,
    probe,
    sinf,
)
from tests.wafer.wafers import AXES

MAP, DIE, OTHER = Path("maps/L1_1.sinf"), (1, 2), (-3, 0)
ALL = set(PLACES)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log.db")


def train(name="default", folder="past", header=None, **options):
    model = library.train(past(folder, **header or {}), **{"dpat": 8} | options)
    publish(model.artifact, name)
    return model


def publish(artifact, name="default"):
    library.TrainedModel(artifact).save("model_artifacts", name, promote=True)  # with no report


def as_in_format_3(model):
    """Without all that format 4 added."""
    content = model.artifact.model_dump()
    wafer = content["wafer"]
    del wafer["trained_on"], wafer["holds"]["program"]["modes"]
    del wafer["holds"]["wafers_before_retests"], wafer["holds"]["lots_before_retests"]
    return type(model.artifact)(**content)


@pytest.fixture(params=["screen", "ingest"])
def held(request, chipqa):
    """Maps the folder `in`, by either command, and gives the causes of the holds."""

    def run(*options):
        code, _, errors = chipqa(request.param, "in", "--maps", "maps", *options)
        if request.param == "ingest":
            assert code == 0, errors
            return {row["cause"] for row in csv.DictReader(io.StringIO(chipqa("holds", "list")[1]))}
        layout = options[1] if options[:1] == ("--layout",) else None
        holds = library.load("model_artifacts").screening("in", layout=layout).holds
        assert code == bool(holds), errors
        assert all(hold.message in errors for hold in holds)
        return {hold.cause for hold in holds}

    return run


def released(chipqa, *options):
    assert chipqa("screen", "in", "--maps", "released", "--force", *options)[0] == 0
    return Path("released", MAP.name)


def test_half_a_wafer_is_held_until_the_rest_comes(held, chipqa):
    train()
    probe("in/a.stdf", PLACES[40:])
    assert (held(), MAP.exists()) == ({"incomplete"}, False)
    codes = sinf(released(chipqa).read_text())[1]
    assert codes == dict.fromkeys(PLACES[:40], "@@") | dict.fromkeys(PLACES[40:], "01")
    probe("in/b.stdf", PLACES[:40], started=2_000)
    assert (held(), good_dies(MAP)) == (set(), ALL)


def test_with_no_places_a_missing_closing_record_tells(held):
    publish(as_in_format_3(train()))
    probe("in/a.stdf", [(PLACES[0], LEAKY), *PLACES[1:50]], closed=False)
    assert held() == {"incomplete"}
    probe("in/again.stdf", PLACES[:1], started=1_500)
    assert (held(), MAP.exists()) == ({"incomplete"}, False)
    probe("in/rest.stdf", PLACES[50:], started=2_000)
    assert (held(), good_dies(MAP)) == (set(), ALL)


def test_an_aborted_training_wafer_changes_no_place_and_skipped_dies_set_a_limit():
    probe("past/half.stdf", PLACES[:50], lot="P9")
    model = train()
    assert [hold.count for hold in model.screening(probe("a.stdf", PLACES[1:])).holds] == [1]
    for n in range(9):  # this line skips the dies that were inked before
        probe(f"inked/{n}.stdf", [p for p in PLACES if p not in PLACES[n::33]], wafer=str(n))
    model = library.train("inked")
    assert model.screening(probe("a.stdf", PLACES[2:])).holds == []
    assert [hold.cause for hold in model.screening(probe("a.stdf", PLACES[30:])).holds] == [
        "incomplete"
    ]


def test_a_wafer_on_other_places_is_a_conflict(held, chipqa):
    train()
    probe("in/a.stdf", [(10 * x + 500, 10 * y) for x, y in PLACES])
    assert held() == {"conflict"}
    assert good_dies(released(chipqa)) == ALL  # in a frame of its own


def test_one_model_of_two_steps_needs_both(held):
    train(header={"steps": ("S1", "S2")})
    probe("in/1.stdf", {DIE: LEAKY}, step="S1")
    assert (held(), MAP.exists()) == ({"incomplete"}, False)
    probe("in/2.stdf", [(p, BINNED if p == OTHER else None) for p in PLACES if p != DIE], step="S2")
    assert (held(), good_dies(MAP)) == (set(), ALL - {DIE, OTHER})


def test_steps_with_other_limits_are_refused_with_the_commands_that_train_them(chipqa):
    past("past", ("HOT", "COLD"))
    code, _, errors = chipqa("train", "past", "--name=x", "--json")
    assert (code, Path("model_artifacts").exists()) == (2, False)
    commands = [shlex.split(line)[1:] for line in errors.splitlines()[1:]]
    results = [json.loads(chipqa(*command)[1]) for command in commands]
    assert [(r["model"], r["product"], r["steps"], r["live"]) for r in results] == [
        ("LDO_COLD", "LDO", ["COLD"], True),
        ("LDO_HOT", "LDO", ["HOT"], True),
    ]
    assert [r["evaluation"]["overkill"]["value"] for r in results] == [0, 0]
    with pytest.raises(library.InputError, match=r"'COLD', 'HOT' .* one for each `step`"):
        library.train("past")
    assert "'COLD', 'HOT'" in chipqa("train", "past", "--step", "warm")[2]

    probe("in/hot.stdf", {DIE: LEAKY})
    for options in ((), ("--name", "LDO_HOT")):
        code, _, errors = chipqa("screen", "in", "--maps", "maps", *options)
        assert (code, MAP.exists()) == (1, False)
        assert "Lot L1, wafer 1, step COLD: there is no result yet for 96 of its 97" in errors
    probe("in/cold.stdf", {OTHER: LEAKY}, step="COLD")
    for options in ((), ("--name", "LDO_HOT"), ("--name", "LDO_COLD")):
        code, out, _ = chipqa("screen", "in", "--maps", "maps", *options)
        assert (code, good_dies(MAP)) == (0, ALL - {DIE, OTHER})
        assert {row["step"] for row in csv.DictReader(io.StringIO(out))} == {"HOT", "COLD"}
    assert sinf(MAP.read_text())[0]["DEVICE"] == "LDO"

    code, out, _ = chipqa("ingest", "in", "--maps", "logged")
    assert (code, Path("logged", MAP.name).read_text()) == (0, MAP.read_text())
    assert "cold.stdf: accepted 96 of 97 chips by model LDO_COLD" in out

    probe("in/hot.stdf", dict.fromkeys(PLACES[::3], LEAKY))  # cold's result lifts no hold of hot's
    assert (chipqa("screen", "in", "--maps", "maps")[0], MAP.exists()) == (1, False)


def test_steps_that_no_datalog_states_are_told_apart_by_their_limits(chipqa):
    def text(path, limit, failing=(), wafer=1):
        rows = (
            f"L1,{wafer},{x},{y},{limit * (2 if (x, y) in failing else 0.5 + x / 99)},"
            + ("fail" if (x, y) in failing else "pass")
            for x, y in PLACES
        )
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text("\n".join(["lot,wafer,x,y,leak,result", f"USL,,,,{limit},", *rows]))

    Path("axes.toml").write_text(AXES)
    for name, limit in ("hot", 100), ("cold", 10):
        text(f"{name}.csv", limit, PLACES[:2], wafer=9)
        model = library.train(f"{name}.csv", product="ldo", layout="axes.toml", step=name)
        publish(model.artifact, name)
    text("in/a.csv", 100, [DIE])
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    assert (code, "step cold" in errors) == (1, True)
    text("in/b.csv", 10, [OTHER])
    assert (chipqa("screen", "in", "--maps", "maps")[0], good_dies(MAP)) == (0, ALL - {DIE, OTHER})


def test_another_wafer_under_the_same_number(held, chipqa):
    train()
    probe("in/first.stdf", {DIE: LEAKY})
    probe("in/second.stdf", {OTHER: LEAKY}, started=2_000)
    assert (held(), MAP.exists()) == ({"conflict"}, False)
    assert good_dies(released(chipqa)) == ALL - {DIE, OTHER}


def test_a_copy_or_a_marked_retest_of_a_whole_wafer_is_no_conflict(held):
    train()
    content = probe("in/first.stdf", {DIE: LEAKY}).read_bytes()
    Path("in/copy.stdf").write_bytes(content)
    assert (held(), good_dies(MAP)) == (set(), ALL - {DIE})
    probe("in/again.stdf", {OTHER: LEAKY}, retest="Y", started=2_000)
    assert (held(), good_dies(MAP)) == (set(), ALL - {OTHER})


def test_retests_come_after_the_first_pass_whatever_the_clock_or_folder(held):
    train()
    probe("in/first.stdf", {DIE: LEAKY})
    probe("in/later/marked.stdf", [(OTHER, LEAKY)], retest="1", started=10)
    probe("in/later/on/unmarked.stdf", [DIE], started=5)
    Path("in/later/loop").symlink_to("..")
    assert (held(), good_dies(MAP)) == (set(), ALL - {OTHER})


def test_an_outlier_that_reads_normal_again_stays_one(held):
    model = train()
    probe("in/first.stdf", {DIE: OUTLIER})
    probe("in/again.stdf", [DIE], retest="Y", started=2_000)
    assert (held(), sinf(MAP.read_text())[1][DIE]) == (set(), "E7")
    for source in ("in", library.read("in"), library.read("in").take(slice(None, None, -1))):
        screened = model.screening(source)
        why = screened.why(screened.table["rule"].to_pylist().index("dpat"))
        assert (why.score, why.distance > 150) == (pytest.approx(2.4), True)


@pytest.mark.parametrize("is_stored", [False, True])
def test_no_retest_clears_a_hold(held, chipqa, is_stored):
    model = train()
    publish(as_in_format_3(model) if is_stored else model.artifact)
    probe("in/first.stdf", dict.fromkeys(PLACES[:60], LEAKY))
    probe("in/again.stdf", PLACES[:60], started=2_000)
    assert held() == {"yield", "bin", "test"}
    assert "its yield is 38.1% before retests" in chipqa("screen", "in")[2]
    assert good_dies(released(chipqa)) == ALL


def test_a_line_that_always_reprobes_is_not_held_for_it():
    def wafer(path, failing, **names):
        first = [(place, LEAKY if place in failing else None) for place in PLACES]
        return probe(path, [*first, *failing[1:]], **names)

    model = library.train([wafer(f"{n}.stdf", PLACES[n::6], wafer=str(n)) for n in range(6)])
    assert model.screening(wafer("a.stdf", PLACES[3::6])).holds == []
    assert "yield" in [hold.cause for hold in model.screening(wafer("a.stdf", PLACES[::2])).holds]


def test_an_engineering_run_is_held(held):
    train()
    probe("in/a.stdf", mode="E")
    assert (held(), MAP.exists()) == ({"program"}, False)


@pytest.mark.parametrize("axes", ["LDD", "RUD", "RDL"])
def test_axes_that_contradict_the_models_layout(held, axes):
    Path("axes.toml").write_text(AXES)
    train(header={"axes": None}, layout="axes.toml")
    probe("in/a.stdf", {DIE: LEAKY}, axes=axes)
    assert (held(), MAP.exists()) == ({"conflict"}, False)
    assert (held("--layout", "axes.toml"), good_dies(MAP)) == (set(), ALL - {DIE})


def test_far_fewer_dies_are_datalogged_than_in_training(held):
    train()
    probe("in/a.stdf", dict.fromkeys(PLACES[35:], UNLOGGED))
    assert held() == {"unjudged"}
    sampled = train("sampled", "few", {"dies": dict.fromkeys(PLACES[45:], UNLOGGED)})
    assert sampled.screening("in").holds == []


def test_each_file_goes_to_the_model_of_its_part(chipqa):
    train("ldo")
    train("buck", "bucks", {"part": "BUCK", "limit": 80.0})
    probe("in/a.stdf", {DIE: 90.0})
    probe("in/b.stdf", {DIE: 90.0}, lot="L2", part="BUCK", limit=80.0)
    for command in ("screen", "ingest"):
        assert chipqa(command, "in", "--maps", command)[0] == 0
        devices = [sinf(path.read_text())[0]["DEVICE"] for path in sorted(Path(command).iterdir())]
        assert devices == ["LDO", "BUCK"]
    probe("in/c.stdf", part="BOOST")  # of the same lot and wafer as the first
    for command in ("screen", "ingest"):
        code, _, errors = chipqa(command, "in", "--maps", f"{command} again")
        assert (code, len(list(Path(f"{command} again").iterdir()))) == (2, 2)
        assert "c.stdf, as no live model fits its part type BOOST" in errors
        code, _, errors = chipqa(command, "in", "--name", "ldo", "--maps", f"{command} ldo")
        assert (code, [path.name for path in Path(f"{command} ldo").iterdir()]) == (0, [MAP.name])
        assert "b.stdf, as it is of product BUCK" in errors
    assert chipqa("screen", "in/c.stdf", "--name", "ldo")[0] == 2
    with pytest.raises(library.InputError, match="part type BOOST"):
        library.load("model_artifacts", "ldo").screening(library.read("in/c.stdf"))


def test_a_file_that_fits_several_goes_to_the_default_or_to_none(chipqa):
    model = train("one")
    publish(model.artifact, "two")
    probe("in/a.stdf")
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    assert (code, "fits the models one, two alike" in errors) == (2, True)
    assert (chipqa("screen", "in", "--maps", "maps", "--name", "two")[0], MAP.exists()) == (0, True)
    publish(model.artifact)
    assert "Model default" in chipqa("screen", "in")[2]
    assert chipqa("screen", probe("b.stdf", part="BUCK"))[0] == 2


def test_results_that_no_model_takes_hold_their_wafer(chipqa):
    train("hot")
    probe("in/hot.stdf")
    probe("in/cold.stdf", {DIE: LEAKY}, step="COLD")
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    assert (code, MAP.exists()) == (2, False)
    assert "wafer 1: it also has results that no model of its product takes (cold.stdf)" in errors


def test_a_damaged_model_of_another_step_ships_nothing(chipqa):
    train("hot")
    cold = train("cold", "colds", {"steps": ("COLD",)})
    Path(f"model_artifacts/cold/{cold.version}.joblib").write_bytes(b"")
    assert chipqa("screen", probe("a.stdf"), "--maps", "maps", "--name", "hot")[0] == 2
    assert not MAP.exists()


@pytest.mark.parametrize(("old", "new", "accepted"), [(100.0, 60.0, False), (60.0, 100.0, True)])
def test_retraining_with_one_new_lot_approves_a_revision(chipqa, old, new, accepted):
    past("past", dies=dict.fromkeys(PLACES[20:26], 80.0), revision="9", limit=old)
    header = {"revision": "10", "limit": new, "started": 2_000}
    today = probe("a.stdf", {DIE: 80.0}, **header)
    assert [hold.cause for hold in library.train("past").screening(today).holds] == ["program"]
    probe("past/new.stdf", {OTHER: 80.0}, lot="P9", **header)
    model = library.train("past")
    assert (model.objection, model.artifact.model.fitted) == (None, [])
    assert model.artifact.tests[1].high_limit == new
    screened = model.screening(today)
    assert screened.holds == []
    assert (DIE in good_dies(*screened.write_maps("maps"))) == accepted


def test_a_map_names_the_product_and_spells_the_lot_as_the_tester_did(held):
    train(product="LDO-33")
    probe("in/a.stdf", lot="0412345.000", wafer="08")
    held()
    header = sinf(Path("maps/412345_8.sinf").read_text())[0]
    assert [header[key] for key in ("DEVICE", "LOT", "WAFER")] == ["LDO-33", "0412345.000", "08"]


@pytest.mark.parametrize(
    ("layout", "centre", "expected"),
    [("reference = [2, -1]", (0, 0), (7, 6)), ("", (1, 2), (6, 3)), ("", (128, 128), (3, 0))],
)
def test_the_reference_die(chipqa, layout, centre, expected):
    Path("layout.toml").write_text(f'[wafer]\nfnloc_zero = "bottom"\n{layout}')
    train(header={"axes": "RUL"}, layout="layout.toml")
    probe("in/a.stdf", PLACES[:-10], axes="RUL", centre=centre)  # with no top row, as y grows up
    header = sinf(released(chipqa).read_text())[0]
    assert (int(header["REFPX"]), int(header["REFPY"]), header["FNLOC"]) == (*expected, "90")
    with released(chipqa, "--map-format", "g85").with_suffix(".xml").open("rb") as file:
        (device,) = g85.read(file)[0].devices
    assert (device.reference_xy, device.bin_pass) == (expected, {1: True, 254: False})
    assert device.map[0] == [255] * 3 + [254] * 5 + [255] * 3
    Path("layout.toml").write_text("[wafer]\nreference = [9, 9]")
    arguments = "screen", "in", "--maps", "maps", "--force", "--layout", "layout.toml"
    assert "is not on the map" in chipqa(*arguments)[2]


@pytest.mark.parametrize("trained_with", [{}, {DIE: 12, OTHER: 13}])
def test_a_good_bin_has_one_code_on_every_wafer(chipqa, trained_with):
    train(header={"dies": trained_with})
    wafers = [{DIE: 12}, dict.fromkeys(PLACES, 12), {DIE: 13, OTHER: 12}, {DIE: 2, OTHER: 13}]
    for n, grades in enumerate(wafers):
        probe(f"in/{n}.stdf", grades, wafer=str(n))
    assert "good bin 12 has 97 of 97 dies" in chipqa("screen", "in", "--maps", "maps")[2]
    assert chipqa("screen", "in", "--maps", "maps", "--force")[0] == 0
    pairs = {
        (grades.get(place, 1), code)
        for n, grades in enumerate(wafers)
        for place, code in sinf(Path(f"maps/L1_{n}.sinf").read_text())[1].items()
    }
    assert len(pairs) == len({code for _, code in pairs}) == 4
    assert all(int(code, 16) <= 10 for _, code in pairs)


def test_its_own_maps_and_models_are_no_datalogs(chipqa):
    train()
    shutil.rmtree("past")
    probe("a.stdf")
    Path("b.stdf.part").write_bytes(b"\x02\x00")
    assert [chipqa("screen", ".", "--maps", "maps")[0] for _ in range(2)] == [0, 0]


@pytest.mark.slow
def test_real_products_in_one_folder(chipqa, public_data):
    """Each is trained on some of its wafers, and is held only for its outliers."""
    Path("axes.toml").write_text(AXES)
    text = {"accept": 1, "layout": "axes.toml"}
    products = {
        "gal": ("lot2.stdf.gz", {}),
        "mcc": ("a595.stdf.gz", {}),
        "probe": ("mosfet_probe/w0*", text | {"limits": {"DELTABV": (-10, None)}}),
        "probe_2": ("mosfet_probe_2/w1*", text),
        "lots": ("mosfet_lots/FA55-4*", text),
        "lots_2": ("mosfet_lots_2/*[01].zip", text),
    }
    Path("in").mkdir()
    for name, (files, options) in products.items():
        model = library.train(sorted(public_data.glob(files)), screen=0.005, **options)
        publish(model.artifact, name)
    for each in (*public_data.glob("mosfet_*"), *public_data.glob("[al]*.stdf.gz")):
        Path("in", each.name).symlink_to(each)
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    holds = [line for line in errors.splitlines() if line.startswith("  Lot ")]
    # Over 5% of this wafer's dies are outliers, nearly all by their leakage.
    leaky = ["  Lot FA53-5465-305A-250303@203, wafer 23"]
    others = [hold.partition(": the screens")[0] for hold in holds if "FA55-5136" not in hold]
    assert (code, others) == (1, leaky)
    maps = {path.name: path.read_bytes() for path in Path("maps").iterdir()}
    assert len(maps) == 2 + 3 + 24 + 12 + 97 + 100
    assert chipqa("ingest", "in", "--maps", "logged")[0] == 0
    assert {path.name: path.read_bytes() for path in Path("logged").iterdir()} == maps


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("name", [(), ("--name", "default")])
def test_a_trial_with_wider_limits_takes_no_file_from_the_default(chipqa, is_stored, name):
    for model, header in ("default", {}), ("trial", {"limit": 120.0, "program": "d"}):
        trained = train(model, model, header)
        publish(as_in_format_3(trained) if is_stored else trained.artifact, model)
    code, _, errors = chipqa("screen", probe("a.stdf", {DIE: 110.0}, limit=120.0), *name)
    assert (code, "Model default" in errors, "accepted 96 of 97" in errors) == (1, True, True)
    assert chipqa("screen", probe("b.stdf"), *name)[0] == 0


def test_the_log_holds_a_wafer_whose_results_no_model_takes(chipqa):
    train("ldo")
    probe("in/a.stdf")
    assert (chipqa("ingest", "in", "--maps", "maps")[0], MAP.exists()) == (0, True)
    probe("in/b.stdf", [(DIE, LEAKY)], step="HOT_RT", retest="Y")
    probe("in/never_logged.stdf", [DIE], step="HOT_RT", lot="L2")
    for _ in range(2):
        assert (chipqa("ingest", "in", "--maps", "maps")[0], MAP.exists()) == (2, False)
        probe("in/c.stdf", [OTHER], retest="Y")
    assert chipqa("holds", "list")[1].count("conflict") == 1


@pytest.mark.parametrize("command", ["screen", "ingest"])
def test_two_products_never_share_a_map(chipqa, command):
    for step in ("HOT", "COLD"):
        publish(as_in_format_3(train(step, step, {"steps": (step,)})), step)
    probe("in/hot.stdf")
    probe("in/cold.stdf", dict.fromkeys(PLACES[:40], LEAKY), step="COLD")
    assert (chipqa(command, "in", "--maps", "maps")[0], MAP.exists()) == (2, False)


def test_a_step_is_known_however_it_is_spelt_and_a_retests_is_not_needed(held):
    probe("past/again.stdf", PLACES[:2], lot="P0", step="HOT_RT", retest="Y", temperature="25")
    probe("past/more.stdf", lot="P9", temperature="25.0")
    train(header={"temperature": "25"})
    probe("in/a.stdf", step="hot", temperature="26C")
    assert (held(), good_dies(MAP)) == (set(), ALL)


def test_steps_that_only_their_programs_tell_apart(chipqa):
    for program, limit in ("sort_hot", 100.0), ("sort_cold", 60.0):
        past(f"past/{program}", ("",), program=program, limit=limit)
    errors = chipqa("train", "past")[2]
    assert [chipqa(*shlex.split(line)[1:])[0] for line in errors.splitlines()[1:]] == [0, 0]
    probe("in/a.stdf", {DIE: 80.0}, step="", program="sort_hot")
    assert "step sort_cold: there is no result" in chipqa("screen", "in", "--maps", "maps")[2]
    probe("in/b.stdf", {OTHER: 80.0}, step="", program="sort_cold", limit=60.0)
    assert (chipqa("screen", "in", "--maps", "maps")[0], good_dies(MAP)) == (0, ALL - {OTHER})


def test_a_later_numbered_retest_fails_a_die_whatever_its_clock(held):
    train()
    probe("in/first.stdf", {DIE: LEAKY})
    probe("in/1.stdf", [DIE], retest="1", started=2_000)
    probe("in/2.stdf", [(DIE, LEAKY)], retest="2", started=10)
    assert (held(), good_dies(MAP)) == (set(), ALL - {DIE})


def test_a_retest_that_fails_outliers_clears_no_hold_on_their_number():
    model, outliers = train(), PLACES[::12]
    files = [probe("a.stdf", dict.fromkeys(outliers, OUTLIER))]
    files.append(probe("b.stdf", [(place, LEAKY) for place in outliers[:4]], retest="Y"))
    (before,), (after,) = (model.screening(files[:n]).holds for n in (1, 2))
    assert (before.cause, before.count) == (after.cause, after.count) == ("screen_loss", 9)


def test_retests_that_get_wafers_held_do_not_clear_their_lots_hold():
    model = train()
    for n in range(6):
        probe(f"in/{n}.stdf", dict.fromkeys(PLACES[n::17], LEAKY), wafer=str(n))
    assert {hold.wafer for hold in model.screening("in").holds} == {None}
    for n in range(5):
        probe(f"in/again_{n}.stdf", [(p, LEAKY) for p in PLACES[8:16]], wafer=str(n), retest="Y")
    assert {hold.wafer for hold in model.screening("in").holds} == {None, *"01234"}


def test_an_engineering_run_among_the_training_files_approves_nothing():
    probe("past/debug.stdf", lot="X", mode="E", revision="2", limit=1_000.0, started=9_000)
    model = train(header={"revision": "1"})
    assert model.artifact.tests[1].high_limit == 100
    assert [h.cause for h in model.screening(probe("a.stdf", mode="E")).holds] == ["program"]


def as_text(path, dies, *, verdict="result", wafer=True):
    """A datalog of these places, each with its verdict, and all in spec."""
    names = f"lot,{'wafer,' if wafer else ''}x,y,{verdict},vref,leak"
    rows = (
        f"L1,{'1,' if wafer else ''}{x},{y},{said},{0.99 + 0.02 * n / 97},{45 + n % 11}"
        for n, ((x, y), said) in enumerate(dies.items())
    )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join([names, *rows, ""]))


def train_on_text():
    for n in range(3):
        as_text(f"past/{n}.csv", dict.fromkeys(PLACES, "pass"))
        Path(f"past/{n}.csv").write_text(Path(f"past/{n}.csv").read_text().replace("L1", f"P{n}"))
    Path("axes.toml").write_text('[wafer]\nx_grows = "right"\ny_grows = "down"\nflat = "down"\n')
    limits = {"vref": (0, 3), "leak": (0, 100)}
    publish(library.train("past", layout="axes.toml", limits=limits).artifact)


@pytest.mark.parametrize(("first", "maps"), [("pass", 0), ("fail", 1)])
def test_a_retest_that_names_no_wafer_holds_any_that_it_may_contradict(held, first, maps):
    train_on_text()
    as_text("in/first.csv", dict.fromkeys(PLACES, "pass") | {DIE: first}, wafer=False)
    as_text("in/retest.csv", {DIE: "fail", OTHER: "pass"}, wafer=False)
    assert ("conflict" in held()) == (not maps)
    assert len(list(Path().glob("maps/*"))) == maps


def test_a_retest_is_not_explained_by_a_wafer_that_happens_to_fail_there(held):
    train_on_text()
    as_text("in/a.csv", dict.fromkeys(PLACES, "pass") | {OTHER: "fail"}, wafer=False)
    as_text("in/b.csv", dict.fromkeys(PLACES, "pass") | {DIE: "fail"}, wafer=False)
    as_text("in/retest.csv", {DIE: "fail", OTHER: "pass"}, wafer=False)
    assert "conflict" in held()
    assert [DIE in good_dies(path) for path in Path("maps").iterdir()] == [False]


def test_a_retest_in_a_bin_that_is_not_known_to_be_good(held):
    train_on_text()
    as_text("in/first.csv", dict.fromkeys(PLACES, "pass"))
    as_text("in/retest.csv", {DIE: 5}, verdict="Bin")
    assert held() == {"unjudged"}


@pytest.mark.parametrize(("odd", "causes"), [(1, set()), (5, {"unjudged"})])
def test_several_bins_with_no_word_on_which_are_good(held, odd, causes):
    train_on_text()
    as_text("in/a.csv", dict.fromkeys(PLACES, 1) | {DIE: odd}, verdict="Bin")
    assert held() == causes
    assert MAP.exists() == (not causes)


@pytest.mark.parametrize(
    ("heading", "row", "lost"),
    [
        ("lot wafer x y result vref leak", ["L1", 1, *DIE, "fail", 1.001, 250.5], {DIE}),
        ("x y result vref leak operator", [*DIE, "fail", 1.001, 250.5, "night"], {DIE}),
        ("x y result vref leak", [*PLACES[0], "fail", 0.99, 45], {PLACES[0]}),  # the same scores
        ("x y leak", [*DIE, 50.5], set()),  # for a chart
    ],
)
def test_a_narrow_sheet_is_a_retest_if_it_has_verdicts(held, heading, row, lost):
    train_on_text()
    as_text("whole.csv", dict.fromkeys(PLACES, "pass"))
    names, *rows = csv.reader(Path("whole.csv").read_text().splitlines())
    book, more = Workbook(), [f"other{n}" for n in range(9)]
    book.active.append(names + more)
    for n, (lot, wafer, x, y, verdict, *scores) in enumerate(rows):
        scores = [*map(float, scores), *(n / (k + 3) for k in range(9))]
        book.active.append([lot, int(wafer), int(x), int(y), verdict, *scores])
    retest = book.create_sheet("retest")
    retest.append(heading.split())
    retest.append(row)
    Path("in").mkdir()
    book.save("in/a.xlsx")
    assert not held()
    assert good_dies(MAP) == ALL - lost


def test_screen_does_not_undo_ink_in_the_logs_folder(chipqa):
    train()
    probe("in/a.stdf")
    assert chipqa("ingest", "in", "--maps", "maps")[0] == 0
    assert (
        chipqa("dispose", "ink", "--lot=L1", "--wafer=1", "--die=1,2", "--reason=scratch")[0] == 0
    )
    assert chipqa("ingest", "in", "--maps", "maps")[0] == 0
    code, _, errors = chipqa("screen", "in", "--maps", "maps")
    assert (code, "choose another folder" in errors) == (2, True)
    with pytest.raises(library.InputError, match="choose another folder"):
        library.load("model_artifacts").screening("in").write_maps("maps")
    assert good_dies(MAP) == ALL - {DIE}
