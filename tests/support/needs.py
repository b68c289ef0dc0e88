"""What a test needs from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).resolve().parents[2]


def need(present, reason):
    """Skip on a user's machine. CI installs everything, so there the absence is a failure."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks something that it should have installed: {reason}")
    pytest.skip(reason)


def need_program(name, package):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    need(path, f"{name} is not installed (Debian package {package})")
    return path


def need_shared_file(relative_path):
    """Other people's data files lie beside the checkout, never in it."""
    path = PROJECT_ROOT.parent / "shared" / relative_path
    need(path.exists(), f"../shared/{relative_path} is absent")
    return path
