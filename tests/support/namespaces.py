"""Real mounts, host names and clocks of a test's own, through unshare(1)."""

import functools
import os
import subprocess

from tests.support.needs import need, need_program


@functools.cache
def _works(command):
    return subprocess.run([*command, "true"], capture_output=True).returncode == 0


def unshare(*flags):
    """The words that go before a command. Without root they add a user namespace."""
    as_root = () if os.geteuid() == 0 else ("--user", "--map-root-user")
    command = (need_program("unshare", "util-linux"), *as_root, *flags)
    need(_works(command), f"this machine does not allow `unshare {' '.join(flags)}`")
    return command
