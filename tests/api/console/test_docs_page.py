"""/docs in real Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

# Within the page, and unseen: round trips and layout would take most of the time.
RUN_EVERY_EXAMPLE = """async () => {
  document.body.hidden = true;
  const answers = {};
  for (const block of document.querySelectorAll(".opblock")) {
    const path = block.querySelector("[data-path]").dataset.path;
    const found = async (selector, deadline = Date.now() + 30_000) => {
      while (!block.querySelector(selector)) {
        if (Date.now() > deadline) throw new Error(`${path} has no ${selector}`);
        await new Promise((go) => setTimeout(go, 20));
      }
      return block.querySelector(selector);
    };
    block.querySelector(".opblock-summary-control").click();
    const tryOut = await found(".try-out__btn");
    if (!tryOut.matches(".cancel")) tryOut.click();
    (await found(".execute")).click();
    const answer = await found(".live-responses-table .response, .validation-errors");
    answers[path] = answer.textContent.slice(0, 2000);
    block.querySelector(".opblock-summary-control").click();
  }
  return answers;
}"""


def check_every_example(page, server):
    def figures():
        summary = server.http.get("/summary").json()
        return summary["chips"], summary["outcomes"]["known"]

    before, paths = figures(), server.http.get("/openapi.json").json()["paths"]
    answers = page.evaluate(RUN_EVERY_EXAMPLE)
    assert answers.keys() == paths.keys()
    assert "no results of lot docs-example" in answers.pop("/dispositions")  # so it holds nothing
    assert {path: text for path, text in answers.items() if not text.startswith("200")} == {}
    posts = {path for path in paths if "post" in paths[path]}
    for path in posts - {"/outcomes", "/screen", "/holds/release", "/dispositions"}:
        assert "above_threshold" in answers[path]

    logged = server.http.get("/decisions", params={"limit": 4}).json()["decisions"]
    assert [(chip["chip_id"], chip["lot"]) for chip in logged] == [("docs-example",) * 2] * 4
    assert figures() == before


def test_every_example_works_and_counts_for_nothing(page, demo):
    page.goto(f"{demo.url}/docs")
    expect(page.get_by_text("Decide one chip")).to_be_visible()
    check_every_example(page, demo)


def test_authorizing_brings_the_examples_of_the_model(page, line):
    page.goto(f"{line.url}/docs")
    page.get_by_text("Infer by version").click()  # its form now holds placeholders
    page.get_by_role("button", name="Try it out").click()
    expect(page.locator(".body-param__text")).to_contain_text("test1")

    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").first.fill("sesame")
    page.locator(".auth-container .authorize").first.click()
    page.locator(".auth-container .btn-done").first.click()
    expect(page.locator(".info")).to_contain_text("left out of every summary")
    check_every_example(page, line)
