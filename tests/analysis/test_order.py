"""No figure depends on the order of the ranks or of the nodes."""

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.report import json_shapes  # noqa: F401  (it registers them)
from pyxphi.report.json_text import json_text
from pyxphi.report.section import Report
from tests.support.generated_runs import write_generated_run

MERGED = ("regions", "offloads", "energy", "counters", "roofline")


def numbers(value, path=()):
    """Yields the numbers in a JSON object, other than those in lists, which follow the ranks."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from numbers(item, (*path, key))
    elif isinstance(value, int | float):
        yield path, value


# These runs have several nodes and no MPI calls. In 20 and 152, short regions tie for a state.
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [0, 3, 4, 5, 10, 15, 19, 20, 93, 133, 152])
def test_ranks_numbered_from_the_other_end_give_the_same_figures(tmp_path, seed):
    found = []
    for is_reversed in (False, True):
        write_generated_run(tmp_path / str(is_reversed), seed, is_reversed)
        summary = pyxphi.load(tmp_path / str(is_reversed)).summary()
        found.append(dict(numbers({key: summary[key] for key in MERGED})))
    # The bounds of a function's joules pass through two more square roots, which magnify rounding.
    for are_functions, rel in ((False, 1e-6), (True, 1e-5)):
        first, second = (
            {path: it for path, it in each.items() if ("functions" in path) == are_functions}
            for each in found
        )
        assert second == pytest.approx(first, rel=rel, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_ranks_and_nodes_may_be_analysed_in_any_order(tmp_path, seed):
    def last_first(function, *items, meanwhile=None):
        rows = list(zip(*items, strict=True))
        return reversed([function(*row) for row in reversed(rows)])

    write_generated_run(tmp_path, seed)
    expected = json_text(Report(open_run(tmp_path)))
    assert json_text(Report(open_run(tmp_path, last_first))) == expected
