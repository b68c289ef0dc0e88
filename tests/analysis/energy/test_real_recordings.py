"""Joules per phase on recordings from real GPUs, whose truth an outside meter or counter gave."""

import json

from tests.support.launch import PYTHON, run
from tests.support.needs import need_shared_file


def test_the_intervals_hold_and_the_figures_are_close():
    scorer = need_shared_file("tools/score_power_traces.py")
    printed = run(PYTHON, scorer, need_shared_file("data/power-traces")).stdout
    score = json.loads(printed.splitlines()[-1])
    assert (score["figures"], score["badly_wrong"]) == (62, 0), printed
    assert score["hold"] >= 56, printed
    assert score["within_5_percent"] >= 35, printed
