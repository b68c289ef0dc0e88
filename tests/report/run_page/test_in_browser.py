import re

import pytest

from pyxphi.cli.main import main
from tests.support.browser import column_texts, hover_text, opened_page, sort_by
from tests.support.mpi_logs import exchange, startup, write_programs
from tests.support.pages import AWKWARD, write_small_run, write_steps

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


def page_of(folder, *verb_and_runs):
    assert main([*map(str, verb_and_runs), "--html", str(folder / "page.html")]) == 0
    return folder / "page.html"


def test_a_reader_zooms_pans_hovers_and_sorts(tmp_path):
    with opened_page(page_of(tmp_path, "report", write_small_run(tmp_path / "run"))) as page:
        assert "killed" in page.locator("#caveats").inner_text()
        assert page.locator(".card .value").all_inner_texts()[:2] == ["10.00 s", "1200 J"]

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

        assert column_texts(page, "profile-table", 0) == [AWKWARD, "loop", "force", "1e3"]
        sort_by(page, "profile-table", "total s")
        assert column_texts(page, "profile-table", 0) == ["1e3", "force", AWKWARD, "loop"]
        assert column_texts(page, "offloads-table", 7) == ["2.000"]
        flame = page.locator("#flame_graph-plot .slice", has_text="force")
        assert "total 4.000 s" in hover_text(page, flame, "force")
        assert "</script><img" in page.locator("#energy-plot .yaxislayer-above").text_content()
        assert page.locator("img").count() == 0


def test_a_large_run_says_where_it_is_aggregated_and_zooms_into_real_calls(tmp_path):
    events, _ = write_steps(tmp_path / "run", steps=120_000, ranks=2)
    path = page_of(tmp_path, "report", tmp_path / "run")
    assert path.stat().st_size < 15_000_000
    with opened_page(path) as page:
        assert "Of 720,002 calls" in page.locator("#timeline .note-list").inner_text()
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


def test_a_comparison_has_a_column_for_each_run(tmp_path):
    one = write_programs(tmp_path / "<i>one", [[startup()]], end_s=8)
    pair = [[startup(), exchange(4, 5, peer)] for peer in (1, 0)]
    two = write_programs(tmp_path / "two", pair, end_s=5)
    with opened_page(page_of(tmp_path, "compare", one, two)) as page:
        assert page.locator("#pop-table th").all_inner_texts()[1:] == ["<i>one", "two"]
        assert column_texts(page, "pop-table", 2)[:3] == ["80.0", "80.0", "100.0"]
        speedup = page.locator("#speedup-plot .point").last
        assert "two: 1.6" in hover_text(page, speedup, "two")
