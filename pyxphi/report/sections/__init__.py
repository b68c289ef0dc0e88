"""The terminal report, a module per section.

A module has `details(logs, window)`, for `--show`, and may have `essentials(logs, window)`, a few
lines for the default report, which report/text.py places. Both yield what rich can print.
"""

# In the order of `--show all`.
SECTIONS = (
    "run",
    "findings",
    "profile",
    "butterfly",
    "offloads",
    "sensors",
    "energy",
    "procedure",
    "pop",
    "mpi",
    "counters",
    "roofline",
    "lines",
)
