"""Scripts rely on every JSON key and DataFrame column that a release has offered.

`released_keys.txt` is what `keys_of` gave at commit d22391f on these runs. Never remove a line.
"""

import contextlib
import io
import json
import warnings
from pathlib import Path

import pyxphi
from pyxphi.cli import main
from tests.support.generated_runs import write_generated_run

SEEDS = range(24)
TABLES = (
    "profile butterfly events power offloads energy procedure pop counters roofline samples "
    "traffic waits critical_path messages"
)
BY_NAME = {"regions", "offloads", "functions", "events", "counters", "unavailable", "regions_s"}
NOT_OURS = {"metadata", "differences", "dropped_rows", "process", "device_counters"}


def key_paths(value, path):
    """Yields the dotted paths in a JSON value, with * for the names of regions and the like."""
    last = path.rpartition(".")[2]
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and last not in NOT_OURS:
        for key, item in value.items():
            inner = f"{path}.{'*' if last in BY_NAME and path != 'report.counters' else key}"
            yield inner
            yield from key_paths(item, inner)


def printed_json(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*map(str, words), "--json"]) == 0
    return json.loads(printed.getvalue())


def keys_of(folder):
    warnings.simplefilter("ignore", UserWarning)
    keys = {*key_paths(printed_json("report", folder), "report")}
    keys |= {*key_paths(printed_json("compare", folder, folder), "compare")}
    run = pyxphi.load(folder)
    for name in TABLES.split():
        with contextlib.suppress(pyxphi.PyxphiError):
            keys |= {f"{name}().{column}" for column in getattr(run, name)().columns}
    return keys


def test_every_released_key_and_column_is_still_there(tmp_path):
    missing = set(Path(__file__).with_name("released_keys.txt").read_text().splitlines())
    assert len(missing) > 500
    for seed in SEEDS:
        write_generated_run(tmp_path / str(seed), seed)
        missing -= keys_of(tmp_path / str(seed))
    assert sorted(missing) == []
