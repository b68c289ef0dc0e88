"""A plan whose command lacks `pyxphi record`."""

from pyxphi.cli import main

PLAN = """
command = "true {size}"
repeats = 1
space = {size = [1, 2, 3]}
timing = {idle_before_s = 0, idle_after_s = 0, cooldown_s = 0}
"""


def test_the_sweep_stops_after_two_executions_and_goes_on_if_asked_again(tmp_path, capfd):
    (tmp_path / "plan.toml").write_text(PLAN)
    folder = tmp_path / "sweep"
    words = ["sweep", str(tmp_path / "plan.toml"), "-o", str(folder)]
    assert main(words) == 2
    assert "Put `pyxphi record` into the plan's command" in capfd.readouterr().err
    assert len(list(folder.glob("executions/*"))) == 2
    assert main(words) == 1
    assert len(list(folder.glob("executions/*"))) == 3
    assert main(["report", str(folder)]) == 2
    assert "it is a sweep" in capfd.readouterr().err
