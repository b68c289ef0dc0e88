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
    assert found[1] == pytest.approx(found[0], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_ranks_and_nodes_may_be_analysed_in_any_order(tmp_path, seed):
    def last_first(function, *items, meanwhile=None):
        rows = list(zip(*items, strict=True))
        return reversed([function(*row) for row in reversed(rows)])

    write_generated_run(tmp_path, seed)
    expected = json_text(Report(open_run(tmp_path)))
    assert json_text(Report(open_run(tmp_path, last_first))) == expected
