import pytest

from comd_driver import resources

EIGHT = set(range(8))


@pytest.fixture(autouse=True)
def cgroups(tmp_path, monkeypatch):
    """An empty tree of control groups, in which this process belongs to job/step."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("4:cpu,cpuacct:/job\n0::/job/step\n")
    (tmp_path / "proc/meminfo").write_text("MemTotal: 9000000 kB\nMemAvailable: 8000000 kB\n")
    for folder in ("job/step", "cpu/job"):
        (tmp_path / "sys/fs/cgroup" / folder).mkdir(parents=True)
    monkeypatch.setattr(resources, "SYSTEM_ROOT", tmp_path)
    return tmp_path / "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("node_cpus", "threads"),
    [
        ([EIGHT], 8),
        ([EIGHT] * 3, 2),
        ([EIGHT] * 20, 1),
        ([{0, 1, 2}, {3, 4, 5}], 3),
        ([{0, 1, 2, 3}, {0, 1, 2, 3}, {4, 5, 6, 7}], 2),
    ],
)
def test_ranks_share_the_cpus_that_they_may_use(node_cpus, threads):
    assert resources.default_threads(node_cpus[0], node_cpus, atoms=1e6) == threads


@pytest.mark.parametrize(("asked", "threads"), [("3,2", 3), ("64", 8), ("", 8)])
def test_omp_num_threads_only_lowers_the_default(monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert resources.default_threads(EIGHT, [EIGHT], atoms=1e6) == threads


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ({"cpu/job/cpu.cfs_quota_us": "600000", "cpu/job/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 4),
    ],
)
def test_a_cpu_quota_is_shared_too(cgroups, files, threads):
    for name, text in files.items():
        (cgroups / name).write_text(text)
    assert resources.default_threads(EIGHT, [EIGHT] * 2, atoms=1e6) == threads


def test_the_memory_limit_of_the_job_counts(cgroups):
    resources.check_memory(1e6, node_bytes=5e9)
    (cgroups / "job/memory.max").write_text("2000000000")
    with pytest.raises(resources.SetupError, match=r"about 5\.0 GB on a node, and 2\.0 GB"):
        resources.check_memory(1e6, node_bytes=5e9)
