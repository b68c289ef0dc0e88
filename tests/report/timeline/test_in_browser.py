import itertools
import re

import pytest

from pyxphi.cli.main import main
from tests.support.browser import opened_page
from tests.support.pages import AWKWARD, write_small_run, write_steps
from tests.support.synthetic import write_rank

_PLACE = """async ([time, lane]) => {
  await new Promise(requestAnimationFrame);
  const { picture, canvas } = await pyxphi.timeline;
  canvas.scrollIntoView({ block: "center" });
  const band = picture.bands.filter(({ kind }) => kind === "own")[lane];
  const [x, y] = [picture.x(time * 1e9), picture.top + (band.top + band.bottom) / 2];
  const { left, top } = canvas.getBoundingClientRect();
  return [left + x, top + y, [...canvas.getContext("2d").getImageData(x, y, 1, 1).data]];
}"""
BLUE, ORANGE = [0, 114, 178, 255], [230, 159, 0, 255]


def point_at(page, time_s, lane):
    """Moves the mouse there, and returns the colour under it."""
    x, y, colour = page.evaluate(_PLACE, [time_s, lane])
    page.mouse.move(x, y)
    return colour


def tip_at(page, time_s, lane):
    point_at(page, time_s, lane)
    return page.locator("#timeline .tip").inner_text()


def view_s(page, other_than=None):
    output = page.locator("#timeline output")
    if other_than:
        output.filter(has_not_text=other_than[2]).wait_for()
    text = output.inner_text()
    return *map(float, re.findall(r"[\d.]+", text)), text


def page_of(folder):
    assert main(["report", str(folder), "--html", str(folder.with_name("page.html"))]) == 0
    return folder.with_name("page.html")


@pytest.fixture(scope="module")
def small_page(tmp_path_factory):
    return page_of(write_small_run(tmp_path_factory.mktemp("small") / "run"))


def test_a_reader_zooms_pans_and_hovers(small_page):
    with opened_page(small_page) as page:
        assert point_at(page, 0.2, lane=0) == BLUE
        assert point_at(page, 9, lane=0) == ORANGE
        tip = tip_at(page, 2, lane=2)
        assert "rank 1 on node0" in tip
        assert f"{AWKWARD} 5 s" in tip
        assert "package-0 120 W" in tip
        assert "force 1.25 s, from 6.500 s, kernel" in tip_at(page, 7, lane=1)
        assert "The log ends" in tip_at(page, 9, lane=2)

        whole = view_s(page)
        point_at(page, 5, lane=0)
        page.mouse.wheel(0, -300)
        zoomed = view_s(page, whole)
        assert whole[:2] == (0, 10)
        assert 2 < zoomed[0] < 5 < zoomed[1] < 8
        page.mouse.down()
        point_at(page, 4, lane=0)
        page.mouse.up()
        assert view_s(page, zoomed)[0] == pytest.approx(zoomed[0] + 1, abs=0.02)
        page.get_by_label("Nested regions").check()
        with page.expect_download() as download:
            page.get_by_text("Save as PNG").click()
        assert download.value.path().read_bytes().startswith(b"\x89PNG")
        assert "force: to device 500 ms, from 6.0000 s, copy" in tip_at(page, 6.4, lane=1)


def test_a_large_run_says_where_it_is_aggregated_and_zooms_into_real_calls(tmp_path):
    events, _ = write_steps(tmp_path / "run", steps=120_000, ranks=2)
    path = page_of(tmp_path / "run")
    assert path.stat().st_size < 15_000_000
    with opened_page(path) as page:
        assert "Of 720,002 calls" in page.locator("#timeline .note").first.inner_text()
        assert re.search(r"Aggregated.*\n. (29|30|31) %", tip_at(page, 0.001, lane=0))
        assert "stall 120 ms" in tip_at(page, 1.25, lane=0)
        view = view_s(page)
        page.get_by_text("Next stretch in full detail").click()
        start_s, end_s, text = view_s(page, view)
        assert text.endswith("every call")
        page.evaluate("pyxphi.timeline.then(it => it.change(() => it.zoom(1 / 1000)))")
        start_s, end_s, _ = view_s(page, (start_s, end_s, text))
        call = events[(events["path"] == 2) & (events["start_ns"] > 1e9 * start_s)][0]
        tip = tip_at(page, (call["start_ns"] + 1000) / 1e9, lane=0)
        length_us = (call["end_ns"] - call["start_ns"]) / 1000
        assert f"a {length_us:g} µs, from {call['start_ns'] / 1e9:.9f} s" in tip
        assert "Aggregated" not in tip


def scroll_page(page, pixels):
    """Turns the wheel, and waits until the page has scrolled by as much."""
    wanted = page.evaluate("scrollY") + pixels
    page.mouse.wheel(0, pixels)
    page.wait_for_function("wanted => Math.abs(scrollY - wanted) <= 1", arg=wanted, timeout=20_000)


def is_pointed_at(page):
    return page.evaluate(
        """pyxphi.timeline.then(({ canvas }) => {
            const { top, bottom } = canvas.getBoundingClientRect();
            return top < 100 && 100 < bottom;
        })"""
    )


def test_the_wheel_scrolls_the_page_past_the_timeline_both_ways(small_page):
    with opened_page(small_page, height=500) as page:
        whole = view_s(page)
        page.locator("#timeline canvas").evaluate(
            "canvas => scrollBy(0, canvas.getBoundingClientRect().bottom)"
        )
        page.mouse.move(640, 100)
        turns_over_it = 0
        for pixels in [-100] * 6 + [100] * 6:
            turns_over_it += is_pointed_at(page)
            scroll_page(page, pixels)
        assert turns_over_it >= 4
        assert view_s(page) == whole

        page.wait_for_timeout(300)  # the pause that ends a scroll
        point_at(page, 5, lane=0)
        page.mouse.wheel(0, -300)
        zoomed = view_s(page, whole)
        page.mouse.wheel(0, 300)
        assert view_s(page, zoomed) == whole
        scroll_page(page, 100)


def test_the_keys_work_under_the_pointer_or_with_focus_and_not_elsewhere(small_page):
    with opened_page(small_page) as page:
        assert "+ and - zoom" in page.locator("#timeline figcaption").inner_text()
        whole = view_s(page)
        page.keyboard.press("+")
        point_at(page, 5, lane=0)
        page.keyboard.press("+")
        zoomed = view_s(page, whole)
        assert zoomed[:2] == (2.5, 7.5)
        page.keyboard.press("ArrowRight")
        panned = view_s(page, zoomed)
        assert panned[:2] == (3.5, 8.5)

        scrolled = page.evaluate("scrollY")
        page.keyboard.press("ArrowDown")  # all lanes are in view
        page.wait_for_function("before => scrollY > before", arg=scrolled)
        page.mouse.move(0, 0)
        page.locator("#timeline canvas").focus()
        page.keyboard.press("0")
        assert view_s(page, panned) == whole


@pytest.mark.parametrize(("width", "height"), [(1280, 500), (400, 300)])
def test_the_tooltip_stays_on_screen(small_page, width, height):
    with opened_page(small_page, width, height) as page:
        for time_s in (0.1, 3.9, 9.9):
            x, y, _ = page.evaluate(_PLACE, [time_s, 0])
            page.evaluate("pixels => scrollBy(0, pixels)", y - (height - 5))
            page.mouse.move(x, height - 5)
            assert "rank 0" in page.locator("#timeline .tip").inner_text()
            box = page.locator("#timeline .tip").bounding_box()
            assert 0 <= box["x"] <= width - box["width"]
            assert 0 <= box["y"] <= height - box["height"]


_LEGEND = """pyxphi.timeline.then(({ picture }) => [picture.width, picture.legend.map(
  ({ text, x, y }) => [text, y, x, x + 19 + picture.context.measureText(text).width],
)])"""


@pytest.mark.parametrize("width", [1280, 340])
def test_long_names_stay_apart_in_the_legend(tmp_path, width):
    long = "package.solvers.multigrid." * 6
    names = [f"{long}smooth_{end}" for end in "ab"]
    names += [f"x{long}{first}{long}{second}{long}" for first in "12" for second in "34"]
    write_rank(tmp_path / "run", regions=[(name, n, n + 1) for n, name in enumerate(names)])
    with opened_page(page_of(tmp_path / "run"), width) as page:
        right, entries = page.evaluate(_LEGEND)
        texts = {text for text, *_ in entries}
        assert len(texts) == len(names)
        assert {"smooth_a", "smooth_b"} < {text[-8:] for text in texts}
        assert all(end <= right for *_, end in entries)
        for (_, y, _, end), (_, next_y, next_x, _) in itertools.pairwise(entries):
            assert next_y > y or next_x > end
        assert ".3package" in tip_at(page, 2.5, lane=0)
