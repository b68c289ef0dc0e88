import pytest

from tests.support.launch import PYTHON, run, write_script

RECORD = "import sys, pyxphi.cli; sys.prefix = sys.argv.pop(1); sys.exit(pyxphi.cli.main())"


@pytest.mark.parametrize(("library", "warns"), [("", True), ("libmpi.so.40", False)])
def test_open_mpis_launcher_with_the_mpich_extra_is_explained(tmp_path, library, warns):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libmpi.so.12").touch()
    env = {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 1, "MPI4PY_LIBMPI": library}
    words = ["record", "-o", tmp_path / "run", write_script(tmp_path, "")]
    said = run(PYTHON, "-c", RECORD, tmp_path, *words, env=env).stderr
    assert ("pip uninstall mpich" in said) == warns
