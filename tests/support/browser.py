"""Opens a page in the system's Chromium, cut off from every network."""

import contextlib
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.needs import need_program

# This replaces Playwright's own list, so it repeats the features that would look for a network.
# The address bar's pop-ups are pages of their own, and cost as much to load as ours.
_FEATURES_OFF = (
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,WebUIOmniboxAimPopup,WebUIOmniboxPopup"
)
_FLAGS = (
    f"--disable-features={_FEATURES_OFF}",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
)


@contextlib.contextmanager
def opened_page(path, width=1280, height=900):
    """Playwright's page, with its figures drawn.

    On the way out it fails if the page logged an error, raised one, opened a dialog or asked for
    any address but its own.
    """
    chromium = os.environ.get("CHROMIUM") or need_program("chromium", "chromium")
    address = Path(path).resolve().as_uri()
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        with contextlib.closing(browser):
            page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
            page.set_default_timeout(120_000)
            _watch(page, address, problems)
            page.goto(address)
            page.evaluate("pyxphi.ready.then(() => true)")
            yield page
            page.evaluate("new Promise(requestAnimationFrame)")  # lets late messages arrive
    assert not problems, f"the page misbehaved: {problems}"


def _watch(page, address, problems):
    def on_console(message):
        if message.type == "error":
            problems.append(f"console: {message.text}")

    def on_request(request):
        if request.url != address and not request.url.startswith(("data:", "blob:")):
            problems.append(f"request: {request.url}")

    def on_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("dialog", on_dialog)
    page.on("pageerror", lambda error: problems.append(f"exception: {error}"))


def column_texts(page, table_id, column):
    return page.locator(f"#{table_id} tbody tr > :nth-child({column + 1})").all_inner_texts()


def sort_by(page, table_id, heading):
    page.locator(f"#{table_id} thead").get_by_text(heading, exact=True).click()


def hover_text(page, target, expected):
    """Moves the mouse onto a part of a figure, and waits for a label that holds `expected`.

    Plotly answers late, and may first label whatever the mouse passed.
    """
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    return page.locator(".hoverlayer .hovertext", has_text=expected).first.text_content()
