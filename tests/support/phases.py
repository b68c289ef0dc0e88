"""Simulated programs whose energy per phase is known, and simulated sensors that watch them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

from pyxphi.log.contents import ROOT_PATH, PathRow
from pyxphi.log.tables.power import Description
from pyxphi.log.tables.regions import EVENTS
from pyxphi.sensors.sensor import Sensor as LoggedSensor
from pyxphi.sensors.sensor import integer_columns
from tests.support.synthetic import write_rank

IDLE_W = 40.0
MARGIN_S = 2.0  # sampled before and after the program


@dataclass(frozen=True)
class Loop:
    """Ranks that go through the same phases again and again.

    `watts` is the node's power with every rank in the phase; each rank adds its part of that.
    """

    lengths_ms: tuple[float, ...] = (20, 6, 4)
    watts: tuple[float, ...] = (200, 120, 60)
    seconds: float = 30.0
    jitter: float = 0.2  # of a call's length, either way
    ranks: int = 1
    lockstep: bool = True  # whether the ranks wait for each other in the last phase
    drift: float = 0.0  # of the power, over the run
    call_noise: float = 0.0  # of the power, from call to call
    fixed_work: float = 0.0  # 1 makes a call's energy independent of its length
    ramp: float = 0.0  # the first phase draws this much more in its first half, less in its second
    tail: float = 0.0  # the last part of the first phase, in which its power falls to idle in steps
    mix_drift: float = 0.0  # in the last third, the last phase grows and the first draws this less
    cap: float | None = None  # the quantile of the node's power at which it is capped
    rest_s: float = 0.0  # outside all regions, at each end

    @property
    def names(self):
        return [f"phase{number}" for number in range(len(self.lengths_ms))]


@dataclass(frozen=True)
class Program:
    calls: list  # per rank: arrays of phase numbers, starts and ends in seconds
    length_s: float
    truth_j: np.ndarray  # per phase
    knots_s: np.ndarray
    joules: np.ndarray  # drawn up to each knot

    def energy_at(self, time_s):
        return np.interp(time_s, self.knots_s, self.joules)

    def filtered(self, time_constant_s, step_s=1e-4):
        time_s = np.arange(-MARGIN_S - 3, self.length_s + MARGIN_S + 2, step_s)
        kept = np.exp(-step_s / time_constant_s)
        steps_j = signal.lfilter([1 - kept], [1, -kept], np.diff(self.energy_at(time_s)))
        return replace(self, knots_s=time_s + step_s / 2, joules=np.append(0, np.cumsum(steps_j)))


def run_loop(loop, rng):
    nominal_s = np.array(loop.lengths_ms) / 1e3
    shape = (loop.ranks, max(int(loop.seconds / nominal_s.sum()), 1), len(nominal_s))
    length_s = nominal_s * (1 + loop.jitter * rng.uniform(-1, 1, shape))
    late = np.clip(3 * np.arange(shape[1]) / shape[1] - 2, 0, 1) * loop.mix_drift
    length_s[:, :, -1] *= 1 + 10 * late
    if loop.lockstep:
        length_s[:, :, -1] += length_s.sum(axis=2).max(axis=0) - length_s.sum(axis=2)
    end_s = loop.rest_s + np.cumsum(length_s.reshape(loop.ranks, -1), axis=1)
    start_s = np.column_stack([np.full(loop.ranks, loop.rest_s), end_s[:, :-1]])
    phase = np.tile(np.arange(shape[2]), shape[1])

    watts = np.array(loop.watts) * (nominal_s / length_s) ** loop.fixed_work
    watts[:, :, 0] *= 1 - late
    watts = (watts * (1 + loop.call_noise * rng.standard_normal(shape[1:]))).reshape(loop.ranks, -1)
    progress = start_s / loop.seconds
    wander = np.sin(2 * np.pi * (rng.uniform(1, 4) * progress + rng.uniform()))
    watts *= 1 + loop.drift * (progress - 0.5 + wander / 4)
    # Each call is drawn in four pieces: two halves, and then the two steps of its tail.
    tail = loop.tail * (phase == 0)
    cuts = np.array([0 * tail, (1 - tail) / 2, 1 - tail, 1 - tail / 2, 1 + 0 * tail])[:, None]
    edges_s = start_s + cuts * (end_s - start_s)
    swing_w, above_w = watts * loop.ramp * (phase == 0), watts - IDLE_W
    extra_w = np.array([above_w + swing_w, above_w - swing_w, above_w * 2 / 3, above_w / 3])
    pieces = edges_s[:-1].ravel(), edges_s[1:].ravel(), extra_w.ravel() / loop.ranks
    knots_s, joules = integrate(*pieces)
    running_s = knots_s
    if loop.cap:  # the cap slows everything above idle power by the same factor
        steps_s = np.diff(knots_s)
        above_j = np.diff(joules) - IDLE_W * steps_s
        cap_w = np.quantile((above_j / np.maximum(steps_s, 1e-12))[steps_s > 1e-6], loop.cap)
        factor = np.minimum(cap_w * steps_s / np.maximum(above_j, 1e-12), 1)
        joules = np.append(0, np.cumsum(IDLE_W * steps_s + factor * above_j))
        running_s = np.append(0, np.cumsum(factor * steps_s))
    above_j = extra_w * np.diff(np.interp(edges_s, knots_s, running_s), axis=0)
    truth_j = np.bincount(phase, (above_j.sum(axis=0) + IDLE_W * (end_s - start_s)).mean(axis=0))
    calls = [(phase, start_s[rank], end_s[rank]) for rank in range(loop.ranks)]
    return Program(calls, end_s.max() + loop.rest_s, truth_j, knots_s, joules)


def integrate(start_s, end_s, extra_w):
    """The cumulative joules of a node that draws `extra_w` more than idle in each interval."""
    time_s = np.concatenate([[-100.0], start_s, end_s, [np.max(end_s) + 100]])
    step_w = np.concatenate([[IDLE_W], extra_w, np.negative(extra_w), [0.0]])
    order = np.argsort(time_s, kind="stable")
    time_s, power_w = time_s[order], np.cumsum(step_w[order])
    return time_s, np.append(0.0, np.cumsum(power_w[:-1] * np.diff(time_s)))


@dataclass(frozen=True)
class Sensor:
    update_ms: float
    window_ms: float | None = None  # None for a counter
    delay_ms: float = 0.0
    noise: float = 0.01
    whole_watts: bool = False
    filter_ms: float = 0.0  # the time constant of a first-order low-pass filter
    announced: bool = True  # whether the log holds its period and window
    sampling_ms: float = 9.882  # as the sampler's
    stalls: float = 0.0  # the fraction of samples that come up to 5 ms late


SENSORS = {
    "counter, 1 ms": Sensor(1),
    "counter, 100 ms": Sensor(100, delay_ms=8),
    "sample and hold, 50 ms": Sensor(50, 0.1, delay_ms=12, announced=False),
    "50 ms mean, whole watts": Sensor(50, 50, delay_ms=7, whole_watts=True),
    "25 ms of every 100 ms": Sensor(100, 25, delay_ms=30),
    "1 s average": Sensor(100, 1000, delay_ms=20, noise=0.002),
    "3 ms behind a 12 ms filter": Sensor(100, 3, delay_ms=5, filter_ms=12, announced=False),
    "counter, 20 ms, behind a 5 ms filter": Sensor(20, delay_ms=2, filter_ms=5),
}


@dataclass(frozen=True)
class Trace:
    """What the sampler logs of one sensor."""

    time_ns: np.ndarray
    values: np.ndarray  # joules so far, or watts
    reading: str
    name: str = "sensor"
    scope: str = "host"
    covers: str = ""
    domain: str = ""
    device: str | None = None
    update_period_ns: int | None = None
    window_ns: int | None = None
    calibration: dict | None = None


def watch(sensor, program, rng, **identity):
    """What the sampler would log. The sensor's clock is a little off, as real ones are."""
    update_s = sensor.update_ms / 1e3 * (1 + rng.uniform(-1e-3, 1e-3))
    last_s = program.length_s + MARGIN_S
    updates_s = np.arange(-MARGIN_S - update_s * (1 + rng.uniform()), last_s + 1, update_s)
    seen_s = updates_s - sensor.delay_ms / 1e3
    program = program.filtered(sensor.filter_ms / 1e3) if sensor.filter_ms else program
    noise = 1 + sensor.noise * rng.standard_normal(len(updates_s))
    if sensor.window_ms is None:
        values = np.cumsum(
            np.diff(program.energy_at(seen_s), prepend=program.energy_at(seen_s[0])) * noise
        )
    else:
        window_s = sensor.window_ms / 1e3
        values = (
            (program.energy_at(seen_s) - program.energy_at(seen_s - window_s)) / window_s * noise
        )
        values = np.round(values) if sensor.whole_watts else values
    time_s = np.arange(-MARGIN_S, last_s, sensor.sampling_ms / 1e3)
    is_late = rng.uniform(size=len(time_s)) < sensor.stalls
    time_s += rng.exponential(5e-5, len(time_s)) + is_late * rng.uniform(0, 5e-3, len(time_s))
    return Trace(
        reading="energy" if sensor.window_ms is None else "power",
        update_period_ns=round(sensor.update_ms * 1e6) if sensor.announced else None,
        window_ns=round(sensor.window_ms * 1e6) if sensor.announced and sensor.window_ms else None,
        time_ns=to_ns(time_s),
        values=values[np.searchsorted(updates_s, time_s, side="right") - 1],
        **identity,
    )


def to_ns(time_s):
    return np.round(np.asarray(time_s) * 1e9).astype(np.int64)


def power_log(all_series):
    """The `tables` and `attrs` with which `write_rank` stores these series as a sampler would."""
    tables, attrs = {}, {}
    for series in all_series:
        column = "energy_uj" if series.reading == "energy" else "power_uw"
        description = Description(
            name=series.name,
            family="simulated",
            covers=series.covers or ("cpu" if series.scope == "host" else "accelerator"),
            reading=series.reading,
            value_columns=(column,),
            scale=1e-6,
            origin="a simulation",
            domain=series.domain,
            device=series.device,
            update_period_ns=series.update_period_ns,
            window_ns=series.window_ns,
        )
        table = LoggedSensor(description, integer_columns(column), None).table
        tables[table] = np.zeros(len(series.time_ns), table.fields)
        tables[table]["time_ns"] = series.time_ns
        tables[table][column] = np.round(series.values * 1e6)
        attrs[table.name] = description.as_attributes()
        if series.calibration:
            attrs[table.name]["calibration"] = series.calibration
    return {"tables": tables, "attrs": attrs}


def write_run(folder, program, all_series, idle_s=0):
    """A log for each rank. The phases are regions named phase0, phase1 and so on."""
    phases = len(program.truth_j)
    paths = [ROOT_PATH, *(PathRow(0, f"phase{n}", "compute", False) for n in range(phases))]
    for rank, (phase, start_s, end_s) in enumerate(program.calls):
        events = np.zeros(len(phase), EVENTS.fields)
        events["start_ns"], events["end_ns"], events["path"] = (
            to_ns(start_s),
            to_ns(end_s),
            phase + 1,
        )
        more = power_log(all_series if rank == 0 else [])
        more["attrs"] |= idle_windows(program.length_s, idle_s) if idle_s else {}
        size = len(program.calls)
        write_rank(
            folder, rank, size=size, events=events, paths=paths, end_s=program.length_s, **more
        )


def idle_windows(length_s, idle_s):
    edges_s = {
        "before_start": -idle_s,
        "before_end": 0,
        "after_start": length_s,
        "after_end": length_s + idle_s,
    }
    return {"idle": {f"{edge}_ns": round(time_s * 1e9) for edge, time_s in edges_s.items()}}


def scripted(*steps, length_s=None):
    """A program of which only the power is known: `(start_s, end_s, watts above idle)`."""
    start_s, end_s, extra_w = np.array(steps, dtype=float).T
    return Program([()], length_s or end_s.max(), np.zeros(0), *integrate(start_s, end_s, extra_w))
