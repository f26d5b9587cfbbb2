import os
import shutil
from itertools import dropwhile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import missing
from tests.ui.world import Ui, World

PATIENCE = 40_000
PROGRAMS = ["chromium-headless-shell", "chromium"]  # the first has no window to draw, and so is quicker
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Parts of the browser's own window, and processes that one tab does not need.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument",
]


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    """No test changes it."""
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="package")
def ui(world):
    with Ui(world.log, world.home) as server:
        yield server


@pytest.fixture(scope="package")
def browser_tab():
    """One tab serves every test. Playwright keeps an event loop on this thread, so it must not outlive the package."""
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else PROGRAMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        missing("Chromium is not installed: put `chromium` on the PATH, or name it in CHROMIUM")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": 900, "height": 600}, color_scheme="light", reduced_motion="reduce")
        page.set_default_timeout(PATIENCE)
        page.faults, page.requests = [], []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("dialog", lambda dialog: page.faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: line.text.startswith("Failed to load") or page.faults.append(line.text))
        page.on("request", lambda request: page.requests.append(request))
        yield page
        browser.close()


@pytest.fixture
def tab(browser_tab):
    """It fails its test if a page throws, runs into its policy, makes an element of memory, or asks another server."""
    browser_tab.faults.clear()
    browser_tab.requests.clear()
    yield browser_tab
    assert browser_tab.faults == []
    assert browser_tab.locator("#planted, main :is(img, script, style)").count() == 0
    home = urlsplit(browser_tab.url).netloc
    since_opened = dropwhile(lambda request: urlsplit(request.url).netloc != home, browser_tab.requests)
    assert {urlsplit(request.url).netloc for request in since_opened} <= {home}


@pytest.fixture
def page(tab, ui):
    """The page of `world`, unlocked."""
    tab.goto(ui.at("nowhere") if tab.url.startswith(f"{ui.base}/") else f"{ui.url}#/nowhere")
    expect(tab.locator("h1")).to_have_text("No such view")
    return tab
