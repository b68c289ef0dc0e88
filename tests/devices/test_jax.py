import importlib.util

from tests.support.launch import PYXPHI, run, write_script
from tests.support.needs import need
from tests.support.recorded_offloads import offloads_of, why_not

PROGRAM = """
import jax, pyxphi

square = jax.jit(lambda x: {"y": x @ x})
x = jax.numpy.ones((700, 700))
pyxphi.offload("unblocked")(square)(x)
assert pyxphi.offload("blocked", block=True)(square)(x)["y"].is_ready()
pyxphi.offload("no result", block=True)(lambda x: square(x) and None)(x)
jax.jit(pyxphi.offload("traced", block=True)(lambda x: x + 1))(x)
with pyxphi.offload("vouched", synchronous=True):
    square(x)["y"].block_until_ready()
"""


def test_jax_is_timed_only_when_it_was_waited_for(tmp_path):
    need(importlib.util.find_spec("jax"), "JAX is not installed")
    folder = tmp_path / "run"
    result = run(*PYXPHI, "record", "-o", folder, write_script(tmp_path, PROGRAM))
    figures = offloads_of(folder)
    for name in ("blocked", "vouched"):
        assert 0 < figures[name]["device_s"] <= figures[name]["host_s"]
    for name in ("unblocked", "no result"):
        assert "block=True" in why_not(figures[name], "device_s")
    assert "traced" in why_not(figures["traced"], "device_s")
    assert result.stderr.count("block=True") == 1
