"""Each formula of the Xeon Phi procedure, on a log small enough to work out by hand.

One rank runs two steps of 10 s. Each has, in seconds from its start:

    0 to 1 position, 1 to 2 velocity, 2 to 5 redistribute (3 to 4.5 of it a halo exchange),
    5 to 9.5 force (5 to 9 an offload, then a halo exchange), 9.5 to 10 a reduction.

In the offload the device copies for 0.5 s, computes for 3 s, and copies back for 0.25 s.
"""

import numpy as np
import pytest

import pyxphi
from pyxphi.analysis.procedure.given import checked, parse_assignments
from pyxphi.errors import InputError
from pyxphi.log.tables.regions import WORK
from tests.support.counts import synthetic_counts
from tests.support.phases import Trace, idle_windows, power_log, to_ns
from tests.support.results import analysed
from tests.support.synthetic import events_and_paths, ns, write_rank
from tests.support.synthetic_devices import FROM_DEVICE, KERNEL, TO_DEVICE, write_rank_with_devices

STEPS_S = (0, 10)
REGIONS = [("loop", 0, 20)] + [
    (name, step_s + start_s, step_s + end_s, more)
    for step_s in STEPS_S
    for name, start_s, end_s, more in [
        ("position", 0, 1, {}),
        ("velocity", 1, 2, {}),
        ("redistribute", 2, 5, {}),
        ("atom halo", 3, 4.5, {"kind": "halo"}),
        ("force", 5, 9.5, {}),
        ("eam", 5, 9, {"offload": True}),
        ("eam halo", 9, 9.5, {"kind": "halo"}),
        ("reduce", 9.5, 10, {"kind": "reduce"}),
    ]
]
WORK_ON_DEVICE = [
    row
    for at_s in STEPS_S
    for row in [
        (TO_DEVICE, at_s + 5, at_s + 5, at_s + 5.5, {"bytes": 2_000_000_000}),
        (KERNEL, at_s + 5, at_s + 5.5, at_s + 8.5),
        (FROM_DEVICE, at_s + 5, at_s + 8.5, at_s + 8.75, {"bytes": 250_000_000}),
    ]
]
HOST_COUNTS = {"MEM_LOAD_UOPS_MISC_RETIRED:LLC_MISS": 5e6, "CPU_CLK_UNHALTED:THREAD_P": 1e9}
DEVICE_COUNTS = {
    "L2_DATA_READ_MISS_MEM_FILL": 1e9,
    "CPU_CLK_UNHALTED": 3.3e9,
    "VPU_ELEMENTS_ACTIVE": 5.2e9,
    "VPU_INSTRUCTIONS_EXECUTED": 2e9,
}
GIVEN = {"host_frequency_ghz": 2.5, "device_frequency_ghz": 1.1, "device_cores": 60}


def is_computing(time_s):
    return (time_s % 10 < 3) | (time_s % 10 >= 4.5) & (time_s % 10 < 5)


def meter(name, watts_at, every_s=0.1, **identity):
    time_s = np.arange(-12 + every_s / 2, 32, every_s)
    watts = np.where((time_s < 0) | (time_s > 20), 30.0, watts_at(time_s))
    return Trace(to_ns(time_s), watts, **({"reading": "power", "name": name} | identity))


def host_w(time_s):
    return np.where(is_computing(time_s), 100.0, 60.0)


def card_w(time_s):
    return np.where((time_s % 10 >= 5) & (time_s % 10 < 9), 200.0, 110.0)


def merged(*parts):
    return {
        key: {name: value for part in parts for name, value in part.get(key, {}).items()}
        for key in ("tables", "attrs")
    }


def instances(*names, counts):
    return [(name, start_s, end_s, counts) for name, start_s, end_s, *_ in REGIONS if name in names]


def write_the_log(folder, rank=0, size=1, work=WORK_ON_DEVICE, metadata=None):
    sensors = [meter("package", host_w), meter("card", card_w, scope="accelerator")]
    parts = merged(
        power_log(sensors if rank == 0 else []),
        synthetic_counts(
            REGIONS,
            host=instances("atom halo", "eam halo", "reduce", counts=HOST_COUNTS),
            cpu="snb",
        ),
        synthetic_counts(REGIONS, device=instances("eam", counts=DEVICE_COUNTS), cpu="knc"),
        {
            "attrs": {"metadata": {"atom_steps": 1_000_000, **(metadata or {})}}
            | idle_windows(20, 12)
        },
    )
    write_rank_with_devices(folder, rank, size=size, regions=REGIONS, work=work, **parts)
    return folder


def procedure_of(folder, region=None, **given):
    return analysed("procedure", folder, region, given=checked(given))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_the_log(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def procedure(folder):
    return procedure_of(folder, **GIVEN)


HOST_J, CARD_J = 100 * 7 + 60 * 13, 200 * 8 + 110 * 12
THROUGHPUT = 60 * 2.6 * (2 / 3.3) * 1.1  # 104 GFLOP/s


@pytest.mark.parametrize(
    ("key", "by_hand"),
    {
        "host_compute_s": 2 * (1 + 1 + 3 - 1.5),
        "halo_s": 2 * (1.5 + 0.5),
        "reduce_s": 2 * 0.5,
        "communication_s": 5,
        "offload_host_s": 2 * 4,
        "device_compute_s": 2 * 3,
        "transfer_s": 2 * (0.5 + 0.25),
        "transfer_by_difference_s": 8 - 6,
        "transfer_by_remainder_s": 20 - 7 - 5 - 6,
        "host_active_power_w": 100,
        "host_idle_power_w": 60,
        "host_active_samples": 70,
        "host_idle_samples": 130,
        "device_active_power_w": 200,
        "device_idle_power_w": 110,
        "device_active_samples": 80,
        "device_idle_samples": 120,
        "host_baseline_power_w": 30,
        "device_baseline_power_w": 30,
        "host_energy_by_means_j": HOST_J,
        "device_energy_by_means_j": CARD_J,
        "energy_by_means_j": HOST_J + CARD_J,
        "host_memory_traffic_bytes": 6 * 5e6 * 64,
        "host_memory_bandwidth_bytes_per_s": 1.92e9 * 2.5e9 / 6e9,
        "device_memory_traffic_bytes": 2 * 1e9 * 64,
        "device_memory_bandwidth_bytes_per_s": 128e9 * 1.1e9 / 6.6e9,
        "bus_traffic_bytes": 4.5e9,
        "bus_bandwidth_bytes_per_s": 4.5e9 / 1.5,
        "vectorisation_intensity": 2.6,
        "operations_per_cycle": 2 / 3.3,
        "device_throughput_gflop_per_s": THROUGHPUT,
        "device_work_gflop": THROUGHPUT * 6,
    }.items(),
)
def test_the_procedures_formulas(procedure, key, by_hand):
    assert procedure[key] == pytest.approx(by_hand, rel=1e-9)
    assert procedure["ranks"][0].get(key, by_hand) == pytest.approx(by_hand, rel=1e-9)


@pytest.mark.parametrize(
    ("key", "by_hand"),
    {
        "energy_j": HOST_J + CARD_J,
        "energy_delay_product_j_s": (HOST_J + CARD_J) * 20,
        "energy_per_atom_step_j": (HOST_J + CARD_J) / 1e6,
        "device_gflop_per_j": THROUGHPUT * 6 / CARD_J,
        "device_mb_per_j": 128e3 / CARD_J,
    }.items(),
)
def test_the_figures_of_merit(procedure, key, by_hand):
    """These use the sensors' totals, in which the steps at the run's two ends are ramps."""
    assert procedure[key] == pytest.approx(by_hand, rel=0.002)


def test_the_regression_stands_beside_the_means(procedure):
    for state, true_w in (("host_active", 100), ("host_idle", 60), ("device_idle", 110)):
        fitted = procedure[f"{state}_fitted"]
        assert fitted["low_w"] <= true_w <= fitted["high_w"]
        assert fitted["power_w"] == pytest.approx(true_w, rel=0.05)


def test_means_of_100_samples_or_fewer_come_with_a_warning(procedure):
    assert [warning.partition(";")[0] for warning in procedure["warnings"]] == [
        "The host's mean active power rests on 70 sample(s)",
        "The device's mean active power rests on 80 sample(s)",
    ]


def test_given_values_win_over_metadata_and_over_counters(tmp_path):
    write_the_log(tmp_path, metadata={**GIVEN, "device_cores": 30, "operations_per_cycle": 1.15})
    procedure = procedure_of(tmp_path, device_cores=60, vectorisation_intensity=4)
    assert procedure["device_throughput_gflop_per_s"] == pytest.approx(60 * 4 * 1.15 * 1.1)


def test_what_is_not_given_is_unavailable_with_a_remedy(folder):
    procedure = procedure_of(folder)
    assert (
        procedure["device_work_gflop"] is procedure["device_memory_bandwidth_bytes_per_s"] is None
    )
    assert "--given device_cores=" in procedure["unavailable"]["device_work_gflop"]["remedy"]
    assert procedure["vectorisation_intensity"] == pytest.approx(2.6)
    # The host's clock is then the mean one, which makes it traffic over time.
    assert procedure["host_memory_bandwidth_bytes_per_s"] == pytest.approx(1.92e9 / 5)


@pytest.mark.parametrize("word", ["device_cores=0", "device_cores=nan", "device_cores", "cores=2"])
def test_a_bad_given_value_is_refused(word):
    with pytest.raises(InputError, match="cores"):
        parse_assignments([word])


def test_a_negative_difference_is_unavailable(tmp_path):
    write_the_log(tmp_path, work=[(KERNEL, at_s + 5, at_s + 5, at_s + 9.5) for at_s in STEPS_S])
    procedure = procedure_of(tmp_path)
    assert procedure["transfer_by_difference_s"] is None
    assert "negative" in procedure["unavailable"]["transfer_by_difference_s"]["reason"]
    assert procedure["device_active_samples"] == 90


def test_ranks_add_their_times_and_share_their_nodes_energy(tmp_path):
    for rank in range(2):
        write_the_log(tmp_path, rank, size=2)
    frame = pyxphi.load(tmp_path).procedure(**GIVEN)
    assert frame.index.tolist() == [0, 1, "all"]
    assert frame["host_compute_s"].tolist() == pytest.approx([7, 7, 14])
    assert frame["host_active_power_w"].tolist() == pytest.approx([100, 100, 100])
    assert frame["host_active_samples"].tolist() == [70, 70, 70]
    assert frame["energy_by_means_j"].tolist() == pytest.approx([2200, 2200, 4400])
    assert frame["bus_bandwidth_bytes_per_s"].tolist() == pytest.approx([3e9] * 3)


def test_a_region_restricts_every_figure(folder):
    procedure = procedure_of(folder, "force")
    times = [procedure[key] for key in ("host_compute_s", "halo_s", "reduce_s", "device_compute_s")]
    assert times == pytest.approx([0, 1, 0, 6])
    assert procedure["device_idle_samples"] == 10
    assert procedure["energy_by_means_j"] == pytest.approx(60 * 9 + 200 * 8 + 110 * 1)
    assert procedure["host_active_power_w"] is None


def test_declared_work_counts_once_however_it_nests(tmp_path):
    regions = [("solve", 0, 10), ("sweep", 2, 4), ("copy", 10, 20, {"kind": "transfer"})]
    _, paths = events_and_paths(regions)
    path_of = {row.name: path for path, row in enumerate(paths)}
    work = [
        (ns(2), ns(4), 1e9, 3e8, path_of["sweep"], 0),
        (ns(0), ns(10), 6e9, np.nan, path_of["solve"], 0),
    ]
    power = power_log([meter("package", lambda time_s: 30.0)])
    write_rank(tmp_path, regions=regions, **merged(power, {"tables": {WORK: work}}))
    procedure = procedure_of(tmp_path)
    assert procedure["gflop_per_j"] == pytest.approx(6 / 600)
    assert procedure["mb_per_j"] == pytest.approx(300 / 600)
    assert procedure["transfer_s"] == 10
    assert procedure["device_work_gflop"] is procedure["device_active_power_w"] is None


def test_core_plus_dram_is_given_beside_package_plus_dram(tmp_path):
    sensors = [
        meter("package-0", host_w, domain="package"),
        meter("core", lambda time_s: host_w(time_s) - 20, domain="core", covers="part"),
        meter("dram", lambda time_s: 8.0, domain="dram", covers="memory"),
    ]
    write_rank(tmp_path, regions=REGIONS, **power_log(sensors))
    procedure = procedure_of(tmp_path)
    assert procedure["host_active_power_w"] == pytest.approx(108)
    assert procedure["core_dram_active_power_w"] == pytest.approx(88)
    assert procedure["core_dram_energy_by_means_j"] == pytest.approx(88 * 7 + 48 * 13)


def test_host_traffic_comes_from_the_process_samples_where_regions_have_no_counts(tmp_path):
    regions = [("work", 0, 2), ("halo", 2, 3, {"kind": "halo"}), ("work", 3, 4)]
    event = "MEM_LOAD_UOPS_MISC_RETIRED:LLC_MISS"
    samples = [(time_s, {event: total}) for time_s, total in enumerate((0, 10, 20, 1020, 1030))]
    write_rank(tmp_path, regions=regions, **synthetic_counts(regions, process=samples, cpu="snb"))
    assert procedure_of(tmp_path)["host_memory_traffic_bytes"] == 1000 * 64
