"""Settles every choice, and finds every fault in the input, before anything is recorded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from comd_driver import resources
from comd_driver.copper import built_in_copper
from comd_driver.decomposition import Decomposition, decompose
from comd_driver.eam_file import read_eam_file
from comd_driver.errors import SetupError
from comd_driver.machine import Machine, choose_machine
from comd_driver.parallel import Ranks
from comd_driver.parameters import SKIN_A, Parameters
from comd_driver.potential import Potential, lennard_jones_copper

T = TypeVar("T")

_DEFAULT_FILES = {"funcfl": "Cu_u6.eam", "setfl": "Cu01.eam.alloy"}


@dataclass(frozen=True)
class Plan:
    parameters: Parameters
    ranks: Ranks
    potential: Potential
    lattice_a: float
    skin_a: float
    decomposition: Decomposition
    machine: Machine

    @property
    def reach_a(self) -> float:
        return self.potential.cutoff + self.skin_a


class _Claim(NamedTuple):
    """What a rank wants of its node."""

    cpus: set[int]
    memory_bytes: float
    device: str


def make_plan(parameters: Parameters, ranks: Ranks) -> Plan:
    """Collective. Any `SetupError` is raised on all ranks."""
    with ranks.failing_together():
        loaded = load_potential(parameters) if ranks.rank == 0 else None
    potential = ranks.share(loaded)
    assert potential is not None
    lattice_a = parameters.lattice_a or potential.lattice_a
    skin_a = min(SKIN_A, potential.cutoff / 2)
    reach_a = potential.cutoff + skin_a
    with ranks.failing_together():
        decomposition = _decompose(parameters, lattice_a, potential.cutoff, reach_a, ranks.size)
        brick = decomposition.brick(ranks.rank)
        own_bytes = resources.bytes_needed(brick, reach_a, lattice_a)
        kind = _repeated("--device", parameters.devices, ranks.size)[ranks.rank]
    own = _Claim(os.sched_getaffinity(0), own_bytes, kind)
    claims = ranks.gather_on_node(own)
    with ranks.failing_together():
        resources.check_memory(own_bytes, sum(claim.memory_bytes for claim in claims.values()))
        atoms = resources.atoms_within(brick, 0, lattice_a)
        fair_threads = resources.default_threads(own.cpus, [c.cpus for c in claims.values()], atoms)
        peers = [rank for rank, claim in claims.items() if claim.device == kind]
        machine = choose_machine(
            parameters, kind, peers.index(ranks.rank), len(peers), fair_threads
        )
    return Plan(parameters, ranks, potential, lattice_a, skin_a, decomposition, machine)


def load_potential(parameters: Parameters) -> Potential:
    folder, name = parameters.potential_folder, parameters.potential_name
    file_format, element = parameters.potential_format, parameters.element
    if (folder, name, file_format) != (None, None, None):
        if parameters.lennard_jones:
            raise SetupError("--lj takes no potential file; leave out --lj, or -d, -p and -t")
        default_name = _DEFAULT_FILES[file_format or "funcfl"]
        path = Path("pots" if folder is None else folder, default_name if name is None else name)
        return read_eam_file(path, file_format, element)
    if element is not None and element.lower() != "cu":
        raise SetupError(f"--element {element!r} needs a potential file (-p); only Cu is built in")
    return lennard_jones_copper() if parameters.lennard_jones else built_in_copper()


def _decompose(
    parameters: Parameters, lattice_a: float, cutoff: float, reach_a: float, size: int
) -> Decomposition:
    box = [count * lattice_a for count in parameters.cells]
    if parameters.displacement_a > min(box):
        raise SetupError(
            f"-r {parameters.displacement_a:g} is more than the box's {min(box):g} Å; use less"
        )
    weights = _repeated("--weights", parameters.weights, size)
    return decompose(box, weights, parameters.rank_grid, cutoff, reach_a)


def _repeated(flag: str, values: Sequence[T], size: int) -> list[T]:
    if len(values) > size:
        raise SetupError(f"{flag} lists {len(values)} values, but there are only {size} rank(s)")
    return [values[rank % len(values)] for rank in range(size)]
