import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyxphi.analysis.logs import open_run
from pyxphi.errors import InputError
from pyxphi.importers.paraver import trace
from pyxphi.importers.paraver.convert import import_trace
from tests.support.results import analysed, messages_of

# Task 1 posts two receives and waits for them. Task 2 sends with one tag on two communicators,
# so that the second message meets the first receive.
NON_BLOCKING = """\
#Paraver (01/02/2025 at 10:00):100_ns:2(1,1):1:2(1:1,1:2),1
c:1:1:2:1:2
1:1:1:1:1:0:10:1
1:2:1:2:1:0:40:1
2:1:1:1:1:10:50000001:4
1:1:1:1:1:10:11:11
2:1:1:1:1:11:50000001:0:60000019:7
1:1:1:1:1:11:20:1
2:1:1:1:1:20:60000019:0:50000001:4
1:1:1:1:1:20:21:11
2:1:1:1:1:21:50000001:0
1:1:1:1:1:21:30:1
2:1:1:1:1:30:50000001:6
1:1:1:1:1:30:80:8
2:2:1:2:1:40:50000001:1
1:2:1:2:1:40:45:4
3:2:1:2:1:40:45:1:1:1:1:20:80:8:5
2:2:1:2:1:45:50000001:0
1:2:1:2:1:45:55:1
2:2:1:2:1:55:50000001:3
1:2:1:2:1:55:56:10
3:2:1:2:1:55:56:1:1:1:1:11:80:16:5
2:2:1:2:1:56:50000001:0
1:2:1:2:1:56:60:1
2:1:1:1:1:80:50000001:0
1:1:1:1:1:80:100:1
"""

HYBRID = """\
#Paraver (01/02/2025 at 10:00):10:1(4):1:2(2:1,2:1)
1:1:1:1:1:0:8:1
1:2:1:1:2:2:6:1
1:3:1:2:1:0:6:1
1:4:1:2:2:2:4:1
2:1:1:1:1:2:60000001:3
2:3:1:2:1:2:60000001:3
2:3:1:2:1:6:60000001:0:50000002:8
2:1:1:1:1:8:60000001:0:50000002:8
1:1:1:1:1:8:10:5
1:3:1:2:1:6:10:5
2:1:1:1:1:10:50000002:0
2:3:1:2:1:10:50000002:0
"""


# One task of two threads, which synchronise (state 5) after their parallel region too.
OPENMP_ALONE = """\
#Paraver (01/02/2025 at 10:00):100:1(2):1:1(2:1)
1:1:1:1:1:0:60:1
2:1:1:1:1:10:60000001:3
1:2:1:1:2:10:30:1
1:2:1:1:2:30:60:5
2:1:1:1:1:60:60000001:0
1:1:1:1:1:60:70:5
1:1:1:1:1:70:100:1
"""


def imported(folder, text, name="trace.prv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    import_trace(folder / name, folder / "run")
    return folder / "run"


def test_openmps_synchronisation_is_no_transfer(tmp_path):
    run = imported(tmp_path, OPENMP_ALONE)
    pop = analysed("pop", run)
    assert pop["transfer_efficiency"] == 1
    assert pop["hybrid"]["multiplicative"]["parallel_efficiency"] == pytest.approx(110 / 200)


def test_messages_keep_the_partners_that_the_trace_gives_them(tmp_path):
    run = imported(tmp_path, NON_BLOCKING)
    messages = messages_of(open_run(run))
    columns = ["bytes", "send_start_ns", "post_ns", "receive_start_ns"]
    assert messages[columns].tolist() == [(8, 40, 20, 30), (16, 55, 10, 30)]
    figures = analysed("pop", run)
    assert figures["useful_s"] == pytest.approx([48e-9, 54e-9], rel=1e-9, abs=0)
    assert figures["ideal_runtime_s"] == pytest.approx(70e-9, rel=1e-9, abs=0)


def test_names_come_from_the_files_beside_the_trace(tmp_path):
    (tmp_path / "a.b.row").write_text("LEVEL NODE SIZE 2\nalpha\nbeta\n")
    (tmp_path / "a.b.pcf").write_text(
        "EVENT_TYPE\n9 50000001 MPI\nVALUES\n6 MPI_Waitsome\n\n"
        "EVENT_TYPE\n0 60000019 User function\nVALUES\n7 sol..ver [solve_it]\n"
    )
    logs = open_run(imported(tmp_path, gzip.compress(NON_BLOCKING.encode()), "a.b.prv.gz"))
    assert list(logs.nodes) == ["alpha", "beta"]
    assert logs.ranks[0].log.paths.name[1:] == ["solve_it"]
    assert "MPI_Waitsome" in analysed("mpi", logs.folder)["functions"]


def test_openmp_threads_give_the_hybrid_metrics(tmp_path):
    figures = analysed("pop", imported(tmp_path, HYBRID))
    assert (figures["runtime_s"], figures["ideal_runtime_s"]) == pytest.approx((10e-6, 8e-6))
    assert figures["hybrid"]["multiplicative"]["load_balance"] == pytest.approx(5 / 8)
    assert figures["hybrid"]["additive"]["serial_region_efficiency"] == pytest.approx(9 / 10)


def test_threads_without_parallel_regions_give_only_what_needs_none(tmp_path):
    text = HYBRID.replace("60000001", "12345")
    hybrid = analysed("pop", imported(tmp_path, text))["hybrid"]
    assert hybrid["multiplicative"]["parallel_efficiency"] == pytest.approx(1 / 2)
    assert hybrid["additive"] is hybrid["multiplicative"]["serial_region_efficiency"] is None


def test_line_ends_marks_and_chunk_sizes_change_nothing(tmp_path, monkeypatch):
    expected = analysed("pop", imported(tmp_path, NON_BLOCKING))
    monkeypatch.setattr(trace, "_CHUNK_BYTES", 50)
    (tmp_path / "saved").mkdir()
    saved = "\ufeff" + NON_BLOCKING.replace("\n", " \r\n\r\n").rstrip()
    assert analysed("pop", imported(tmp_path / "saved", saved)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "Paraver header"),
        (NON_BLOCKING.replace("\n", "\r"), "line feed"),
        (NON_BLOCKING.removesuffix("1:1:1:1:1:80:100:1\n"), "cut short"),
        (NON_BLOCKING + "1:1:1:1:1:100", "line 27 of"),
        (NON_BLOCKING + "2:1:1:1:1:100:50000001\n", "line 27 of"),
        (NON_BLOCKING + "1:1:1:3:1:0:1:1\n", "task 3, thread 1"),
        (NON_BLOCKING + "1:1:1:1:1:-5:1:1\n", "impossible time -5"),
        (NON_BLOCKING + "c:1:2:2:1:9\n", "malformed communicator"),
        (NON_BLOCKING.replace("):1:2(", "):2:2("), "2 applications"),
        (NON_BLOCKING.replace("(1:1,", "(9999999:1,"), "threads"),
        (HYBRID + "2:2:1:1:2:3:50000001:1\n", "other threads"),
        (gzip.compress(NON_BLOCKING.encode(), mtime=0)[:-20], "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_trace_is_refused_and_leaves_nothing(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        imported(tmp_path, text)
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(tmp_path):
    run = imported(tmp_path, NON_BLOCKING)
    with pytest.raises(InputError, match="already holds a run"):
        imported(tmp_path, HYBRID)
    assert open_run(run).ranks[0].end_ns == 100


@settings(max_examples=40)
@given(st.data())
def test_a_damaged_trace_is_refused_or_analysed(tmp_path_factory, data):
    header, *lines = data.draw(st.sampled_from([NON_BLOCKING, HYBRID])).splitlines()
    records = [line.split(":") for line in lines]
    for _ in range(3):
        fields = data.draw(st.sampled_from(records))
        fields[data.draw(st.integers(len(fields) - 3, len(fields) - 1))] = str(
            data.draw(st.sampled_from([0, 1, 2, 13, 50, 200, 50000002, 2**63 + 5]))
        )
    del records[data.draw(st.integers(0, len(records) - 1))]
    try:
        run = imported(
            tmp_path_factory.mktemp("trace"), "\n".join([header, *map(":".join, records)])
        )
    except InputError:
        return
    figures = analysed("pop", run)
    assert 0 <= figures["parallel_efficiency"] <= figures["communication_efficiency"] <= 1
    assert (figures["serialisation_efficiency"] or 0) <= 1
