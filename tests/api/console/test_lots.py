"""Disposing of lots in real Chromium, on the simulated line of `demo --wafers`."""

import re
from itertools import product
from statistics import median

import numpy as np
import pytest
from playwright.sync_api import expect

from chipqa.training.simulation import datalog, simulated_lot
from tests.api.console.product import sign
from tests.serving import metric

pytestmark = pytest.mark.slow

# Which places of the large map hold a die of the accepted colour, row by row from the top.
ACCEPTED_PLACES = """([columns, rows]) => {
  const paths = [...document.querySelectorAll("#wafer-map .dies")];
  const [accepted] = paths.toSorted((a, b) => b.getTotalLength() - a.getTotalLength());
  const boxes = paths.map((path) => path.getBBox());
  const ends = (start, size) => [
    Math.min(...boxes.map((box) => box[start])),
    Math.max(...boxes.map((box) => box[start] + box[size])),
  ];
  const middles = ([low, high], length) =>
    Array.from({ length }, (_, n) => low + ((n + 0.5) * (high - low)) / length);
  return middles(ends("y", "height"), rows).map((y) =>
    middles(ends("x", "width"), columns).map((x) => accepted.isPointInFill(new DOMPoint(x, y))),
  );
}"""


def ingest(chipqa, monkeypatch, fab, *arguments):
    monkeypatch.chdir(fab.folder)
    assert chipqa("ingest", *arguments)[0] == 0


def test_it_opens_on_lots_holds_files_and_the_alarms_that_metrics_has(page, fab):
    page.goto(fab.url)
    scratched = next(each for each in fab.http.get("/lots").json()["yields"] if each["lot"] == "L9")
    row = page.locator("#lots tr", has_text="L9")
    expect(row).to_contain_text(f"6,924{scratched['accepted'] / 6_924:.1%}")
    expect(row).to_contain_text("test contact")
    expect(page.locator("#holds")).to_contain_text("Lot L9, wafer 4: test contact fails")
    expect(page.locator("#files")).to_contain_text("L11.csv")

    # The outcomes are of the oldest lots, and this model promised no escapes.
    expect(page.locator("#outcomes-note")).to_contain_text("5,770 known")
    assert metric(fab.http.get("/metrics").text, "chipqa_alarm", kind="escapes") == 1
    expect(page.locator("#alarms p")).to_contain_text(
        re.compile(r"DPPM; it is only limits, .* Covers \d")
    )
    page.get_by_role("link", name="Line").click()
    expect(page.locator("#yield-line")).to_contain_text("chips in the newest 1,000 decisions")
    expect(page.locator("#outcomes-note")).to_contain_text("5,770 known")


def test_a_hold_is_released_with_a_reason_and_its_map_downloaded(page, fab):
    page.goto(fab.url)
    page.get_by_role("link", name="View lot L7, wafer 2").click()
    expect(page.locator("#wafers-note")).to_have_text("4 ready, 1 held")
    expect(page.locator("#wafers canvas")).to_have_count(5)
    download = page.get_by_role("button", name="Download SINF")
    expect(download).to_be_disabled()
    expect(page.locator("#download-note")).to_contain_text("held")

    page.get_by_role("button", name="Release lot L7, wafer 2").click()
    sign(page, "  ")
    expect(page.locator("#dispose-problem")).to_have_text("Say why.")
    sign(page, "<b>leaky</b> dies are screened out")
    expect(page.locator("#wafers-note")).to_have_text("4 ready, 1 released")
    expect(page.locator("#history")).to_contain_text("<b>leaky</b> dies are screened out")
    [hold] = fab.http.get("/holds?lot=L7&released=true").json()["holds"]
    assert (hold["cause"], hold["reason"]) == ("screen_loss", "<b>leaky</b> dies are screened out")
    assert fab.http.get("/holds?lot=L9").json()["holds"]

    with page.expect_download() as started:
        download.click()
    assert started.value.suggested_filename == "L7_2.sinf"
    shipped = fab.http.get("/wafer-map?lot=L7&wafer=2&format=sinf").content
    assert started.value.path().read_bytes() == shipped


def test_releasing_a_wafer_leaves_its_lot_held_unless_that_is_ticked(
    page, fab, chipqa, monkeypatch
):
    lot = simulated_lot(8, wafers=6)
    lot.identity.update(lot=["0042"] * len(lot.scores))
    psrr = fab.http.get("/model").json()["known_tests"].index("psrr")
    failing = np.r_[0 : len(lot.scores) : 100, 577:637]  # few on each wafer, and many on wafer 2
    lot.scores[failing, psrr], lot.passed[failing] = 0, False
    lot.scores[np.flatnonzero(lot.passed)[:3]] = np.nan  # passed, and not datalogged
    (fab.folder / "thin.csv").write_text(datalog(lot))
    axes = '[wafer]\nx_grows = "right"\ny_grows = "up"\nflat = "down"'
    (fab.folder / "thin.toml").write_text(axes)
    ingest(chipqa, monkeypatch, fab, "thin.csv", "--layout", "thin.toml")

    unjudged = "the screens could not judge 3 accepted chips"
    page.goto(f"{fab.url}/?lot=42&wafer=2")
    expect(page.locator("#lot-facts")).to_contain_text("3,462 chips")
    expect(page.locator("#holds li")).to_contain_text(["Lot 42: ", "Lot 42, wafer 2: "])
    page.locator("#release-wafer").click()
    expect(page.locator("#dispose")).to_contain_text("frees every wafer")
    sign(page, "probe card changed")
    expect(page.locator("#holds li")).to_have_count(1)
    assert {hold["wafer"] for hold in fab.http.get("/holds?lot=42").json()["holds"]} == {None}
    expect(page.locator("#wafers-note")).to_have_text(f"6 held; {unjudged}")

    page.locator("#release-wafer").click()
    expect(page.locator("#dispose-confirm")).to_be_disabled()
    for box in page.locator("#dispose-parts input").all():
        box.check()
    sign(page, "the lot is sound")
    expect(page.locator("#wafers-note")).to_have_text(f"6 released; {unjudged}")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download G85").click()
    shipped = fab.http.get("/wafer-map?lot=42&wafer=2&format=g85").content
    assert started.value.suggested_filename == "42_2.xml"
    assert started.value.path().read_bytes() == shipped


def test_an_outlier_is_reached_by_keyboard_and_says_why(page, fab):
    lists = fab.http.get("/wafer-map?lot=L9&wafer=4&test=leak_in").json()["dies"]
    dies = [dict(zip(lists, die, strict=True)) for die in zip(*lists.values(), strict=True)]
    leaky = next(die for die in dies if (die["rule"], die["failed_test"]) == ("dpat", "leak_in"))
    page.goto(f"{fab.url}/?lot=L9&colour=rule")  # it shows the wafer that is held
    outliers = sum(die["rule"] == "dpat" for die in dies)
    expect(page.locator("#wafer-legend")).to_contain_text(f"dpat: {outliers}")
    page.locator("#colour").select_option("bin")
    open_dies = sum(die["bin"] == "2" for die in dies)  # the lot's rarest bins share one colour
    expect(page.locator("#wafer-legend")).to_contain_text(f"bin 2, rejected: {open_dies}")

    wafer, pointed = page.locator("#wafer-map"), page.locator("#die")
    wafer.focus()
    expect(pointed).to_contain_text("x 0, y 0 ")
    across, up = "Right" if leaky["x"] > 0 else "Left", "Up" if leaky["y"] > 0 else "Down"
    for key in [across] * abs(leaky["x"]) + [up] * abs(leaky["y"]) + ["n", "p"]:
        page.keyboard.press(key if len(key) == 1 else f"Arrow{key}")
    page.keyboard.press("Enter")
    record = page.locator("#record")
    expect(record.locator(".verdict")).to_contain_text("sigma above its wafer's median")
    judged = (die for die in dies if die["rule"] or die["reason"] == "above_threshold")
    levels = leaky["score"], median(die["score"] for die in judged)
    expect(record.locator("dd")).to_contain_text([f"{level:.4g} nA" for level in levels])
    expect(record).to_contain_text("Neighbours' median")
    expect(record.locator("figure")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(record).to_be_hidden()
    expect(wafer).to_be_focused()


@pytest.mark.parametrize(
    ("x_grows", "y_grows", "flat", "step"),
    [("right", "up", "down", 1), ("left", "down", "right", 10), ("left", "up", "up", 1_350)],
)
def test_a_map_is_drawn_as_it_is_shipped(
    page, fab, chipqa, monkeypatch, x_grows, y_grows, flat, step
):
    lot, name = simulated_lot(8, wafers=1), f"STEP{step}"
    lot.identity.update(x=step * lot.identity["x"], y=step * lot.identity["y"], lot=[name] * 577)
    (fab.folder / f"{name}.csv").write_text(datalog(lot))
    axes = f'[wafer]\nx_grows = "{x_grows}"\ny_grows = "{y_grows}"\nflat = "{flat}"'
    (fab.folder / "other.toml").write_text(axes)
    ingest(chipqa, monkeypatch, fab, f"{name}.csv", "--layout", "other.toml")
    if step > 1:  # training's wafers had other places
        chipqa("holds", "release", "--lot", name, "--wafer", 1, "--reason", "Another prober")
    shipped = fab.http.get(f"/wafer-map?lot={name}&wafer=1&format=sinf").text
    rows = [row.split() for row in re.findall("RowData:(.*)", shipped)]

    page.goto(f"{fab.url}/?lot={name}")
    expect(page.locator("#axes")).to_contain_text(f"to the {x_grows} and y {y_grows}wards")
    drawn = page.evaluate(ACCEPTED_PLACES, [27, 27])
    assert drawn == [[code == "01" for code in row] for row in rows]
    mark, dies = page.evaluate("""() => [".flat", ".dies"].map(
      (each) => document.querySelector(each).getBoundingClientRect().toJSON())""")
    sides = {
        "up": mark["y"] < dies["y"],
        "down": mark["y"] > dies["y"] + dies["height"],
        "right": mark["x"] > dies["x"] + dies["width"],
    }
    assert [side for side, is_there in sides.items() if is_there] == [flat]


def test_a_lot_from_stations_is_screened_and_its_long_name_stays_whole(page, fab):
    name, lot = "A-VERY-LONG-PRODUCT-NAME-" * 4 + "0007", simulated_lot(8, wafers=1)
    tests = fab.http.get("/model").json()["known_tests"]
    lot.scores[:, tests.index("vref")] += 1  # 170 sigma
    chips = [
        {"lot": name, "wafer": "1", "x": x, "y": y, "scores": dict(zip(tests, row, strict=True))}
        for (x, y), row in zip(
            product(range(7), repeat=2), lot.scores[lot.passed].tolist(), strict=False
        )
    ]
    fab.http.post("/predict/batch", json={"chips": chips}).raise_for_status()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(fab.url)
    link = page.locator("#lots").get_by_role("link", name=name)
    assert link.evaluate("({ parentElement: cell }) => cell.scrollWidth <= cell.clientWidth")
    link.click()
    page.on("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Screen the lot").click()
    expect(page.locator("#wafers-note")).to_have_text("1 held")

    page.locator("#pareto").get_by_role("button", name="vref").click()
    expect(page.locator("#histogram-note")).to_contain_text("each half has an axis of its own")
    assert page.locator("#histogram .rejected").count() > 10
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_drift_has_one_figure_in_its_alarm_and_among_the_shifts(page, fab):
    model, lot = fab.http.get("/model").json(), simulated_lot(8, wafers=2)
    tests, scores = model["known_tests"], lot.scores[lot.passed][:1_000]
    vref = tests.index("vref")
    scores[:, vref] += model["profiles"][vref]["std"] * np.repeat([-2, 0.3], [900, 100])
    chips = [
        {"lot": "TURNED", "scores": dict(zip(tests, row, strict=True))} for row in scores.tolist()
    ]
    fab.http.post("/predict/batch", json={"chips": chips}).raise_for_status()
    page.goto(f"{fab.url}/?lot=TURNED")
    alarms = page.locator("#chosen-alarms")
    expect(alarms).to_contain_text("vref has moved by -1.")
    size = re.search(r"vref has moved by -(\S+)", alarms.text_content())[1]
    expect(page.locator("#shifts")).to_contain_text(f"⚠ vref\N{MINUS SIGN}{size} ")
