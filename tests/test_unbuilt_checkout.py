import shutil

from tests.support.launch import PYTHON, run
from tests.support.needs import PROJECT_ROOT


def test_it_names_the_remedy_without_a_traceback(tmp_path):
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(PROJECT_ROOT / "pyxphi", tmp_path / "pyxphi", ignore=built)
    # Without site-packages, where an editable install would offer the real checkout's modules.
    said = run(PYTHON, "-S", "-m", "pyxphi.run", cwd=tmp_path, status=1).stderr
    assert "run `pip install .` there" in said
    assert "Traceback" not in said
