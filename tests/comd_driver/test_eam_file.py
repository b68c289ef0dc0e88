import contextlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comd_driver.eam_file import read_eam_file
from comd_driver.errors import SetupError
from tests.support.comd import lammps_potential

FUNCFL = """\
DATE: 2007-06-11 UNITS: metal
29 63.55 3.615 FCC
4 0.5 3 2.0 4.5
0. -1.0e+00 -1.5e+00
-1.75e+00
3.0e+00 2.0e+00 1.0e+00
9.0e-01 5.0e-01 1.0e-01
"""
ALLOY = """\
a comment

5 numbers in a comment: 1 2 3 4
2 Ni Cu
3 0.5 3 2.0 4.5
28 58.7 3.52 fcc
0 -1 -2
13 12 11
1 63.5 3.615 fcc
0 -3 -4
23 22 21
6 6 6
0 4 4
0 8 4
"""
FINNIS_SINCLAIR = ALLOY.replace("13 12 11", "13 12 11\n7 7 7").replace("23 22", "7 7 7\n23 22")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("potential") / "table"

    def read_text(text, file_format=None, element=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_eam_file(path, file_format, element)

    return read_text


def tabulated(potential):
    """F, φ and ρ at the tables' points."""
    columns = potential.embedding.rows[:, 0], potential.pair.rows[:, 0], potential.pair.rows[:, 4]
    return [column[:-1].tolist() for column in columns]


def test_funcfl_gives_phi_from_the_charge(read):
    potential = read(FUNCFL, "funcfl", "cu")
    embedding, phi, rho = tabulated(potential)
    assert (potential.element, potential.mass_amu, potential.cutoff) == ("Cu", 63.55, 4.5)
    assert (embedding, rho) == ([0, -1, -1.5, -1.75], [0.9, 0.5, 0.1])
    assert phi == pytest.approx(np.array([3.75, 2, 0.25]) * 27.21138505 * 0.52917721092)


@pytest.mark.parametrize("text", [ALLOY, FINNIS_SINCLAIR])
def test_one_element_is_picked_from_an_alloy(read, text):
    assert tabulated(read(text, element="Ni")) == [[0, -1, -2], [4.5, 3, 1.5], [13, 12, 11]]
    assert tabulated(read(text, element="Cu")) == [[0, -3, -4], [7, 4, 1], [23, 22, 21]]
    assert read(text, element="Cu").lattice_a == 3.615


@pytest.mark.parametrize(
    "text",
    [
        FUNCFL.replace("\n", "\r\n"),
        FUNCFL.replace("\n", "\r"),
        "\ufeff" + FUNCFL,
        "\n" + FUNCFL.replace("\n", "\n \n").replace(" ", "\t"),
        FUNCFL.replace("e+", "D+").replace("e-", "d-00"),
        FUNCFL.replace("9.0e-01", "9.0-001"),
        FUNCFL.replace("DATE", "Å").encode("latin-1"),
        FUNCFL.replace("DATE: 2007-06-11 UNITS: metal", "# 1 2 3 4 5"),
        FUNCFL.replace("DATE: 2007-06-11 UNITS: metal", ""),
        FUNCFL.replace("-1.5e+00\n", "-1.5e+00 # F\n").rstrip() + "\nend of file\x1a",
        FUNCFL.replace("+00\n", "+00 "),
        FUNCFL.replace("-1.75e+00", "-1.75e+00 -1.8"),
        FUNCFL.replace("1.0e-01", "1.0e-01 0.0").replace("1.0e+00\n", "1.0e+00 0.0\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert tabulated(read(text)) == tabulated(read(FUNCFL))


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("", {}, "is empty"),
        (FUNCFL.replace("FCC", "BCC"), {}, "line 2: the lattice is 'BCC'"),
        (FUNCFL.replace(" FCC", ""), {}, "line 2: expected the atomic number"),
        (FUNCFL.replace("63.55", "0"), {}, "line 2: a mass of 0"),
        (FUNCFL.replace("4 0.5", "4.5 0.5"), {}, "line 3: 'Nrho drho"),
        (FUNCFL.replace("4.5", "45"), {}, "line 3: the cutoff 45 is past"),
        (FUNCFL.replace(" 4.5", ""), {}, "line 3: the header has no line"),
        (FUNCFL.replace("4 0.5", "4e15 0.5"), {}, "line 7: the tables end after 10 of"),
        (FUNCFL.replace("-1.75e+00", "nan"), {}, "line 5: 'nan' is not a finite number"),
        (FUNCFL.replace("-1.75e+00", "\x1b[2J1"), {}, r"line 5: '\x1b[2J1' is not"),
        (FUNCFL.replace("3.0e+00 2.0e+00", "3 1e200"), {}, "too large to use"),
        (FUNCFL[: FUNCFL.index("9.0e")], {}, "line 6: the tables end after 7 of their 10"),
        (FUNCFL + "1 2 3\n", {}, "line 8: there are 13 table values"),
        (FUNCFL, {"file_format": "setfl"}, "line 2: this is a funcfl header"),
        (FUNCFL, {"element": "Ni"}, "'Ni' is not in the file, which holds 'Cu'"),
        (ALLOY, {}, "line 4: the file holds 'Ni Cu'; pick one with --element"),
        (ALLOY.replace("4.5", "4.5 1.0"), {}, "line 5: a sixth number marks the eam/he variant"),
        (ALLOY.replace("2 Ni", "3 Ni"), {}, "line 4: the count does not fit"),
        (ALLOY[: ALLOY.index("1 63.5")], {"element": "Ni"}, "line 8: the file ends after 1 of 2"),
        (FUNCFL.encode("utf-16"), {}, "in plain text"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(read, text, choices, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        read(text, **choices)


@pytest.mark.parametrize("text", [FUNCFL, ALLOY, FINNIS_SINCLAIR])
def test_a_file_cut_before_its_last_number_is_refused(read, text):
    for length in range(text.rindex(" ") + 1):
        with pytest.raises(SetupError):
            read(text[:length], element="Cu")


@given(
    st.sampled_from([FUNCFL, ALLOY]), st.integers(0, 160), st.integers(0, 9), st.text(max_size=4)
)
def test_any_damage_gives_sound_tables_or_a_message(read, text, start, length, inserted):
    with contextlib.suppress(SetupError):
        potential = read(text[:start] + inserted + text[start + length :], element="Cu")
        assert np.isfinite(potential.pair.rows).all()


@pytest.mark.parametrize(
    ("name", "element", "cohesive_ev"),
    [
        ("Au_u3.eam", None, 3.93),
        ("Cu_smf7.eam", None, 3.54),
        ("Al_mm.eam.fs", None, 3.41),
        ("Cu_zhou.eam.alloy", None, 3.54),
        ("CuNi.eam.alloy", "Cu", 3.54),
        ("CoAl.eam.alloy", "Al", 3.36),
        ("NiAlH_jea.eam.alloy", "Al", 3.36),
        ("NiAlH_jea.eam.fs", "Al", 3.36),
        ("CuZr_mm.eam.fs", "Cu", 3.28),
    ],
)
def test_files_that_ship_with_lammps_give_their_cohesive_energy(name, element, cohesive_ev):
    potential = read_eam_file(lammps_potential(name), None, element)
    embedding, phi, rho = tabulated(potential)
    sites = np.mgrid[-6:7, -6:7, -6:7].reshape(3, -1)
    r = np.linalg.norm(sites[:, sites.sum(axis=0) % 2 == 0], axis=0) * potential.lattice_a / 2
    steps = r[(r > 0) & (r <= potential.cutoff)] * potential.pair.per_step
    pair_sum, density = (np.interp(steps, range(len(phi)), values).sum() for values in (phi, rho))
    embedded = np.interp(density * potential.embedding.per_step, range(len(embedding)), embedding)
    assert -(pair_sum / 2 + embedded) == pytest.approx(cohesive_ev, abs=0.01)
