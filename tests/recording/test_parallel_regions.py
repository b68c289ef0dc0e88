import time

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.recording.parallel_regions import parallel_region
from tests.support.results import analysed


def test_reported_threads_reach_the_hybrid_metrics(tmp_path):
    parallel_region([1, 1], 1)  # nothing records yet
    with pyxphi.record(tmp_path / "run", power="off"):
        time.sleep(0.02)
        parallel_region(iter([0.02, 0.01, 0.005]), elapsed_s=0.02)
    figures = analysed("pop", tmp_path / "run")
    assert figures["hybrid"]["threads"] == 3
    assert figures["hybrid"]["useful_total_s"] == pytest.approx(figures["useful_s"][0] + 0.015)


def test_bad_times_cost_a_warning_and_not_the_run(tmp_path, capfd):
    with pyxphi.record(tmp_path / "run", power="off"):
        for useful_s in ([], [-1], [float("nan")], ["long"], 3):
            parallel_region(useful_s, 1)
    assert capfd.readouterr().err.count("parallel_region() needs") == 1
    assert not open_run(tmp_path / "run").ranks[0].log.has("parallel_regions")
