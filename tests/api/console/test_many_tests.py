"""The console in real Chromium, on a product of eighty tests, with wafers and with keys."""

from statistics import mean, stdev
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.api.console.product import MARKUP

pytestmark = pytest.mark.slow


def connect(page, url, keys=("sesame",)):
    page.goto(url)
    for key, hint in zip(keys, ("this tab only", "refused", "a station's key"), strict=False):
        expect(page.locator("#key-hint")).to_contain_text(hint)
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Connect").click()


def bars(page, name):
    return page.locator(f"#{name} > :not(.track)")


def test_a_wafer_from_its_yield_down_to_one_die(page, line):
    connect(page, line.url, keys=("wrong", "station", "sesame"))
    expect(page.locator("#lots td:nth-child(4)")).to_have_text(["100.0%", "90.0%"])
    page.get_by_role("link", name="A", exact=True).click()
    expect(page.locator("#wafers a")).to_have_text(["1 84.0%unscreened", "2 96.0%unscreened"])
    expect(bars(page, "by-site")).to_have_text(["0", "90.0% of 30", "1", "90.0% of 20"])
    expect(bars(page, "pareto")).to_have_text(["1005 VOUT_05", "3", f"1079 {MARKUP}", "1"])
    expect(page.locator(".tile", has_text="Escape rate")).to_contain_text("25.0% realised")

    page.locator("#wafers a").first.click()
    expect(page.locator(".scope:visible")).to_have_text(["lot A, wafer 1"] * 5)
    expect(page.locator("#axes")).to_contain_text("The axes are not stated")
    expect(page.get_by_role("button", name="Download SINF")).to_be_disabled()
    legend = page.locator("#wafer-legend li")
    expect(legend).to_have_text(["accepted: 21", "out of spec: 3", "below threshold: 1"])
    page.locator("#colour").select_option("failed_test")
    expect(legend).to_contain_text(["accepted: 21", "1005 VOUT_05: 2", f"1079 {MARKUP}: 1"])

    trials = []
    page.on("request", lambda request: "/trial?" in request.url and trials.append(request))
    page.locator("#wafer-map").click()  # the middle die
    page.reload()
    expect(page.locator("#record .verdict")).to_contain_text("✕ Reject1005 VOUT_05 is out of spec")
    facts = ["A-1-22", "lot A, wafer 1", "2, 2", "0", "1005 VOUT_05", "bad at burn-in", "default"]
    expect(page.locator("#record dd")).to_contain_text(facts)
    expect(page.locator("#record .failed td")).to_have_text(["1005 VOUT_05 (V)", "1.5", "-1 to 1"])
    assert not trials

    page.get_by_role("button", name="Try these scores").click()
    result = page.locator("#trial-result")
    expect(result).to_contain_text("1005 VOUT_05 is out of spec: 1.5 V")
    expect(page.locator("#about")).to_contain_text("Threshold 0.9998 · 3 of 80 tests fitted")
    page.get_by_label("1005 VOUT_05 (V)").fill("1.000001")
    page.get_by_label("1006 VOUT_06 (V)").fill("0.5")
    page.get_by_role("button", name="Decide").click()
    expect(result).to_contain_text("out of spec: 1.000001 V, with limits of -1 to 1")

    expect(page.locator("#boundary .contour").first).to_be_attached()
    page.locator("#boundary image").click(force=True)  # on its green middle
    expect(result).to_contain_text("✓ Accept")
    expect(result).to_contain_text("Set as the plot holds them: 1005 VOUT_05.")
    expect(page.get_by_label("1006 VOUT_06 (V)")).to_have_value("0.5")
    assert page.title() == "chipqa"


def test_a_view_survives_a_reload_and_fits_a_tablet(page, line):
    page.set_viewport_size({"width": 768, "height": 1024})
    connect(page, f"{line.url}/?lot=A&wafer=1&colour=score")
    page.get_by_label("Find a test").fill("vout_10")
    page.locator("#tests tr").click()
    given = {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}
    place = {"model": "default", "lot": "A", "wafer": "1"}
    assert given == place | {"colour": "score", "test": "1010"}

    page.reload()
    expect(page.locator("#histogram-title")).to_have_text("1010 VOUT_10 (V)")
    page.go_back()
    expect(page.locator("#histogram-title")).to_have_text("1005 VOUT_05 (V)")
    limits = page.locator("#histogram .limit-name")
    expect(limits).to_have_text(["low limit -1", "high limit 1"] * 2)
    expect(page.locator("#histogram .rejected")).to_have_text(
        ["0 to 1: 2 rejected", "1 to 2: 2 rejected"]
    )
    # Its only readings that differ are gross ones, so it has no Cpk here.
    expect(page.locator("#histogram .caption")).to_have_text(
        ["Here: 25 chips", "Training: 910 chips · Cpk 1.33"]
    )
    scores = [0.9] + [0] * 24
    cpk = f"{(1 - mean(scores)) / (3 * stdev(scores)):.2f}"
    expect(page.locator("#tests tr").nth(1)).to_contain_text(f"-1 to 1{cpk}1.33")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_boundary_s_axes_reach_the_limits(page, line):
    def with_narrow_training(route):
        model = route.fetch().json()
        profiles = [profile | {"min": -0.2, "max": 0.2} for profile in model["profiles"]]
        route.fulfill(json=model | {"profiles": profiles})

    page.route("**/model?*", with_narrow_training)
    connect(page, f"{line.url}/?page=model")
    expect(page.locator("#boundary .title")).to_have_text(["1030 VOUT_30 (V)", "1010 VOUT_10 (V)"])
    expect(page.locator("#trial-result")).to_contain_text("Above the threshold of 99.98%")
    expect(page.locator("#boundary .limit")).to_have_count(4)
    page.locator("#x-axis").select_option("1020")
    page.get_by_label("Out to the limits").uncheck()
    page.reload()
    expect(page.locator("#boundary .title")).to_have_text(["1020 VOUT_20 (V)", "1010 VOUT_10 (V)"])
    names = ["limit -1 ←", "limit 1 →", "limit -1 ↓", "limit 1 ↑"]
    expect(page.locator("#boundary .limit-name")).to_have_text(names)


def test_a_model_of_limits_alone_shows_nothing_of_the_one_before(page, line):
    connect(page, f"{line.url}/?page=line")
    expect(page.locator("#wafer-name")).to_have_text("the newest, lot B, wafer 1, 25 dies")
    expect(page.locator("#yield-line")).to_contain_text("93.3% of 75 chips in the newest 1,000")

    for path in ("alarms", "summary"):
        page.route(f"**/{path}?*", lambda route: None)  # it never answers
    page.locator("#model").select_option("limits")
    expect(page.locator("#outcomes-note")).to_have_text("Loading…")
    expect(page.locator("#risk")).not_to_contain_text("no outcomes")
    expect(page.locator(".dies, .bar, .trend")).to_have_count(0)
    page.get_by_role("link", name="Model").click()
    expect(page.locator("#about")).to_contain_text("Decides by the limits alone, on 80 tests")
    expect(page.locator("#trial-result")).to_have_text("✓ AcceptEvery score is within its limits.")
    expect(page.locator("#boundary")).to_be_hidden()
    expect(page.locator("#boundary-note")).to_contain_text("This model has no boundary")


def test_chips_with_no_score_count_in_the_one_yield_and_are_named(page, line):
    def with_unmeasured(route):
        summary = route.fetch().json()
        route.fulfill(json=summary | {"chips": 150, "unmeasured": 75, "yield": 70 / 150})

    page.route("**/summary?*", with_unmeasured)
    connect(page, f"{line.url}/?page=line")
    expect(page.locator("#yield-line")).to_contain_text("46.7% of 150 chips")
    expect(page.locator("#yield-line")).to_contain_text("75 of the rejects had no score")
    page.unroute_all(behavior="ignoreErrors")
