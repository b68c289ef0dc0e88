"""On a tmpfs that really fills."""

import pytest

from tests.support.launch import PYXPHI, run
from tests.support.namespaces import unshare
from tests.support.pages import write_steps


def export_with_tmpfs(tmp_path, options, format_name, output, status, env=None):
    """Returns the one line of complaint. Nothing may be left on the disk."""
    (tmp_path / "disk").mkdir()
    shell = f'mount -t tmpfs -o {options} none disk; "$@"; status=$?; ls -A disk; exit $status'
    command = (*PYXPHI, "export", "run", "--format", format_name, "-o", output)
    done = run(
        *unshare("--mount"), "sh", "-c", shell, "sh", *command, cwd=tmp_path, env=env, status=status
    )
    assert done.stdout == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["disk", "run"]
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("format_name", "options", "steps"),
    [
        ("csv", "size=16k", 1000),
        ("perfetto", "size=16k", 1000),
        ("otf2", "size=16k", 1000),
        ("otf2", "size=16k", 80_000),  # more than the library's buffer of 4 MiB
        ("otf2", "nr_inodes=2", 1),
        ("otf2", "nr_inodes=4", 1),
    ],
)
def test_a_full_disk_gives_one_message(tmp_path, format_name, options, steps):
    write_steps(tmp_path / "run", steps)
    line = export_with_tmpfs(tmp_path, options, format_name, "disk/out", status=2)
    assert line == "pyxphi: error: cannot write disk/out: No space left on device"


@pytest.mark.parametrize("format_name", ["perfetto", "otf2"])
def test_no_room_for_the_sort_names_the_remedy(tmp_path, format_name):
    write_steps(tmp_path / "run", 80_000)
    env = {"TMPDIR": tmp_path / "disk"}
    assert "point TMPDIR" in export_with_tmpfs(tmp_path, "size=16k", format_name, "out", 1, env)
