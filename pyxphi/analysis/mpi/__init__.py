"""The traced MPI calls: their time, their messages, and who waited for whom."""
