"""`python -m pyxphi.run`: CoMD under recording."""

import sys

from pyxphi.cli.comd import main

if __name__ == "__main__":
    sys.exit(main())
