"""The console in real Chromium, on a product of eighty tests, with wafers and with keys."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.api.console.product import MARKUP

pytestmark = pytest.mark.slow


def connect(page, url, keys=("sesame",)):
    page.goto(url)
    for key, hint in zip(keys, ("this tab only", "refused", "refused"), strict=False):
        expect(page.locator("#key-hint")).to_contain_text(hint)
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Connect").click()


def bars(page, name):
    return page.locator(f"#{name} > :not(.track)")


def test_a_wafer_from_its_yield_down_to_one_die(page, line):
    connect(page, line.url, keys=("wrong", "station", "sesame"))
    expect(page.locator("#yield-line")).to_contain_text("93.3% of 75 chips")
    expect(page.locator("#wafer-name")).to_have_text("lot B, wafer 1, 25 dies")
    expect(page.locator("#about")).to_contain_text("Threshold 0.9998 · 3 of 80 tests fitted")

    page.locator("#lot").select_option("A")
    expect(bars(page, "by-wafer")).to_have_text(["1", "84.0% of 25", "2", "96.0% of 25"])
    expect(bars(page, "by-site")).to_have_text(["0", "90.0% of 30", "1", "90.0% of 20"])
    expect(bars(page, "pareto")).to_have_text(["1005 VOUT_05", "3", f"1079 {MARKUP}", "1"])
    expect(page.locator(".tile", has_text="Escape rate")).to_contain_text("25.0%realised")

    page.locator("#by-wafer").get_by_role("button", name="1").click()
    legend = page.locator("#wafer-legend li")
    expect(legend).to_have_text(["accepted: 21", "out of spec: 3", "below threshold: 1"])
    page.locator("#colour").select_option("failed_test")
    expect(legend).to_contain_text(["accepted: 21", "1005 VOUT_05: 2", f"1079 {MARKUP}: 1"])

    trials = []
    page.on("request", lambda request: "/trial" in request.url and trials.append(request))
    page.locator("#wafer-map").click()  # the middle die
    expect(page.locator("#record .verdict")).to_have_text("✕ Rejectout of spec")
    facts = ["A-1-22", "A", "1", "2, 2", "0", "1005 VOUT_05", "bad at burn-in", "by default"]
    expect(page.locator("#record dd")).to_contain_text(facts)
    expect(page.locator("#record .failed td")).to_have_text(["1005 VOUT_05 (V)", "1.5", "-1 to 1"])
    assert not trials

    page.get_by_role("button", name="Try these scores").click()
    expect(page.locator("#trial-result")).to_contain_text("1005 VOUT_05 is out of spec: 1.5 V")
    assert page.title() == "chipqa"


def test_a_view_survives_a_reload_and_fits_a_tablet(page, line):
    page.set_viewport_size({"width": 768, "height": 1024})
    connect(page, f"{line.url}/?lot=A&wafer=1&colour=score")
    expect(page.locator("#boundary .title")).to_have_text(["1030 VOUT_30 (V)", "1010 VOUT_10 (V)"])
    expect(page.locator("#trial-result")).to_contain_text("Above the threshold of 99.98%")
    page.locator("#x-axis").select_option("1020")
    page.get_by_label("Find a test").fill("vout_10")
    page.locator("#tests tr:visible").click()
    given = {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}
    chosen = {"test": "1010", "x": "1020", "y": "1010"}
    assert given == {"model": "default", "lot": "A", "wafer": "1", "colour": "score", **chosen}

    page.reload()
    expect(page.locator("#boundary .title")).to_have_text(["1020 VOUT_20 (V)", "1010 VOUT_10 (V)"])
    expect(page.locator("#wafer-legend li")).to_have_count(8)
    page.go_back()
    expect(page.locator("#histogram-title")).to_have_text("1005 VOUT_05 (V)")
    expect(page.locator("#histogram .limit-name")).to_have_text(["low limit -1", "high limit 1"])
    expect(page.locator("#histogram .rejected")).to_have_text(
        ["0 to 1: 2 rejected", "1 to 2: 2 rejected"]
    )
    expect(page.locator("#histogram .caption")).to_have_text(
        ["The line: 25 chips", "Training: 910 chips"]
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_model_of_limits_alone_shows_nothing_of_the_one_before(page, line):
    connect(page, line.url)
    expect(page.locator("#wafer-map .dies")).to_have_count(1)
    expect(page.locator("#risk")).to_contain_text("93.3%")

    page.route("**/summary?*", lambda route: None)  # it never answers
    page.locator("#model").select_option("limits")
    expect(page.locator("#about")).to_contain_text("Decides by the limits alone, on 80 tests")
    expect(page.locator("#trial-result")).to_have_text("✓ AcceptEvery score is within its limits.")
    expect(page.locator("#boundary")).to_be_hidden()
    expect(page.locator("#risk")).not_to_contain_text("93.3%")
    expect(page.locator(".dies, .bar, .trend, #decisions tr")).to_have_count(0)


def test_chips_with_no_score_count_in_the_one_yield_and_are_named(page, line):
    def with_unmeasured(route):
        summary = route.fetch().json()
        route.fulfill(json=summary | {"chips": 150, "unmeasured": 75, "yield": 70 / 150})

    page.route("**/summary?*", with_unmeasured)
    connect(page, line.url)
    expect(page.locator("#yield-line")).to_contain_text("46.7% of 150 chips accepted")
    expect(page.locator("#yield-line")).to_contain_text("75 of the rejects had no score")
    expect(page.locator(".tile", has_text="Yield")).to_contain_text("46.7%realised150 chips")
    page.unroute_all(behavior="ignoreErrors")
