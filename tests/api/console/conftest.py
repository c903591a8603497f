"""A browser, and servers for all the tests that leave them as they found them."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from chipqa.demo import run_line
from chipqa.store.repository import Repository
from tests.api.console.product import MARKUP, publish_disc, publish_product, publish_screen, wafer
from tests.artifacts import model_of, publish
from tests.serving import BAD, GOOD, Server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require):
    """Not for the session: while Playwright runs its event loop, no async test can."""
    path = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It may neither fail, nor break the Content-Security-Policy, nor ask another host."""
    with browser.new_page(viewport={"width": 1366, "height": 900}) as page:
        hosts, errors = set(), []
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        yield page
    assert (hosts - {None}, errors) == ({"127.0.0.1"}, [])


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Two tests and no keys. One good chip, and then 39 bad ones of lot L2."""
    folder = tmp_path_factory.mktemp("demo")
    publish_disc(folder / "model_artifacts")
    publish(folder / "model_artifacts", model_of([0, 1], [MARKUP], 1), "single")
    with Server(folder) as server:
        chips = [GOOD | {"chip_id": MARKUP, "lot": MARKUP}]
        chips += [BAD | {"chip_id": f"c{n}", "lot": "L2"} for n in range(39)]
        server.http.post("/predict/batch", json={"chips": chips}).raise_for_status()
        yield server


@pytest.fixture(scope="session")
def line(tmp_path_factory):
    """Eighty tests, behind the key `sesame`. Lot A has two wafers, and outcomes; then comes B."""
    folder = tmp_path_factory.mktemp("line")
    publish_product(folder / "model_artifacts")
    publish_product(folder / "model_artifacts", "limits", fitted=False)
    high, low, weak = {"1005": 1.5}, {"1079": -3.0}, {"1010": 0.9}
    chips = wafer("A", "1", {(0, 0): high, (2, 2): high, (4, 4): low, (1, 0): weak})
    chips += wafer("A", "2", {(3, 1): high})
    outcomes = [
        {"lot": "A", "wafer": chip["wafer"], "chip_id": chip["chip_id"], "stage": "burn-in"}
        | {"good": chip["scores"]["1005"] == 0 and chip["chip_id"] != "A-2-00"}
        for chip in chips
    ]
    with Server(folder, api_keys="sesame", station_keys="station") as server:
        server.http.headers["X-API-Key"] = "sesame"
        for path, body in (
            ("/predict/batch", {"chips": chips + wafer("B", "1", {})}),
            ("/outcomes", {"outcomes": outcomes}),
        ):
            server.http.post(path, json=body).raise_for_status()
        yield server


@pytest.fixture(scope="session")
def fab(tmp_path_factory):
    """The line of `demo --wafers`, under a model that is quicker to train. Tests release L7."""
    folder = tmp_path_factory.mktemp("fab")
    publish_screen(folder)
    run_line(
        f"sqlite:///{folder}/var/decisions.db",
        Repository(folder / "model_artifacts", "default"),
        folder,
    )
    with Server(folder) as server:
        server.folder = folder
        yield server
