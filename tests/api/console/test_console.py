"""The console and /docs in real Chromium."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.artifacts import disc_model, model_of, publish, random_model
from tests.serving import BAD, GOOD, Server

MARKUP = '<img src=x onerror="document.title=1"><b>id</b>'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require):
    path = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1366, "height": 900}) as page:
        hosts, errors = set(), []
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert (hosts - {None}, errors) == ({"127.0.0.1"}, [])


def test_an_engineer_tries_chips_and_searches(page, models_dir):
    with Server(models_dir.parent) as server:
        chips = [GOOD | {"chip_id": MARKUP, "lot": MARKUP}]
        chips += [BAD | {"chip_id": f"c{n}", "lot": "L2"} for n in range(39)]
        server.http.post("/predict/batch", json={"chips": chips})
        page.goto(server.url)
        expect(page.locator("#health")).to_contain_text("Deciding")
        expect(page.locator("#yield-line")).to_contain_text("2.5% of 40 chips")
        expect(page.locator("#boundary .rejected")).to_have_count(39)
        expect(page.locator("#boundary .contour")).to_have_count(1)

        verdict = page.locator("#trial-result")
        page.locator("#trial-scores input").first.fill("1")
        page.get_by_role("button", name="Decide").click()
        expect(verdict).to_contain_text("✕ Reject11.9% likely good")
        expect(verdict).to_contain_text("test1−4.00")  # noqa: RUF001
        page.locator("#boundary").click()
        expect(verdict).to_contain_text("✓ Accept")
        assert len(server.http.get("/decisions").json()["decisions"]) == 40

        page.get_by_role("button", name="Show older").click()
        expect(page.locator("#decisions tr")).to_have_count(40)
        page.get_by_label("Lot", exact=True).fill(MARKUP)
        page.get_by_role("button", name="Search").click()
        expect(page.locator("#decisions td:nth-child(2)")).to_have_text([MARKUP])
        expect(page.locator("#yield-line")).to_contain_text(f"100.0% of 1 chips in lot {MARKUP}")
        assert page.title() == "chipqa"

        expect(page.locator("#version")).to_have_text(publish(models_dir, disc_model(1)))
        page.set_viewport_size({"width": 768, "height": 1024})
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_it_asks_for_a_key_and_offers_models_and_axes(page, tmp_path):
    publish(tmp_path / "model_artifacts", random_model(3, 2))
    publish(tmp_path / "model_artifacts", model_of([0, 1], [MARKUP], 1), "single")
    with Server(tmp_path, api_keys="sesame", decision_log="off") as server:
        page.goto(server.url)
        for key, hint in (("wrong", "this tab only"), ("sesame", "refused")):
            expect(page.locator("#key-hint")).to_contain_text(hint)
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Connect").click()
        expect(page.locator("#yield-line")).to_contain_text("the decision log is off")
        page.locator("#y-axis").select_option("test3")
        expect(page.locator("#boundary .title")).to_have_text(["test1 (V)", "test3 (V)"])
        page.locator("#model").select_option("single")
        expect(page.locator("#boundary .title")).to_have_text([f"{MARKUP} (V)"])


def test_with_no_model_it_says_what_to_do(page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("#problems")).to_contain_text("chipqa train")


def test_the_docs_work_offline(page, models_dir):
    with Server(models_dir.parent) as server:
        page.goto(f"{server.url}/docs")
        page.get_by_text("Decide one chip").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("above_threshold")
