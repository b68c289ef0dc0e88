import numpy as np
import pytest

from pyxphi.analysis.figure import Quality, Unavailable, Value
from pyxphi.report import blocks
from pyxphi.report.blocks import Chapter, Chart, Document, Picture, Text
from pyxphi.report.charts.style import new_figure, plot_text
from pyxphi.report.renderers.page import page_of
from pyxphi.report.renderers.terminal import text_of
from pyxphi.report.tables import Column, Label, Remarked, Table, numbers
from tests.support.browser import column_texts, hover_text, opened_page, sort_by

NAMES = ["</script><b>x</b>", "<!--<script>", "a &amp; 'b' \"c\"", "100%{y} $x$ 力"]
MODELLED, PARTIAL = Quality.MODELLED, Quality.PARTIAL


def document_of(*content, title="title"):
    return Document(title, "", [], [Chapter("only", "", content)])


def words_of(*content):
    return [" ".join(line.split()) for line in text_of(document_of(*content)).splitlines()[1:]]


def test_names_stay_text_and_tables_sort(tmp_path):
    bars = new_figure().add_bar(
        x=[plot_text(name) for name in NAMES],
        y=np.arange(1, 5),
        hovertemplate=plot_text(NAMES[3]) + " is %{y}<extra></extra>",
    )
    rows = list(zip(NAMES, [10, Unavailable(NAMES[0]), 9, 1e-7], strict=True))
    content = [
        Picture("bars", lambda: Chart(bars, NAMES[2])),
        Table("sizes", [Column("name"), Column("size", str)], rows),
        Text("see `pyxphi doctor` and `<i>`"),
        blocks.Facts([(name, name) for name in NAMES]),
        blocks.Cards([blocks.Card(*NAMES[:3])]),
        blocks.Folded(NAMES[0], [blocks.Listing([blocks.SourceLine(1, NAMES[0], 0.5, 0.5)])]),
    ]
    (tmp_path / "page.html").write_text(page_of(document_of(*content, title=NAMES[0])))
    with opened_page(tmp_path / "page.html") as page:
        assert page.title() == page.inner_text("h1") == NAMES[0]
        assert page.locator("#bars-plot .xtick text").all_text_contents() == NAMES
        assert page.get_attribute("#bars-plot", "aria-label") == NAMES[2]
        point = page.locator("#bars-plot .point").nth(1)
        assert hover_text(page, point, " is 2") == f"{NAMES[3]} is 2"
        assert column_texts(page, "sizes-table", 0) == NAMES
        assert page.locator("p code").all_inner_texts() == ["pyxphi doctor", "<i>"]
        assert page.locator("main b, main i").count() == 0

        sort_by(page, "sizes-table", "size")
        assert column_texts(page, "sizes-table", 1) == ["1e-07", "9", "10", "n/a"]
        sort_by(page, "sizes-table", "size")
        assert column_texts(page, "sizes-table", 1) == ["10", "9", "1e-07", "n/a"]


def test_the_browser_notices_a_page_that_loads_something(tmp_path):
    html = page_of(document_of()).replace("<main>", '<main><img src="other.png">', 1)
    (tmp_path / "page.html").write_text(html)
    with (
        pytest.raises(AssertionError, match="Content Security"),
        opened_page(tmp_path / "page.html"),
    ):
        pass


def test_a_table_labels_and_explains_every_figure_by_itself():
    rows = [
        ["a", Value(1, MODELLED), Value(1)],
        ["b", Value(2, MODELLED | PARTIAL), Remarked(Value(2, Quality.ESTIMATED), "{} ± 1")],
        ["c", Unavailable("no sensor", "get one"), None],
    ]
    assert words_of(Table("t", [Column("x"), numbers("J", 1), numbers("n", 1)], rows)) == [
        *("x J n", "(modelled)", "a 1 1", "b 2 (partial) ~2 ± 1", "c n/a -"),
        "~ estimated: sampled, multiplexed, cut by the window, or shared between threads.",
        "n/a for c: no sensor; get one.",
    ]


def test_where_rows_are_quantities_a_row_is_labelled_only_for_what_all_its_figures_share():
    rows = [
        ["all, J", Value(1, MODELLED), Value(2, MODELLED)],
        ["one", Value(3), Value(4, MODELLED)],
    ]
    table = Table("t", [Column(""), numbers("a", 1), numbers("b", 1)], rows, is_by_row=True)
    assert words_of(table) == ["a b", "all, J (modelled) 1 2", "one 3 4 (modelled)"]


def test_a_wide_table_is_split_and_a_folded_name_keeps_its_indent():
    columns = [Column("name"), *(Column(f"c{n}", "{:,}".format) for n in range(6))]
    table = Table("t", columns, [[Label("word " * 12, depth=2), *[10**12] * 6]])
    lines = text_of(document_of(table)).splitlines()
    assert max(map(len, lines)) <= 80
    assert "".join(lines).count("1,000,000,000,000") == 6
    assert all(line.startswith("    word") for line in lines if "word" in line)
