"""Who is in the job, and what its ranks share: the folder, clocks, sensors and MPI."""
