"""Explains the commonest failure of a first run, before MPI aborts with a cryptic message."""

import os
import sys
from pathlib import Path

from pyxphi.notices import warn_once
from pyxphi.recording.job.launcher import launcher_rank


def warn_of_hidden_site_mpi() -> None:
    """mpi4py prefers the `mpich` extra's library to the site's, and Open MPI cannot start that."""
    own_mpich = Path(sys.prefix, "lib", "libmpi.so.12")
    if (
        "OMPI_COMM_WORLD_SIZE" in os.environ
        and not os.environ.get("MPI4PY_LIBMPI")
        and own_mpich.exists()
        and launcher_rank() == 0
    ):
        warn_once(
            "hidden-site-mpi",
            f"Open MPI started this job, but mpi4py will load MPICH from {own_mpich.parent}; "
            "run `pip uninstall mpich`, or set MPI4PY_LIBMPI to Open MPI's libmpi.so.40",
        )
