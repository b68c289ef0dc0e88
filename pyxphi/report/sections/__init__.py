"""The terminal report, a module per section.

A module has `details(logs, window)`, for `--show`, and may have `essentials(logs, window)`, a few
lines for the default report. Both yield what rich can print.
"""

# In the order of the report.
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
