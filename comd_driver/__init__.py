"""CoMD, the molecular-dynamics mini-app, as a user of pyxphi's public names.

Lengths are in Å, times in fs and energies in eV. Importing `comd_driver.main` starts MPI.
"""
