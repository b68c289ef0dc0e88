import math

import numpy as np
import pytest

from pyxphi.report.page import render
from pyxphi.report.page.figures import new_figure, plot_text
from tests.support.browser import column_texts, hover_text, opened_page, sort_by

NAMES = ["</script><b>x</b>", "<!--<script>", "a &amp; 'b' \"c\"", "100%{y} $x$ 力"]
TEMPLATE = """
{% extends "base.html" %}
{% import "parts.html" as parts %}
{% block content %}
{{ bars | figure("bars", names[2]) }}
{{ {"names": names, "values": array} | json_block("extra") }}
{% call parts.table_around(["name", ("size", "number")], "sizes") %}
{% for name in names %}
<tr><td>{{ name }}</td>{{ parts.number(sizes[loop.index0], sizes[loop.index0]) }}</tr>
{% endfor %}
{% endcall %}
{% endblock %}
"""


def write(path, template, **values):
    path.write_text(
        render._environment().from_string(template).render(title=NAMES[0], subtitle="", **values)
    )
    return path


def test_names_stay_text_and_tables_sort(tmp_path):
    bars = new_figure().add_bar(
        x=[plot_text(name) for name in NAMES],
        y=np.arange(1, 5),
        hovertemplate=plot_text(NAMES[3]) + " is %{y}<extra></extra>",
    )
    values = {"names": NAMES, "sizes": [10, None, 9, 1e-7], "array": np.array([1.5, math.nan])}
    with opened_page(write(tmp_path / "page.html", TEMPLATE, bars=bars, **values)) as page:
        assert page.title() == page.inner_text("h1") == NAMES[0]
        assert page.locator("#bars .xtick text").all_text_contents() == NAMES
        assert page.get_attribute("#bars", "aria-label") == NAMES[2]
        assert hover_text(page, page.locator("#bars .point").nth(1), " is 2") == f"{NAMES[3]} is 2"
        assert page.evaluate("pyxphi.data('extra')") == {"names": NAMES, "values": [1.5, None]}
        assert column_texts(page, "sizes", 0) == NAMES

        sort_by(page, "sizes", "size")
        assert column_texts(page, "sizes", 1) == ["1e-07", "9", "10", "–"]
        sort_by(page, "sizes", "size")
        assert column_texts(page, "sizes", 1) == ["10", "9", "1e-07", "–"]


def test_the_browser_notices_a_page_that_loads_something(tmp_path):
    template = '{% extends "base.html" %}{% block content %}<img src="other.png">{% endblock %}'
    path = write(tmp_path / "page.html", template, plotly_script=lambda: "")
    with pytest.raises(AssertionError, match="Content Security Policy"), opened_page(path):
        pass
