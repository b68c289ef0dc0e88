"""How many threads a rank may take, and whether its atoms fit in the node's memory."""

import math
import os
import resource
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from comd_driver.decomposition import Brick
from comd_driver.errors import SetupError

SYSTEM_ROOT = Path("/")
# Lists hold an index in 28 bits, and a halo can be several times the size of a small brick.
MOST_ATOMS_PER_RANK = 2**28
# With fewer, most pairs leave a thread's share and are computed twice.
_LEAST_ATOMS_PER_THREAD = 1000


def default_threads(own_cpus: set[int], node_cpus: Iterable[set[int]], atoms: float) -> int:
    """A fair share of the CPUs that the node's ranks may run on, and of any quota on them."""
    node_cpus = list(node_cpus)
    claims = Counter(cpu for cpus in node_cpus for cpu in cpus)
    limits = [
        sum(1 / claims[cpu] for cpu in own_cpus) + 1e-9,
        _cpu_quota() / len(node_cpus),
        atoms / _LEAST_ATOMS_PER_THREAD,
    ]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal():
        limits.append(int(asked))
    return max(1, int(min(limits)))


def atoms_within(brick: Brick, margin: float, lattice_a: float) -> float:
    return 4 * math.prod((span.high - span.low + 2 * margin) / lattice_a for span in brick)


def bytes_needed(brick: Brick, reach: float, lattice_a: float) -> float:
    """Estimates the peak memory of a rank, about a third above that of a crystal on the host."""
    neighbours = 4 / lattice_a**3 * 4 / 3 * math.pi * reach**3
    owned, with_ghosts = (atoms_within(brick, margin, lattice_a) for margin in (0, reach))
    if with_ghosts > MOST_ATOMS_PER_RANK:
        raise SetupError(
            f"the box is too large for memory: a rank would hold {with_ghosts:.3g} atoms with its "
            f"halo, and the limit is {MOST_ATOMS_PER_RANK:,}; use a smaller box or more ranks"
        )
    # A pair is listed once, at up to 10 bytes, but on both sides if it leaves the brick.
    inside = math.prod(1 - 3 / 8 * reach / (span.high - span.low) for span in brick)
    return owned * (120 + 5 * neighbours * (2 - inside)) + with_ghosts * 60


def check_memory(own_bytes: float, node_bytes: float) -> None:
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    for needed, available, where in (
        (node_bytes, _available_bytes(), "on a node"),
        (own_bytes, address_space if address_space >= 0 else math.inf, "in a rank (ulimit -v)"),
    ):
        if needed > available:
            raise SetupError(
                f"the box is too large for memory: it needs about {needed / 1e9:,.1f} GB {where}, "
                f"and {available / 1e9:,.1f} GB is available; use a smaller box or more nodes"
            )


def _available_bytes() -> float:
    words = _words("proc/meminfo")
    free = 1024 * int(words[words.index("MemAvailable:") + 1]) if "MemAvailable:" in words else None
    limits = [
        *_cgroup_settings("", "memory.max"),
        *_cgroup_settings("memory", "memory.limit_in_bytes"),
    ]
    return min([free or math.inf, *(int(limit[0]) for limit in limits)])


def _cpu_quota() -> float:
    old_style = zip(
        _cgroup_settings("cpu", "cpu.cfs_quota_us"),
        _cgroup_settings("cpu", "cpu.cfs_period_us"),
        strict=False,
    )
    quotas = [*_cgroup_settings("", "cpu.max"), *(quota + period for quota, period in old_style)]
    return min([math.inf, *(int(quota) / int(period) for quota, period in quotas if quota != "-1")])


def _cgroup_settings(controller: str, name: str) -> Iterator[list[str]]:
    """A setting in this process's control group and those above it. Version 2 has no controller."""
    for line in _words("proc/self/cgroup"):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if group and controller in controllers.split(","):
            for folder in (Path(group), *Path(group).parents):
                words = _words("sys/fs/cgroup", controller, *folder.parts[1:], name)
                if words and words[0] != "max":
                    yield words


def _words(*parts: str) -> list[str]:
    try:
        return SYSTEM_ROOT.joinpath(*parts).read_text().split()
    except OSError:
        return []
