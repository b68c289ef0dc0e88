"""Where the build puts libxphi, its tools, and the files that programs compile against."""

from pathlib import Path

FOLDER = Path(__file__).absolute().parent
