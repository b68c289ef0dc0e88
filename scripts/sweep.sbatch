#!/bin/sh
# Runs a whole sweep in one allocation, so that it queues once and keeps the same nodes:
#
#     sbatch --nodes=4 --time=8:00:00 scripts/sweep.sbatch plan.toml -o runs/sweep --search model
#
# Ask for as many nodes as the plan's largest `nodes`, with pyxphi and its MPI on PATH. If the
# time runs out, submit the same line again: the sweep resumes.
#
#SBATCH --job-name=pyxphi-sweep
#SBATCH --output=pyxphi-sweep-%j.out
#SBATCH --exclusive
#SBATCH --nodes=1
#SBATCH --time=1:00:00
# An early SIGTERM lets the sweep restore the frequency while it can still reach every node.
#SBATCH --signal=B:TERM@60

exec python -m pyxphi sweep "$@"
