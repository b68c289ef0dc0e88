"""What runs inside the measured program. Nothing here imports numpy or h5py up front."""
