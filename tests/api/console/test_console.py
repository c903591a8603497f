"""The console in real Chromium, on a model of two tests, and on a server in trouble."""

import shutil
import signal

import pytest
from playwright.sync_api import expect

from tests.api.console.product import MARKUP
from tests.artifacts import disc_model, publish
from tests.serving import GOOD, Server

pytestmark = pytest.mark.slow
MINUS = "\N{MINUS SIGN}"


def test_a_trial_s_result_stands_only_beside_its_scores(page, demo):
    logged = demo.http.get("/decisions").json()
    page.goto(demo.url)
    expect(page.locator("#health")).to_have_text("✓ Deciding")
    expect(page.locator("#boundary .rejected")).to_have_count(39)
    expect(page.locator("#boundary .contour")).to_have_count(1)
    result, score = page.locator("#trial-result"), page.get_by_label("test1 (V)", exact=True)
    expect(result).to_contain_text("✓ Accept")

    score.fill(f" {MINUS}1")
    expect(result).to_be_empty()
    score.press("Enter")
    expect(result).to_contain_text("✕ Reject11.9% likely good")
    expect(result).to_contain_text(f"test1{MINUS}4.00")
    for typed in ("0,1", "0.1mV", "1e999", "0x0"):
        score.fill(typed)
        score.press("Enter")
        expect(result).to_have_text(f"test1: “{typed}” is not a number such as -1.25 or 3e-6.")
    score.fill("")
    score.press("Enter")
    expect(result).to_contain_text("No usable reading for test1")
    page.locator("#boundary").click()
    expect(result).to_contain_text("✓ Accept")

    held = []
    page.route("**/trial?*", lambda route: held.append(route))
    with page.expect_request("**/trial?*"):
        score.press("Enter")
    with page.expect_event("requestfailed", lambda request: "/trial" in request.url):
        score.fill("2")
    expect(result).to_be_empty()
    assert demo.http.get("/decisions").json() == logged


def test_no_share_is_rounded_to_all_or_nothing(page, demo):
    page.goto(f"{demo.url}/console/icon.svg")
    written = page.evaluate("""async () => {
      const { percent, thresholdText } = await import("./text.js");
      const shares = [0, 1e-9, 0.0004, 0.5, 0.9996, 1 - 1e-9, 1];
      return [shares.map(percent), [0.5, 0.9998, 0.99999995].map(thresholdText)];
    }""")
    assert written == [
        ["0.0%", "≤0.001%", "0.040%", "50.0%", "99.960%", "≥99.999%", "100.0%"],
        ["0.5", "0.9998", "0.99999995"],
    ]


def test_a_search_keeps_text_as_text_and_the_line_s_alarms_in_sight(page, demo):
    page.goto(demo.url)
    expect(page.locator("#yield-line")).to_contain_text("2.5% of 40 chips")
    page.get_by_label("Chip id").fill(" c7\t")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#decisions td:nth-child(2)")).to_have_text(["c7"])

    page.get_by_label("Chip id").clear()
    page.get_by_label("Lot", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#decisions td:nth-child(2)")).to_have_text([MARKUP])
    expect(page.locator("#yield-line")).to_contain_text(f"100.0% of 1 chip in lot {MARKUP}")
    alarms = [alarm["message"] for alarm in demo.http.get("/summary").json()["alarms"]]
    assert len(alarms) > 1
    expect(page.locator("#alarms p:visible, #alarms li:visible")).to_contain_text(alarms[:1])
    expect(page.locator("#other-alarms li")).to_have_text(alarms[1:])

    page.locator("#model").select_option("single")
    expect(page.locator("#boundary .title")).to_have_text([f"{MARKUP} (V)"])
    expect(page.locator("#yield-line")).to_contain_text("No chips yet")
    expect(page.locator("#alarms")).to_be_hidden()
    page.get_by_label("Lot", exact=True).fill("L2")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#model")).to_have_value("default")
    assert page.title() == "chipqa"


def test_it_follows_a_server_through_its_troubles(page, tmp_path):
    models = tmp_path / "model_artifacts"
    publish(models, disc_model(), "other")
    health, rows = page.locator("#health"), page.locator("#decisions tr")
    with Server(tmp_path) as server:
        server.http.post("/predict/batch?model=other", json={"chips": [GOOD] * 20})
        page.goto(server.url)
        expect(health).to_have_text("✕ Not deciding")
        expect(page.locator("#problems")).to_contain_text("chipqa train")
        publish(models, disc_model())
        version = publish(models, disc_model(1), "other")
        expect(health).to_have_text("✓ Deciding")
        expect(page.locator("#version")).to_have_text(version)

        expect(rows).to_have_count(12)
        page.get_by_role("button", name="Show older").click()
        expect(rows).to_have_count(20)
        server.http.post("/predict?model=other", json=GOOD)
        expect(rows).to_have_count(21)

        server.process.send_signal(signal.SIGSTOP)
        expect(health).to_have_text("✕ No answer", timeout=15_000)
        shutil.move(tmp_path / "var", tmp_path / "moved")
        server.process.send_signal(signal.SIGCONT)
        page.reload()
        expect(page.locator("#search-note")).to_contain_text("decision log")
        expect(page.locator("#yield-line")).to_contain_text("decision log")
        assert not (tmp_path / "var").exists()


def test_with_the_log_off_it_still_shows_the_model(page, models_dir):
    with Server(models_dir.parent, decision_log="off") as server:
        page.goto(server.url)
        expect(page.locator("#yield-line")).to_contain_text("the decision log is off")
        expect(page.locator("#histogram")).to_contain_text("Training: 2 chips")
        expect(page.locator("#trial-result")).to_contain_text("✓ Accept")
