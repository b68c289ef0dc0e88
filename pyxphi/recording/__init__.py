"""What runs inside the measured program. Nothing here imports numpy or h5py up front."""

from pyxphi.recording.pmpi import load as prepare_mpi

__all__ = ["prepare_mpi"]
