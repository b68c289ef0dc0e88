"""`python -m pyxphi VERB`."""

from pyxphi.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
