"""On a tmpfs that really fills."""

import pytest

import pyxphi
from tests.support.launch import PYXPHI, run, write_script
from tests.support.namespaces import unshare

REGIONS = 1_500_000
PROGRAM = f"""
    import pyxphi

    for number in range({REGIONS}):
        with pyxphi.region("step"):
            pass
    for number in range(2000):
        with pyxphi.region(f"a name that is first met on the full disk, number {{number}}"):
            pass
    print("the answer")
"""


def record_on_tmpfs(tmp_path, mount_options, source, before="true", flags=()):
    """The mount goes with its namespace, so what is on it is copied out to `kept`."""
    (tmp_path / "disk").mkdir()
    (tmp_path / "temporary").mkdir()
    shell = f'mount -t tmpfs -o {mount_options} none disk && {before}; "$@" && cp -r disk kept'
    command = (*PYXPHI, "record", "-o", "disk/run", *flags, write_script(tmp_path, source))
    environment = {"TMPDIR": tmp_path / "temporary"}
    done = run(
        *unshare("--mount"), "sh", "-c", shell, "sh", *command, cwd=tmp_path, env=environment
    )
    assert done.stdout == "the answer\n"
    assert done.stderr.count("\n") == done.stderr.count("pyxphi: warning") == 1
    return done.stderr


@pytest.mark.parametrize("size", ["200k", "2m"])
def test_a_disk_that_fills_costs_one_warning_and_counted_drops(tmp_path, size):
    flags = ("--power", "off")  # fitting joules to 2,000 names would take most of the time
    assert "No space left" in record_on_tmpfs(tmp_path, f"size={size}", PROGRAM, flags=flags)
    for _ in ("as it is", "recovered"):
        summary = pyxphi.load(tmp_path / "kept" / "run").summary()
        kept = sum(region["calls"] for region in summary["regions"].values())
        assert 0 < kept < REGIONS
        assert kept + summary["dropped_events"] == REGIONS + 2000
        assert any("dropped" in caveat for caveat in summary["caveats"])
        run(*PYXPHI, "recover", tmp_path / "kept" / "run")


def test_no_room_for_the_hdf5_file_leaves_the_journal_whole(tmp_path):
    source = """
        import os, pyxphi
        with pyxphi.region("step"):
            os.system("cat /dev/zero >disk/filler 2>/dev/null")
        print("the answer")
    """
    record_on_tmpfs(tmp_path, "size=8m", source)
    log = pyxphi.load(tmp_path / "kept" / "run")
    assert (log.complete, log.profile().calls["step"]) == (True, 1)


@pytest.mark.parametrize(
    ("options", "before"), [("ro", "true"), ("size=64k", "cat /dev/zero >disk/filler 2>/dev/null")]
)
def test_an_unwritable_folder_sends_the_run_to_a_temporary_one(tmp_path, options, before):
    source = "import pyxphi\nwith pyxphi.region('step'): print('the answer')"
    warning = record_on_tmpfs(tmp_path, options, source, before)
    (folder,) = (tmp_path / "temporary").glob("pyxphi-*")
    assert str(folder) in warning
    assert pyxphi.load(folder).profile().calls["step"] == 1


def test_an_unwritable_ring_folder_leaves_the_run_where_it_was_asked_for(tmp_path):
    script = write_script(tmp_path, "import pyxphi\nwith pyxphi.region('step'): pass")
    done = run(*PYXPHI, "record", "-o", tmp_path / "run", "--ring-dir", script / "rings", script)
    assert done.stderr.count("\n") == done.stderr.count(f"cannot write to {script}") == 1
    assert pyxphi.load(tmp_path / "run").profile().calls["step"] == 1


def test_a_flood_of_regions_leaves_the_program_room_for_its_result(tmp_path):
    source = """
        import pathlib, pyxphi
        for number in range(5_000_000):
            with pyxphi.region("step"):
                pass
        pathlib.Path("disk/result").write_bytes(bytes(5_000_000))
        print("the answer")
    """
    assert "the program's reserve" in record_on_tmpfs(tmp_path, "size=12m", source)
    summary = pyxphi.load(tmp_path / "kept" / "run").summary()
    assert summary["regions"]["step"]["calls"] + summary["dropped_events"] == 5_000_000
