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
    page.goto(f"{demo.url}/?page=model")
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


@pytest.mark.parametrize(
    ("probability", "threshold", "written"),
    [
        (0.9999916, 0.5, ["≥99.999%", "50%"]),
        (1.0, 0.9998, ["≥99.999%", "99.98%"]),
        (3.5484e-11, 0.5, ["≤0.001%", "50%"]),
        (0.9999916, 0.99999, ["99.99916%", "99.999%"]),
        (0.49999996, 0.5, ["49.999996%", "50%"]),
    ],
)
def test_a_probability_is_never_certain_and_stays_on_its_side(
    page, demo, probability, threshold, written
):
    page.goto(f"{demo.url}/console/icon.svg")
    script = 'async (pair) => (await import("./text.js")).againstThreshold(...pair)'
    assert page.evaluate(script, [probability, threshold]) == written


def test_a_reject_says_what_was_seen_and_never_rounds_it_onto_its_limit(page, demo):
    page.goto(f"{demo.url}/?page=model")
    result, score = page.locator("#trial-result"), page.get_by_label("test1 (V)", exact=True)
    page.get_by_label("test2 (V)", exact=True).fill("0")
    for typed, sentence in (
        ("0.70711", "49.9995% likely good"),  # sigmoid(2 - 4 * 0.70711^2) is 0.4999954
        ("2.0000001", "test1 is out of range: 2.0000001 V, where training supports -2 to 2."),
        ("9.9e37", "9.9e+37 V is an instrument's sign for over-range"),
    ):
        score.fill(typed)
        score.press("Enter")
        expect(result).to_contain_text(sentence)
    page.get_by_label("test2 (V)", exact=True).fill("-1.9")
    score.fill("1.8")
    score.press("Enter")
    expect(result).to_contain_text("test2 -1.9 V (typically 0 V), test1 1.8 V (typically 0 V)")


def test_a_search_keeps_text_as_text_and_the_line_s_alarms_in_sight(page, demo):
    page.goto(demo.url)
    expect(page.locator("#lots a")).to_have_text(["L2", MARKUP])
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#yield-line")).to_contain_text(f"100.0% of 1 chip in lot {MARKUP}")
    alarms = [alarm["message"] for alarm in demo.http.get("/summary").json()["alarms"]]
    assert len(alarms) > 1
    expect(page.locator("#alarms p")).to_contain_text(f"{alarms[0]}. Covers 40 chips, decided 20")
    expect(page.locator("#alarms li")).to_contain_text(alarms[1:])

    ids = page.locator("#decisions td:nth-child(2)")
    page.keyboard.press("/")
    page.keyboard.type(" c7 \n")  # of another lot than the one that is open
    expect(ids).to_have_text(["c7"])
    page.get_by_label("Lot", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#search-scope")).to_contain_text(f"chip c7, in lot {MARKUP} only")
    expect(ids).to_have_count(0)
    page.get_by_role("link", name="Search every lot").click()
    expect(ids).to_have_text(["c7"])

    page.locator("#model").select_option("single")
    expect(page.locator("#search-note")).to_have_text("No decisions yet.")
    expect(page.locator("#alarms")).to_be_hidden()
    page.get_by_label("Lot", exact=True).fill("L2")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#model")).to_have_value("default")

    page.goto(f"{demo.url}/?model=single")  # with no lots and no chips, it opens on the model
    expect(page.locator("#boundary .title")).to_have_text([f"{MARKUP} (V)"])
    assert page.title() == "chipqa"


def test_it_follows_a_server_through_its_troubles(page, tmp_path):
    models = tmp_path / "model_artifacts"
    publish(models, disc_model(), "other")
    health, rows = page.locator("#health"), page.locator("#decisions tr")
    problems, result = page.locator("#problems"), page.locator("#trial-result")
    with Server(tmp_path) as server:
        server.http.post("/predict/batch?model=other", json={"chips": [GOOD] * 30})
        page.goto(f"{server.url}/?page=model")
        expect(health).to_have_text("✕ Not deciding")
        expect(problems).to_contain_text("chipqa train")
        score = page.get_by_label("test1 (V)", exact=True)
        score.fill("0.6")
        score.press("Enter")
        expect(result).to_contain_text("✓ Accept")
        publish(models, disc_model())
        version = publish(models, disc_model(1), "other")
        expect(health).to_have_text("✓ Deciding")
        expect(page.locator("#version")).to_have_text(version)
        expect(result).to_contain_text("✕ Reject39.2% likely good")  # sigmoid(1 - 4 * 0.6^2)
        expect(score).to_have_value("0.6")
        expect(score).to_be_focused()

        page.get_by_role("link", name="Decisions").click()
        expect(rows).to_have_count(20)
        page.get_by_role("button", name="Show older").click()
        expect(rows).to_have_count(30)
        rows.nth(25).get_by_role("button").focus()
        server.http.post("/predict?model=other", json=GOOD)
        expect(rows).to_have_count(31)
        expect(rows.nth(26).get_by_role("button")).to_be_focused()

        server.process.send_signal(signal.SIGSTOP)
        expect(problems).to_contain_text("The server does not answer", timeout=15_000)
        expect(problems).to_be_in_viewport()
        expect(health).not_to_be_in_viewport()
        expect(rows).to_have_count(31)
        server.process.send_signal(signal.SIGCONT)
        expect(problems).to_be_empty()

        shutil.move(tmp_path / "var", tmp_path / "moved")
        page.reload()
        expect(page.locator("#search-note")).to_contain_text("decision log")
        assert not (tmp_path / "var").exists()


def test_what_failed_in_an_outage_is_asked_again_after_it(page, demo):
    page.goto(f"{demo.url}/?page=model")
    result = page.locator("#trial-result")
    expect(result).to_contain_text("✓ Accept")
    page.context.set_offline(True)
    page.get_by_label("test1 (V)", exact=True).fill("1")
    page.get_by_role("button", name="Decide").click()
    expect(result).to_have_text("The server does not answer.")
    page.context.set_offline(False)
    expect(result).to_contain_text("✕ Reject")
    expect(page.locator("body")).not_to_contain_text("does not answer", use_inner_text=True)


def test_with_the_log_off_it_still_shows_the_model(page, models_dir):
    with Server(models_dir.parent, decision_log="off") as server:
        page.goto(server.url)
        expect(page.locator("#lots-note")).to_contain_text("the decision log is off")
        page.get_by_role("link", name="Line").click()
        expect(page.locator("#histogram")).to_contain_text("Training: 2 chips")
        page.get_by_role("link", name="Model").click()
        expect(page.locator("#trial-result")).to_contain_text("✓ Accept")
