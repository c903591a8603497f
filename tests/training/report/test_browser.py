"""The report of a model of many tests, in real Chromium."""

import re
import shutil
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from tests.training.chips import chips_of, stop_on_fail
from tests.training.report.pages import QUICK, page_of

MARKUP = "<img src=x onerror=document.title=1>" + "W" * 80

# The plots' texts that reach beyond their picture, once it is opened as a document.
CUT_OFF = """() => {
  const frame = document.documentElement.getBoundingClientRect();
  return [...document.querySelectorAll("text")].filter((text) => {
    const box = text.getBoundingClientRect();
    return box.left < frame.left - 1 || box.right > frame.right + 1
      || box.top < frame.top - 1 || box.bottom > frame.bottom + 1;
  }).map((text) => text.textContent);
}"""


@pytest.mark.slow
def test_it_fits_a_laptop_a_tablet_and_paper_with_nothing_cut_off(require, tmp_path):
    scores, good, specs = stop_on_fail(900, 40, limit=3.2)
    good &= scores[:, :3].sum(axis=1) < 2.5
    scale = 1.25e-4  # for long tick labels
    specs = [replace(s, low_limit=-3.2 * scale, high_limit=3.2 * scale, unit="A") for s in specs]
    specs[:3] = [replace(spec, title=MARKUP) for spec in specs[:3]]
    dies = np.arange(900)
    identity = {"x": dies % 15, "y": dies // 15 % 20, "wafer": (dies // 300).astype(str)}
    chips = chips_of(scale * scores, good, specs, identity, named=("test1", "test2", "test3"))
    (path := tmp_path / "report.html").write_text(page_of(chips, **QUICK, screen=0.02)[0], "utf-8")

    program = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("h2").first).to_have_text("Live")
        expect(page.locator(".wafers img")).to_have_count(3)
        expect(page.locator(".ranking tbody tr:visible")).to_have_count(40)
        expect(page.locator(".ranking td").filter(has_text=MARKUP)).to_have_count(3)
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        for width in (1366, 768):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator(".scroll").evaluate_all(
                "(tables) => tables.every((table) => table.scrollWidth <= table.clientWidth)"
            )

        printed = "".join(each.extract_text() for each in PdfReader(BytesIO(page.pdf())).pages)
        assert {f"test{n + 1}" for n in range(40)} <= set(re.findall(r"test\d+", printed))
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 900})  # A4, less its margins
        assert page.evaluate("document.documentElement.scrollWidth") <= 688

        plots = page.locator("section > img").evaluate_all("(all) => all.map((image) => image.src)")
        assert len(plots) == 6
        for plot in plots:
            page.goto(plot)
            assert page.evaluate(CUT_OFF) == []
