"""Runs for the pages to show."""

import numpy as np

from pyxphi.log.contents import ROOT_PATH, PathRow
from pyxphi.log.tables.power import Description
from pyxphi.log.tables.regions import EVENTS
from pyxphi.sensors.sensor import file_sensor
from tests.support.phases import Trace, power_log, to_ns
from tests.support.synthetic import ns, write_rank
from tests.support.synthetic_devices import KERNEL, TO_DEVICE, write_rank_with_devices

AWKWARD = "</script><img src=x onerror=alert(1)> %{x} \"'=1+1/晕"


def steady_sensor(watts, end_s):
    time_s = np.arange(-0.1, end_s + 0.1, 0.01)
    joules = watts * (time_s + 1)
    return Trace(to_ns(time_s), joules, "energy", "package-0", update_period_ns=10**6)


def write_small_run(folder):
    """Ten seconds on two ranks at 120 W. Rank 1 was killed after eight."""
    for rank, end_s in enumerate((10, 8)):
        regions = [
            ("loop", 0, end_s),
            (AWKWARD, 0, 4 + rank),
            ("force", 6, 8, {"offload": True}),
            ("1e3", 5.5, 5.501),
        ]
        work = [(TO_DEVICE, 6, 6, 6.5, {"bytes": 10**9}), (KERNEL, 6.5, 6.5, 7.75)]
        more = (
            {"attrs": {"/": {"complete": False}}} if rank else power_log([steady_sensor(120, 10)])
        )
        write_rank_with_devices(folder, rank, size=2, regions=regions, work=work, **more)
    return folder


def write_steps(folder, steps, ranks=1):
    """Each step of 10 µs holds `a` and `b`, of random lengths. A `stall` ends the run."""
    names = ((0, "step"), (1, "a"), (1, "b"), (0, "stall"))
    paths = [ROOT_PATH, *(PathRow(parent, name, "compute", False) for parent, name in names)]
    written = []
    for rank in range(ranks):
        lengths_ns = np.random.default_rng(rank).integers(2000, 4000, (steps, 2))
        begin_ns = 10_000 * np.arange(steps)
        middle_ns, end_ns = (begin_ns[:, None] + lengths_ns.cumsum(axis=1)).T
        events = np.zeros((steps, 3), EVENTS.fields)
        events["start_ns"] = np.column_stack([begin_ns, middle_ns, begin_ns])
        events["end_ns"] = np.column_stack([middle_ns, end_ns, end_ns + 1000])
        events["path"] = 2, 3, 1
        stall = np.array([(10_000 * steps, 11_000 * steps, 4, 0, 0)], EVENTS.fields)
        written.append(np.append(events, stall))
        write_rank(folder, rank, size=ranks, events=written[-1], paths=paths)
    return written


def modelled_power(watts, end_s):
    """The `tables` and `attrs` of the CPU-time model, on a machine that is idle."""
    described = Description(
        "model", "model", "host", "cpu_time", ("cpu_ns",), 1e-9, "", idle_w=watts
    )
    table = file_sensor(described).table
    readings = [(time_ns, 0, 0, 0) for time_ns in range(ns(-0.1), ns(end_s + 0.1), 10**7)]
    return {"tables": {table: readings}, "attrs": {table.name: described.as_attributes()}}
