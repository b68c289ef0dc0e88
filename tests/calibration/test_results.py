"""What is concluded from a fit, on figures that can be checked by hand."""

import pytest

from pyxphi.calibration.destination import choose_destination
from pyxphi.calibration.measurement import Machine, Measurement
from pyxphi.calibration.results import results_of
from pyxphi.calibration.text import results_document
from pyxphi.log.tables.calibration import Calibration
from pyxphi.log.tables.power import Description
from pyxphi.report.renderers.terminal import print_document

METER = Description("pdu", "user", "node", "power", ("power_w",), 1.0, "a function")
MEASUREMENT = Measurement(Machine("n1", "Some CPU", 8, 8, []), ["idle", "cpu"], [])
RESPONSE = {
    "period_s": 0.1,
    "delay_s": 0.02,
    "delay_range_s": [0.018, 0.023],
    "window_s": 0.1,
    "window_range_s": [0.096, 0.101],
    "filter_s": 0.0,
    "filter_range_s": [0.0, 0.0],
}


def results(idle_w=(50, 50, 50), cpu_w=(150, 150, 150), **response):
    """The powers are those of the first steady run, the last one, and the short phases."""
    regions, times = {}, {}
    for load, powers_w in {"idle": idle_w, "cpu": cpu_w}.items():
        names = f"steady {load} before", f"steady {load} after", f"short {load}"
        for name, power_w, time_s in zip(names, powers_w, (4, 4, 10), strict=True):
            energy_j = power_w * time_s
            regions[name] = {"energy_j": energy_j, "low_j": energy_j - 20, "high_j": energy_j + 20}
            times[name] = {"total_s": time_s}
    fitted = {"name": "pdu", "regions": regions, "response": RESPONSE | response, "baseline_w": 49}
    return results_of({"regions": times, "energy": {"sensors": [fitted]}}, [METER], MEASUREMENT)


def test_the_short_phases_are_compared_with_steady_power_times_time(capsys, tmp_path):
    found = results(idle_w=(50, 50, 51), cpu_w=(149, 151, 135))
    (sensor,) = found.sensors
    idle, cpu = sensor.checks
    assert (idle.expected_j, idle.error, idle.interval_holds) == (500, pytest.approx(0.02), True)
    assert (cpu.expected_j, cpu.error, cpu.interval_holds) == (1500, pytest.approx(-0.1), False)
    expected = Calibration(0.02, 0.003, 0.1, 0.004, 0.0, 0.0005, 49)
    assert vars(sensor.calibration) == pytest.approx(vars(expected))
    assert found.notes == []
    print_document(results_document(found, choose_destination(str(tmp_path / "n1.json"))))
    printed = " ".join(capsys.readouterr().out.split())
    assert "pdu 100.0 20.0 ± 3.0 100.0 ± 4.0 0.0 ± 0.5 49.00" in printed
    assert "pdu cpu 150.0 1500 1350 -10.0 misses" in printed
    assert f"--calibration {tmp_path}/n1.json" in printed
    assert f"{tmp_path}/n1-run" in printed


@pytest.mark.parametrize(
    ("figures", "reason"),
    [
        ({"cpu_w": (50.5, 50.5, 50.5)}, "no load moved it"),
        ({"idle_w": (50, 70, 60), "cpu_w": (60, 80, 70)}, "no load moved it"),
        ({"delay_range_s": [0.0, 0.3]}, "uncertain by 280 ms"),
        ({"idle_w": (50, 50, 95), "cpu_w": (150, 150, 105)}, "does not explain the short phases"),
    ],
    ids=["constant", "drifting", "wide range", "wrong response"],
)
def test_a_doubtful_sensor_gets_no_calibration(figures, reason):
    (sensor,) = results(**figures).sensors
    assert sensor.calibration is None
    assert reason in sensor.reason


def test_a_sensor_that_fell_silent_gets_no_calibration():
    summary = {"regions": {}, "energy": {"sensors": [{"name": "pdu", "response": None}]}}
    (sensor,) = results_of(summary, [METER], MEASUREMENT).sensors
    assert (sensor.calibration, sensor.checks) == (None, [])
    assert "do not resolve the steady runs" in sensor.reason


def test_unsteady_runs_are_said():
    (note,) = results(idle_w=(50, 70, 60)).notes
    assert "pdu was unsteady: 50.0 W in the first idle run and 70.0 W in the last" in note
