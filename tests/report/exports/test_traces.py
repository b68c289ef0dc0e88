"""The Perfetto and OTF2 exports."""

import itertools
import json
import math
import re
from decimal import Decimal

import otf2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyxphi.analysis.logs import open_run
from pyxphi.errors import InputError
from pyxphi.log.folder import log_path
from pyxphi.log.schema import Column, Table
from pyxphi.log.tables.power import Description
from pyxphi.log.tables.regions import EVENT_OPEN
from pyxphi.report.exports.otf2_archive import write_otf2
from pyxphi.report.exports.perfetto import write_perfetto
from pyxphi.report.exports.sorting import sorted_trace
from tests.support import mpi_logs
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, write_script
from tests.support.needs import need_program
from tests.support.synthetic import ns, write_rank
from tests.support.synthetic_devices import KERNEL, TO_DEVICE, write_rank_with_devices

ODD_NAME = '</script>"=1+1\\ µ/力\n'
READINGS = Table(
    "power/card",
    tuple(Column(name, "i8") for name in ("time_ns", "read_ns", "status", "value")),
)
CARD = Description("card", "micras", "accelerator", "power", ("value",), 1.0, "a test")


def perfetto_events(folder):
    write_perfetto(open_run(folder), folder / "trace.json")
    return json.loads((folder / "trace.json").read_text(), parse_float=Decimal)["traceEvents"]


def slices_by_lane(events):
    """In seconds."""
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = {}
    for e in (e for e in events if e["ph"] == "X"):
        times = (float(e["ts"]) / 1e6, float(e["ts"] + e["dur"]) / 1e6)
        lanes.setdefault(names[e["tid"]], []).append((e["name"], *times))
    return lanes


def checked_otf2(archive):
    """`(location, event)` in time order, after OTF2's own tool has accepted the archive."""
    anchor = archive / "traces.otf2"
    run(need_program("otf2-print", "otf2-tools"), "-Werror", "--silent", anchor)
    with otf2.reader.open(str(anchor)) as trace:
        return list(trace.events)


def otf2_events(folder):
    write_otf2(open_run(folder), folder / "otf2")
    return checked_otf2(folder / "otf2")


def of_type(events, kind):
    return [(location, event) for location, event in events if isinstance(event, kind)]


@pytest.fixture
def device_run(tmp_path):
    regions = [
        ("loop", 0, 10, {"flags": EVENT_OPEN}),
        (ODD_NAME, 0, 10),
        ("k", 1, 1.000000001, {"offload": True}),
        ("aside", 2, 3, {"thread": 1}),
    ]
    work = [(TO_DEVICE, 1, 2, 4, {"bytes": 64}), (KERNEL, 1, 3, 6), (KERNEL, 1, 6, 7)]
    readings = [(ns(n / 20), 10, int(2 < n < 40), 100 + n) for n in range(-1, 42)]
    power = {"tables": {READINGS: readings}, "attrs": {READINGS.name: CARD.as_attributes()}}
    write_rank_with_devices(tmp_path, regions=regions, work=work, **power)
    return tmp_path


def test_perfetto_has_regions_devices_and_power(device_run):
    events = perfetto_events(device_run)
    card = "card (accelerator, measured)"
    assert slices_by_lane(events) == {
        "thread 0": [("loop", 0, 10), (ODD_NAME, 0, 10), ("k", 1, pytest.approx(1 + 1e-9, 1e-15))],
        "thread 1": [("aside", 2, 3)],
        "gpu: stream 0": [("k: to device", 2, 4), ("k", 6, 7)],
        "gpu: stream 0 (overlap 1)": [("k", 3, 6)],
        f"gaps in {card}": [("no readings", 0.1, 2)],
    }
    details = {e["name"]: e.get("args") for e in events if e["ph"] == "X"}
    assert details["k: to device"] == {"remark": "timing: device events", "bytes": 64}
    assert "had not ended" in details["loop"]["remark"]
    steps = [(e["name"], e["ts"], e["args"]["W"]) for e in events if e["ph"] == "C"]
    assert steps == [(card, 0, 100), (card, 50_000, 101), (card, 2_000_000, 140)]


def test_otf2_has_regions_devices_and_power(device_run):
    events = otf2_events(device_run)
    edges = [
        (type(event).__name__, event.region.name, event.time)
        for location, event in events
        if location.name == "Master thread"
    ]
    entered = [("loop", 0), (ODD_NAME, 0), ("k", ns(1))]
    left = [("k", ns(1) + 1), (ODD_NAME, ns(10)), ("loop", ns(10))]
    assert edges == [("Enter", *it) for it in entered] + [("Leave", *it) for it in left]
    on_device = [
        (event.region.name, list((event.attributes or {}).values()))
        for location, event in of_type(events, otf2.events.Enter)
        if location.type == otf2.LocationType.ACCELERATOR_STREAM
    ]
    assert on_device == [("k: to device", [64]), ("k", []), ("k", [])]
    watts = [event.values[0] for _, event in of_type(events, otf2.events.Metric)]
    assert watts == pytest.approx([100, 101, math.nan, 140, math.nan], nan_ok=True)


@pytest.fixture
def message_run(tmp_path):
    """Ranks 2 and 0, in that order, are communicator 2."""
    pair = {"communicator": 2, "tag": 7}
    programs = [
        [mpi_logs.send(1, 2, 2, size=64, **pair), mpi_logs.receive(5, 6, 1)],
        [mpi_logs.send(3, 3, 0)],
        [mpi_logs.receive(0, 3, 0, **pair)],
    ]
    each = [{"regions": [("halo", 1, 6)]}, {}, {}]
    return mpi_logs.write_programs(tmp_path, programs, 6, [range(2, -1, -2)], each)


def test_perfetto_arrows_begin_and_end_inside_their_calls(message_run):
    events = perfetto_events(message_run)
    assert slices_by_lane(events)["thread 0"][:2] == [("halo", 1, 6), ("MPI_Send", 1, 2)]
    start, finish = (e for e in events if e["ph"] in "sf")
    assert (start["pid"], start["ts"], start["args"]) == (1, 1_000_000, {"tag": 7, "bytes": 64})
    assert (finish["pid"], finish["ts"], finish["id"]) == (3, Decimal("2999999.999"), start["id"])
    [remark] = write_perfetto(open_run(message_run), message_run / "again.json")
    assert "no arrow" in remark


def test_otf2_messages_name_peers_by_their_place_in_the_communicator(message_run):
    events = otf2_events(message_run)
    sent = [
        (location.group.name, event.communicator.location(event.receiver).group.name, event.msg_tag)
        for location, event in of_type(events, otf2.events.MpiSend)
    ]
    assert sent == [("MPI Rank 0", "MPI Rank 2", 7), ("MPI Rank 1", "MPI Rank 0", 0)]
    received = [
        (event.sender, event.msg_length) for _, event in of_type(events, otf2.events.MpiRecv)
    ]
    assert received == [(1, 64), (1, 8)]


def test_otf2_collectives_have_their_root_and_bytes_inside_their_calls(tmp_path):
    """Ranks 2 and 0, in that order, are communicator 2."""
    broadcast = mpi_logs.collective(1, 2, "MPI_Bcast", root=0, communicator=2, bytes=64)
    everyone = mpi_logs.collective(2, 3, "MPI_Allreduce", bytes=8)
    programs = [[broadcast, everyone], [everyone], [broadcast, everyone]]
    events = otf2_events(mpi_logs.write_programs(tmp_path, programs, 3, [range(2, -1, -2)]))
    ends = [
        (at.group.name, it.collective_op, it.root, it.size_sent, it.size_received, it.time)
        for at, it in of_type(events, otf2.events.MpiCollectiveEnd)
    ]
    operation, no_root = otf2.CollectiveOp, otf2.CollectiveRoot.NONE.value
    assert sorted(ends, key=lambda end: (end[-1], end[0])) == [
        ("MPI Rank 0", operation.BCAST, 1, 64, 0, ns(2)),
        ("MPI Rank 2", operation.BCAST, 1, 0, 64, ns(2)),
        *((f"MPI Rank {rank}", operation.ALLREDUCE, no_root, 8, 8, ns(3)) for rank in range(3)),
    ]
    order = [type(it).__name__ for at, it in events if at.group.name == "MPI Rank 0"]
    assert order == ["Enter", "MpiCollectiveBegin", "MpiCollectiveEnd", "Leave"] * 2


def test_a_lost_rank_leaves_the_others_exportable(message_run):
    log_path(message_run, 1).unlink()
    ranks = {location.group.name for location, _ in otf2_events(message_run)}
    assert ranks == {"MPI Rank 0", "MPI Rank 2"}
    assert {e["pid"] for e in perfetto_events(message_run)} == {1, 3}


def test_an_idle_window_shifts_the_trace_by_whole_seconds(tmp_path):
    idle = {"idle": {"before_start_ns": ns(7.5)}}
    write_rank(tmp_path, begin_s=10, regions=[("a", 10, 11)], attrs=idle)
    assert slices_by_lane(perfetto_events(tmp_path)) == {"thread 0": [("a", 3, 4)]}


def test_an_empty_run_gives_valid_traces(tmp_path):
    write_rank(tmp_path, end_s=1)
    assert slices_by_lane(perfetto_events(tmp_path)) == {}
    assert otf2_events(tmp_path) == []


def test_otf2_has_one_region_for_a_name_wherever_it_was_called(tmp_path):
    write_rank(tmp_path, regions=[("a", 0, 3), ("b", 1, 2), ("b", 4, 5)])
    entered = [event.region for _, event in of_type(otf2_events(tmp_path), otf2.events.Enter)]
    assert entered[1] is entered[2]


def test_otf2_takes_a_name_that_is_longer_than_its_smallest_chunk(tmp_path):
    write_rank(tmp_path, regions=[("力" * 100_000, 0, 1)])
    assert otf2_events(tmp_path)[0][1].region.name == "力" * 100_000


def test_otf2_clears_little_memory_for_each_of_many_threads(tmp_path):
    write_rank(tmp_path, regions=[("task", 0, 1, {"thread": number}) for number in range(300)])
    assert len({location for location, _ in otf2_events(tmp_path)}) == 300
    about = run("otf2-print", "-I", "--silent", tmp_path / "otf2" / "traces.otf2").stdout
    assert re.findall(r"Chunk size \w+ +(\d+)", about) == ["262144"] * 2


def test_otf2_replaces_nothing(device_run):
    before = sorted(device_run.iterdir())
    for taken in (device_run, log_path(device_run, 0)):
        with pytest.raises(InputError, match="in use"):
            write_otf2(open_run(device_run), taken)
    assert sorted(device_run.iterdir()) == before


def test_an_archive_that_did_not_fit_is_an_error_and_is_removed(tmp_path):
    write_rank(tmp_path / "run", regions=[("a", n, n + 1) for n in range(1000)])
    command = (*PYXPHI, "export", tmp_path / "run", "--format", "otf2", "-o", tmp_path / "out")
    # Under the limit, Python would leave cut .pyc files for later tests to trip over.
    limited = ("sh", "-c", 'ulimit -f 4; PYTHONDONTWRITEBYTECODE=1 "$@"', "sh")
    assert "too large" in run(*limited, *command, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_otf2_without_its_package_names_the_remedy(device_run):
    code = "import sys; sys.modules['otf2'] = None; from pyxphi.cli import main; sys.exit(main())"
    command = ("export", device_run, "--format", "otf2", "-o", device_run / "out")
    assert "pip install otf2" in run(PYTHON, "-c", code, *command, status=2).stderr


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 6)), min_size=1, max_size=20))
def test_device_slices_keep_their_times_and_never_overlap(tmp_path_factory, intervals):
    folder = tmp_path_factory.mktemp("run")
    work = [(KERNEL, 0, start, start + length) for start, length in intervals]
    write_rank_with_devices(folder, regions=[("k", 0, 1, {"offload": True})], work=work)
    with sorted_trace(open_run(folder)) as trace:
        found = [it[:3] for lane, items in trace.by_lane() if lane.device for it in items]
    assert sorted(it[1:] for it in found) == sorted((ns(it[2]), ns(it[3])) for it in work)
    for earlier, later in itertools.pairwise(sorted(found)):
        assert earlier[0] != later[0] or earlier[2] <= later[1]


@pytest.mark.multirank
def test_a_real_run_from_the_command_line(tmp_path):
    source = """
        import pyxphi
        from mpi4py import MPI
        comm, data = MPI.COMM_WORLD, bytearray(1000)
        for _ in range(5):
            with pyxphi.region("halo", kind="halo"):
                request = comm.Irecv(bytearray(1000), 1 - comm.rank, tag=3)
                comm.Send(data, 1 - comm.rank, tag=3)
                while not request.Test():
                    pass
        comm.Bcast(data, root=1)
        """
    folder = tmp_path / "run"
    run(*mpirun(2), *PYXPHI, "record", "-o", folder, write_script(tmp_path, source))
    run(*PYXPHI, "export", folder, "--format", "perfetto", "-o", tmp_path / "trace.json")
    run(*PYXPHI, "export", folder, "--format", "otf2", "-o", tmp_path / "otf2")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [e["args"] for e in events if e["ph"] == "f"] == [{"tag": 3, "bytes": 1000}] * 10
    assert not [lane for lane in slices_by_lane(events) if "overlap" in lane]
    archive = checked_otf2(tmp_path / "otf2")
    assert len(of_type(archive, otf2.events.MpiRecv)) == 10
    assert [it.root for _, it in of_type(archive, otf2.events.MpiCollectiveEnd)] == [1, 1]
    assert of_type(archive, otf2.events.Metric)
