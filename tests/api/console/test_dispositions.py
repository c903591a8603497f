"""A quality engineer's day in real Chromium, on a product with a hot and a cold step."""

import re
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from playwright.sync_api import expect

from chipqa import open_log, train
from tests.api.console.product import MARKUP, sign
from tests.serving import Server
from tests.wafer.probing import LEAKY, OUTLIER, PLACES, both_steps, good_dies, probe, sinf

pytestmark = pytest.mark.slow


@pytest.fixture
def site(two_steps, tmp_path, monkeypatch):
    """A server, with its `log`. Lot L1 has two wafers, whose maps are in `maps`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(two_steps, "model_artifacts")
    with open_log(create=True) as log, Server(tmp_path, "--name", "hot") as server:
        log.ingest(both_steps({(0, 0): OUTLIER}) + both_steps(wafer="2"), maps="maps")
        server.log = log
        yield server


def shipped(site):
    return sinf(site.http.get("/wafer-map?lot=L1&wafer=1&format=sinf").text)[1]


def spot(page, x, y):
    """The middle of a die, on the screen."""
    dies = "#wafer-map .dies"  # the first are the accepted, which reach every edge
    expect(page.locator(dies).first).to_be_visible()
    # Found and measured in one step, as a redraw replaces them.
    box = page.evaluate("s => document.querySelector(s).getBoundingClientRect().toJSON()", dies)
    return box["x"] + box["width"] * (x + 5.5) / 11, box["y"] + box["height"] * (y + 5.5) / 11


def drag(page, start, end):
    page.mouse.move(*spot(page, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, *end), steps=3)
    page.mouse.up()


def test_dies_are_picked_inked_and_brought_back(page, site):
    page.goto(f"{site.url}/?lot=L1")
    page.get_by_role("button", name="Ink dies").click()
    drag(page, (-3, -3), (-1, -2))
    drag(page, (-1, -3), (-1, -2))  # from a picked die
    page.keyboard.down("Shift")
    drag(page, (1, 1), (4, 2))
    page.keyboard.up("Shift")
    page.mouse.click(*spot(page, 0, 4))
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    line = {(1, 1), (2, 1), (3, 2), (4, 2)}
    page.locator("#ink-confirm").click()
    sign(page, MARKUP)
    expect(page.locator("#dispose-warnings")).to_contain_text("L1_1.sinf")
    page.locator("#dispose-close").click()
    inked = {place for place, code in shipped(site).items() if code == "EC"}
    corners = {(2, 2), (3, 1)}  # which the line touches at one point
    assert inked - corners == {(-3, -3), (-2, -3), (-3, -2), (-2, -2), (0, 4), (0, 3)} | line
    expect(page.locator("#wafer-legend")).to_contain_text(f"inked: {len(inked)}")
    expect(page.locator("#history")).to_contain_text(f"Ada: {MARKUP}")
    expect(page.locator("#record")).to_be_hidden()

    page.reload()
    page.get_by_role("button", name="Undo disposition 1").click()
    sign(page, "The wrong wafer", by=None)
    expect(page.locator("#history")).to_contain_text("Undone by disposition 2")
    assert "EC" not in shipped(site).values()
    assert [each["by"] for each in site.log.history("L1")["dispositions"]] == ["Ada", "Ada"]


def test_picks_do_not_pass_to_another_wafer_that_has_no_name(page, site):
    site.log.ingest([probe("a.stdf", lot="N", wafer="")])
    page.goto(f"{site.url}/?lot=N")
    page.get_by_role("button", name="Ink dies").click()
    page.mouse.click(*spot(page, 0, 0))
    site.log.ingest([probe("b.stdf", lot="N", wafer="", started=5_000)])
    expect(page.locator("#wafer-name")).to_contain_text("file b.stdf")
    expect(page.locator("#ink")).to_be_hidden()

    page.get_by_role("button", name="Ink dies").click()
    page.mouse.click(*spot(page, 1, 0))
    page.locator("#ink-confirm").click()
    sign(page, "Scratch")
    expect(page.locator("#history")).to_contain_text("Inked 1 die of lot N, file b.stdf: (1, 0).")


def test_a_report_counts_the_wafers_that_only_another_step_has_seen(page, site):
    site.log.ingest([probe("cold.stdf", wafer="3", step="COLD")])
    page.goto(f"{site.url}/?lot=L1")
    expect(page.locator("#wafers a").last).to_have_text("3 at other stepsheld")
    expect(page.locator("#report")).to_contain_text("2 of 3 wafers, with 193 good chips")


def test_a_lot_is_held_a_wafer_scrapped_and_the_rest_released_and_reported(page, site):
    site.log.ingest(both_steps(lot="OTHER"))
    page.goto(f"{site.url}/?lot=L1&wafer=2")
    for button, reason, states in (
        ("#hold-lot", "Etch excursion", "2 held"),
        ("#scrap-wafer", "Cracked", "1 held, 1 scrapped"),
    ):
        page.locator(button).click()
        sign(page, reason)
        expect(page.locator("#wafers-note")).to_have_text(states)
        page.keyboard.press("Escape")

    page.get_by_role("button", name="Release lot L1").click()
    site.log.dispose("hold", "Unseen", lot="L1", wafer="1")
    sign(page, "Within the etch's window")
    expect(page.locator("#holds li")).to_contain_text(["Unseen"])
    page.get_by_role("button", name="Release lot L1, wafer 1").click()
    sign(page, "Seen")
    expect(page.locator("#wafers-note")).to_have_text("1 released, 1 scrapped")

    checksum = sha256(site.http.get("/wafer-map?lot=L1&wafer=1&format=g85").content).hexdigest()
    page.reload()
    expect(page.locator("#print")).to_be_enabled()
    page.emulate_media(media="print")
    report = page.locator("body").inner_text()
    for told in "1 of 2 wafers, with 96 good chips", "at step COLD", "Ada: Cracked", checksum:
        assert told in report
    for private in str(Path.cwd()), "OTHER", "no key", "Undo":
        assert private not in report


def test_a_file_is_withdrawn_from_its_history_or_from_the_unreadable(page, site):
    wrong = probe("in/wrong.stdf", dict.fromkeys(PLACES[:40], LEAKY))
    Path("in/broken.stdf").write_bytes(b"\x02\x00\x00\x0a\x02\x04" + b"\xff" * 40)
    site.log.ingest([wrong, "in/broken.stdf"], maps="maps")
    page.goto(site.url)
    page.get_by_role("button", name=re.compile("Withdraw .*broken")).click()
    sign(page, "Not a datalog")
    expect(page.locator("#files-note")).to_have_text("none")

    page.get_by_role("link", name="View lot L1, wafer 1").click()
    page.locator("#history summary").first.click()
    expect(page.locator("#history details[open] tbody")).to_contain_text("2 leak")
    page.get_by_role("button", name="Withdraw wrong.stdf").click()
    sign(page, "Another wafer, under this one's name")
    expect(page.locator("#wafers-note")).to_have_text("2 ready")
    site.log.ingest([wrong], maps="maps")
    assert good_dies("maps/L1_1.sinf") == set(PLACES) - {(0, 0)}


def test_lots_that_need_a_person_come_first_and_say_why(page, site):
    failing = dict.fromkeys(PLACES[:30], LEAKY)
    retest = [(place, LEAKY if n < 12 else None) for n, place in enumerate(failing)]
    site.log.ingest([*both_steps(failing, lot="L5"), probe("in/re.stdf", retest, lot="L5")])
    site.log.ingest(both_steps(lot="UNMAPPED"), maps="maps")
    Path("maps/UNMAPPED_2.sinf").mkdir()
    site.log.ingest(both_steps(lot="UNMAPPED", wafer="2"), maps="maps")
    chip = {"lot": "STATION", "wafer": "1", "passed": True, "scores": {"1": 1.0, "2": 50.0}}
    site.http.post("/predict", json=chip).raise_for_status()
    drifted = {place: 65 + n / 10 for n, place in enumerate(PLACES)}  # too little for a hold
    site.log.ingest([*both_steps(drifted, "DRIFT"), *both_steps(drifted, "DRIFT", "2")])
    site.log.ingest(both_steps(lot="L5.1"))

    page.goto(site.url)
    rows = ["L5.*1 hold.*yield", "UNMAPPED.*1 with no map", "STATION.*1 unscreened"]
    rows += ["DRIFT.*alarm.*2 leak", "L5.1.*ready", "L1.*ready"]
    expect(page.locator("#lots tr")).to_have_text(list(map(re.compile, rows)))
    expect(page.locator("#holds-note")).to_have_text("1 open")
    event = r"its yield is 87.6%.* Since \d{4}-.* now 87.6%, from 69.1% .*With test 2 leak, bin 5"
    expect(page.locator("#holds li")).to_have_text([re.compile(event)])


@pytest.mark.parametrize(("typed", "opened"), [("L5", "L5"), ("5.", "L5.1")])
def test_a_whole_name_opens_its_own_lot_though_that_is_too_old_to_be_listed(
    page, site, typed, opened
):
    site.log.ingest(both_steps(lot="L5") + both_steps(lot="L5.1"))
    newest = site.http.get("/lots").json()["yields"][:1]
    page.route("**/lots?*", lambda route: route.fulfill(json={"yields": newest}))
    page.goto(site.url)
    expect(page.locator("#lots a")).to_have_text(["L5.1"])
    page.get_by_label("Find a lot").fill(typed)
    page.keyboard.press("Enter")
    expect(page.locator("#lot-name")).to_have_text(f"Lot {opened}")
    expect(page.locator("#lot-facts")).to_contain_text("97 chips")


@pytest.mark.parametrize(
    ("model", "cause"), [("hot", "sigma above its wafer's median"), ("cold", "Another test step")]
)
def test_a_rejected_die_has_its_maps_bin_and_no_trial_clears_it(page, site, model, cause):
    page.goto(f"{site.url}/?model={model}&lot=L1")
    expect(page.locator("#wafers a").first).to_have_text("1 99.0%")
    page.mouse.click(*spot(page, 0, 0))
    expect(page.locator("#die")).to_contain_text("✕ Reject · bin 231")
    expect(page.locator("#record dl").last).to_contain_text("Bin in the map231")
    page.get_by_role("button", name="Try these scores").click()
    expect(page.locator("#trial-result .verdict")).to_contain_text(
        re.compile(f"^✕ Reject.*{cause}.*sees only the scores")
    )


def test_a_promotion_that_changes_a_trial_says_so(page, site, two_steps):
    page.goto(f"{site.url}/?page=model")
    page.get_by_role("textbox", name="leak").fill("58")
    page.keyboard.press("Enter")
    result, old = page.locator("#trial-result"), site.http.get("/model").json()["version"]
    expect(result).to_contain_text("✓ Accept")
    tighter = train(two_steps.parent / "past", step="HOT", limits={"2": (0, 57)})
    tighter.save("model_artifacts", "hot", promote=True)
    expect(result).to_contain_text(re.compile(f"is now live.* {old} said ✓ Accept.✕ Reject"))


def test_a_die_is_traced_from_its_record_and_its_like_are_inked(page, site):
    for lot in "L2", "L3", MARKUP:
        site.log.ingest(both_steps({(2, 1): 63.0}, lot.replace("/", "")))
    page.goto(f"{site.url}/?lot=L2")
    page.mouse.click(*spot(page, 2, 1))
    page.get_by_role("button", name="Trace").click()
    trace = page.locator("#trace")
    expect(trace).to_contain_text("It left a trace.")
    expect(trace).to_contain_text("sigma above its wafer's median")
    expect(trace.get_by_role("link")).to_have_count(2)
    expect(trace).to_contain_text("<img src=x")
    with page.expect_download() as download:
        trace.get_by_role("button", name="Download the list").click()
    assert "\nL3,1,2,1," in Path(download.value.path()).read_text()

    trace.get_by_role("button", name="Ink…").click()
    expect(page.locator("#dispose-confirm")).to_have_text("Ink 2 dies of 2 wafers")
    sign(page, "RMA 7")
    expect(trace).to_contain_text("0 of")
    assert site.log.history("L3")["dispositions"][0]["dies"] == [[2, 1]]

    page.goto(f"{site.url}/?lot=L1")
    page.mouse.click(*spot(page, -3, 2))
    page.get_by_role("button", name="Trace").click()
    expect(trace).to_contain_text("It left no trace")
