"""`python -m pyxphi VERB`."""

from pyxphi.import_guard import standard_library_first

with standard_library_first():
    from pyxphi.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
