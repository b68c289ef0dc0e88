"""Runs CoMD and makes docs/images/timeline.png from its page. It needs OpenCL and Chromium."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.browser import opened_page  # noqa: E402
from tests.support.launch import PYXPHI, mpirun, run  # noqa: E402

COMD_FLAGS = "-x 24 -y 24 -z 24 -N 10 --device opencl --weights 2,3"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, html = Path(scratch, "run"), Path(scratch, "page.html")
        run(*mpirun(2), sys.executable, "-m", "pyxphi.run", *COMD_FLAGS.split(), "-o", folder)
        run(*PYXPHI, "report", folder, "--html", html)
        with opened_page(html, width=1100) as page, page.expect_download() as download:
            page.get_by_text("Save as PNG").click()
            download.value.save_as(ROOT / "docs/images/timeline.png")


if __name__ == "__main__":
    main()
