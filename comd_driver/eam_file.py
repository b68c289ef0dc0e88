"""Reads one element from a funcfl or setfl file, including setfl's Finnis-Sinclair variant.

A header is recognised by its shape and not by its line number, so blank lines do no harm.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from comd_driver.arrays import Doubles
from comd_driver.errors import SetupError
from comd_driver.potential import Potential, pair_table, tabulate
from comd_driver.table_text import Line, LineError, quoted, read_lines, read_tables, to_number
from comd_driver.units import BOHR_A, HARTREE_EV

_LONGEST_HEADER_LINES = 20
_SYMBOLS = (  # noqa: SIM905 (a list would take a hundred lines)
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se "
    "Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy "
    "Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu"
).split()


class _Grid(NamedTuple):
    rho_points: int
    rho_step: float
    r_points: int
    r_step: float
    cutoff: float


class _Element(NamedTuple):
    name: str
    header: Line
    embedding: Doubles
    rho: Doubles
    r_times_phi: Doubles


def read_eam_file(path: Path, file_format: str | None, element: str | None) -> Potential:
    lines = read_lines(path)
    if not lines:
        raise SetupError(f"the potential file {str(path)!r} is empty")
    try:
        return _potential(lines, str(path), file_format, element)
    except LineError as error:
        raise SetupError(f"the potential file {str(path)!r}, {error}") from None


def _potential(
    lines: list[Line], name: str, expected_format: str | None, wanted: str | None
) -> Potential:
    at = _find_grid_line(lines)
    before, grid, body = lines[at - 1], _grid(lines[at]), _without_trailing_text(lines[at + 1 :])
    file_format = "setfl" if _is_name_list(before) else "funcfl"
    if expected_format not in (None, file_format):
        raise LineError(
            before, f"this is a {file_format} header, not {expected_format}; leave out -t"
        )
    if file_format == "setfl" and _starts_with_numbers(lines[at], 6):
        raise LineError(
            lines[at], "a sixth number marks the eam/he variant, which is not supported"
        )
    read = _read_setfl if file_format == "setfl" else _read_funcfl
    element = read(before, grid, body or [Line(lines[at].number, [])], wanted)
    _, mass_amu, lattice_a = _fcc_properties(element.header)
    with np.errstate(all="ignore"):
        pair = pair_table(grid.r_step, element.r_times_phi, element.rho)
        embedding = tabulate(grid.rho_step, element.embedding)
    if not (np.isfinite(pair.rows).all() and np.isfinite(embedding.rows).all()):
        raise LineError(element.header, "this element's tables hold values too large to use")
    description = f"EAM, {file_format} file {name!r}"
    return Potential(description, element.name, mass_amu, lattice_a, grid.cutoff, pair, embedding)


def _find_grid_line(lines: list[Line]) -> int:
    head = lines[:_LONGEST_HEADER_LINES]
    for at, line in enumerate(head[1:], start=1):
        if _starts_with_numbers(line, 5) and not _starts_with_numbers(head[at - 1], 5):
            return at
    suspect = next((line for line in head[1:] if _starts_with_numbers(line, 4)), head[-1])
    raise LineError(
        suspect,
        "the header has no line 'Nrho drho Nr dr cutoff'; the file is cut, or is not a funcfl or "
        "setfl file in plain text",
    )


def _starts_with_numbers(line: Line, count: int) -> bool:
    return sum(to_number(word) is not None for word in line.words[:count]) == count


def _is_name_list(line: Line) -> bool:
    return line.words[0].isdecimal() and not _starts_with_numbers(line, 2)


def _is_element_header(line: Line) -> bool:
    words = line.words
    return len(words) > 3 and words[3][0].isalpha() and words[3].lower() not in ("nan", "inf")


def _without_trailing_text(lines: list[Line]) -> list[Line]:
    end = len(lines)
    while end and not any(character.isdigit() for character in lines[end - 1].words[0]):
        end -= 1
    return lines[:end]


def _grid(line: Line) -> _Grid:
    rho_points, rho_step, r_points, r_step, cutoff = (to_number(w) or 0.0 for w in line.words[:5])
    counts_are_sound = all(count.is_integer() and count >= 3 for count in (rho_points, r_points))
    if not counts_are_sound or not all(1e-30 < size < 1e30 for size in (rho_step, r_step, cutoff)):
        raise LineError(
            line,
            "'Nrho drho Nr dr cutoff' needs whole counts of at least 3 and positive sizes, not "
            + quoted(line.words),
        )
    if cutoff > 1.01 * (r_points + 1) * r_step:
        raise LineError(
            line, f"the cutoff {cutoff:g} is past the tables' end {r_points * r_step:g}"
        )
    return _Grid(int(rho_points), rho_step, int(r_points), r_step, cutoff)


def _fcc_properties(header: Line) -> tuple[float, float, float]:
    if len(header.words) < 4 or not _starts_with_numbers(header, 3):
        raise LineError(
            header,
            "expected the atomic number, mass, lattice constant and lattice name, not "
            + quoted(header.words),
        )
    if header.words[3].upper() != "FCC":
        raise LineError(header, f"the lattice is {quoted(header.words[3:4])}; CoMD builds only FCC")
    atomic_number, mass_amu, lattice_a = (to_number(word) or 0.0 for word in header.words[:3])
    if not (1e-3 <= mass_amu <= 1e6 and 0.1 <= lattice_a <= 1e3):
        raise LineError(
            header, f"a mass of {mass_amu:g} with a lattice constant of {lattice_a:g} is not usable"
        )
    return atomic_number, mass_amu, lattice_a


def _read_funcfl(header: Line, grid: _Grid, body: list[Line], wanted: str | None) -> _Element:
    # The comment line often starts with a date, so the name comes from the atomic number.
    atomic_number = int(_fcc_properties(header)[0])
    name = _SYMBOLS[atomic_number - 1] if 0 < atomic_number <= len(_SYMBOLS) else "unknown"
    _choose([name], wanted, header)
    sizes = grid.rho_points, grid.r_points, grid.r_points
    embedding, charge, rho = read_tables(body, sizes, body[-1])
    with np.errstate(over="ignore"):
        return _Element(name, header, embedding, rho, charge * charge * HARTREE_EV * BOHR_A)


def _read_setfl(name_line: Line, grid: _Grid, body: list[Line], wanted: str | None) -> _Element:
    names = name_line.words[1:]
    if to_number(name_line.words[0]) != len(names) or not names:
        raise LineError(name_line, f"the count does not fit the names in {quoted(name_line.words)}")
    chosen = _choose(names, wanted, name_line)
    blocks = _element_blocks(body, len(names))
    # A Finnis-Sinclair file has a density for every pair of elements.
    first_length = sum(len(line.words) for line in blocks[0][1:])
    densities = len(names) if first_length >= grid.rho_points + len(names) * grid.r_points else 1
    own_sizes = [grid.rho_points] + [grid.r_points] * densities
    pair_sizes = [grid.r_points] * (len(names) * (len(names) + 1) // 2)
    tables = [
        read_tables(block[1:], own_sizes + (pair_sizes if block is blocks[-1] else []), block[-1])
        for block in blocks
    ]
    own, pairs = tables[chosen], tables[-1][len(own_sizes) :]
    rho = own[1 + chosen if densities > 1 else 1]
    name = names[chosen] if names[chosen].isprintable() else quoted([names[chosen]])
    return _Element(name, blocks[chosen][0], own[0], rho, pairs[chosen * (chosen + 3) // 2])


def _element_blocks(body: list[Line], count: int) -> list[list[Line]]:
    """Each element's header with the lines after it. The pair tables end the last block."""
    later = [at for at, line in enumerate(body) if at > 0 and _is_element_header(line)]
    starts = [0, *later[: count - 1]]
    if len(starts) < count:
        raise LineError(
            body[-1], f"the file ends after {len(starts)} of {count} elements; it is cut"
        )
    return [body[start:end] for start, end in zip(starts, [*starts[1:], len(body)], strict=True)]


def _choose(names: Sequence[str], wanted: str | None, line: Line) -> int:
    if wanted is None and len(names) == 1:
        return 0
    if wanted is None:
        raise LineError(line, f"the file holds {quoted(names)}; pick one with --element")
    for number, name in enumerate(names):
        if name.lower() == wanted.lower():
            return number
    raise LineError(line, f"--element {wanted!r} is not in the file, which holds {quoted(names)}")
