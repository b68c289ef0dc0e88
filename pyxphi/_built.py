"""Refuses, with the remedy, to import a checkout whose native modules are not built."""

import os
import sys
from importlib.util import find_spec

if find_spec("pyxphi._process") is None:
    raise ImportError(
        f"the pyxphi in {os.path.dirname(os.path.dirname(__file__))} is not built for Python "
        f"{sys.version_info.major}.{sys.version_info.minor}; run `pip install .` there, or change "
        "to another folder to use a copy that is already installed",
        name="pyxphi",  # with this, `python -m pyxphi` prints the message without a traceback
    )
