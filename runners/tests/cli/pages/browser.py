"""Opens pages in headless Chromium, for the snippets that follow this file."""

import atexit
import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@cache
def browser():
    """One for all the pages of a test, since it is slow to start."""
    chromium = shutil.which(os.environ.get("ACCELRIG_TEST_CHROMIUM") or "chromium")
    assert chromium, "chromium is not on PATH; run the tests through scripts/test"
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def opened(name):
    """The page, which must neither make a request, log anything, throw, nor open a dialog."""
    address, requests, complaints = Path(name).resolve().as_uri(), set(), []
    page = browser().new_page(offline=True, viewport={"width": 1200, "height": 900})
    page.set_default_timeout(PATIENCE_MS)
    page.on("request", lambda request: requests.add(request.url))
    # A request that the page's policy blocks is logged, and so is a malformed chart.
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.goto(address)
    yield page
    page.close()
    assert requests == {address}, requests
    assert complaints == [], complaints


def drawn(*results):
    subprocess.run(["accelrig", "report", *results, "-o", "drawn.html"], check=True)
    return opened("drawn.html")


def chart(page, title):
    return page.locator(".chart", has=page.get_by_text(title, exact=True)).first


def marks(figure, selector):
    """The middle of each mark, in the page's pixels."""
    figure.scroll_into_view_if_needed()
    boxes = figure.locator(f"svg {selector}").evaluate_all("all => all.map(it => it.getBoundingClientRect())")
    return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]


def tip_at(page, place):
    page.mouse.move(*place)
    return page.locator(".tip").inner_text()


def tips(figure):
    """From left to right."""
    found = figure.locator(".tips").evaluate("it => JSON.parse(it.textContent)")
    return [tip[2] for tip in sorted(found, key=lambda tip: tip[0])]


def colours(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(it => getComputedStyle(it).color)")


def texts(page, selector):
    return page.locator(selector).all_text_contents()
