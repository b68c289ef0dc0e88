"""`pyxphi doctor`: what this machine can measure, what it cannot, and how to mend that."""

import argparse
import importlib.metadata
import os
import platform
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from pyxphi.cli.anonymity import anonymous
from pyxphi.counters.survey import Check, Inventory, survey_counters, survey_sampling
from pyxphi.devices.survey import survey_devices
from pyxphi.experiment.controls.survey import cpu_facts, survey_controls
from pyxphi.recording import provenance
from pyxphi.recording.instruments.counting import requested_names
from pyxphi.recording.job.clocks import trusts_cycle_counter
from pyxphi.recording.job.launcher import current_launch
from pyxphi.recording.job.survey import survey_job
from pyxphi.recording.options import Options, add_flags, keywords_from_flags, resolve_options
from pyxphi.report.blocks import Chapter, Document, Facts
from pyxphi.report.json_text import json_text, plain
from pyxphi.report.renderers.terminal import print_document
from pyxphi.sensors.facts import sensor_facts
from pyxphi.sensors.survey import survey_sensors
from pyxphi.version import VERSION

_YES, _PART, _NO = "yes ", "part", "no  "  # of one width, so that all sections line up
_STATE_COLOURS = {_YES: "green", _PART: "yellow", _NO: "red"}
_PACKAGES = (*provenance.PACKAGES, "mpich", "openmpi", "pandas")
_MPI_TIMEOUT_S = 60
# A process of its own, because a broken MPI may crash. It loads the library and starts no job.
_MPI_QUESTION = """
import sys
sys.path[:] = sys.argv[1:]  # the doctor's own; the working folder may hold another pyxphi
import mpi4py
mpi4py.rc.initialize = mpi4py.rc.finalize = False
from pyxphi.recording import provenance
from pyxphi.recording.job import pmpi
from mpi4py import MPI
print(MPI.get_vendor()[0], provenance.mpi_library(MPI), pmpi.status() or "", sep="\\n")
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Prints the findings. What is missing is no failure, so the status is 0."""
    options = resolve_options(keywords_from_flags(arguments))
    launch = current_launch()
    if launch.rank and launch.starts_mpi:
        return 0
    named = sum(requested_names(options), ())
    surveys: dict[str, Callable[[], list[Check]]] = {
        "MPI": lambda: list(_mpi()),
        "Job": lambda: survey_job(options),
        "Clock": lambda: [_clock(options)],
        "Sensors": lambda: survey_sensors(options),
        "Counters": lambda: survey_counters(named, options.counter_backend, options.sysfs),
        "Controls": lambda: survey_controls(options.sysfs),
        "Sampling": survey_sampling,
        "Devices": lambda: list(_devices(options)),
    }
    sections = {title: _guarded(survey) for title, survey in surveys.items()}
    if arguments.json:
        sections["System"] = _guarded(lambda: _system(options))
        by_key = {title.lower(): checks for title, checks in sections.items()}
        print(json_text(anonymous(plain(by_key), options)))
    else:
        title = f"pyxphi {VERSION}, Python {platform.python_version()}, {socket.gethostname()}"
        chapters = [_chapter(*section) for section in sections.items()]
        print_document(Document(title, provenance.cpu_model(), (), chapters))
    return 0


def _chapter(title: str, checks: list[Check]) -> Chapter:
    pairs = []
    for check in checks:
        state = _NO if not check.found else _PART if check.reason else _YES
        finding = "; but ".join(filter(None, (check.found, check.reason)))
        pairs.append((state, f"{check.subject}: {finding}"))
        if check.remedy:
            pairs.append(("  ->", check.remedy))
    return Chapter(title.lower(), title, [Facts(pairs, colours=_STATE_COLOURS)])


def _guarded(survey: Callable[[], list[Check]]) -> list[Check]:
    """Runs a survey, and turns its failure into a finding so that the others are still shown."""
    try:
        return survey()
    except Exception as error:
        return [Check("all", reason=f"the check itself failed: {error!r}")]


def _system(options: Options) -> list[Check]:
    """Returns what only a bug report needs. Of the options it names those that were set."""
    installed = {
        it.name.lower(): it.version for it in importlib.metadata.distributions() if it.name
    }
    software = {
        "python": platform.python_version(),
        "packages": {name: installed[name] for name in _PACKAGES if name in installed},
        "options": [name for name, it in vars(options).items() if it != getattr(Options, name)],
    }
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    cpus = {"count": os.cpu_count(), "usable": len(os.sched_getaffinity(0))}
    return [
        Inventory("pyxphi", VERSION, details=software),
        Inventory("kernel", kernel, details={"libc": " ".join(platform.libc_ver())}),
        Inventory("CPU", provenance.cpu_model(), details=cpus | cpu_facts(options.sysfs)),
        Inventory("sensors", "as the kernel shows them", details=sensor_facts(options)),
    ]


def _mpi() -> Iterator[Check]:
    remedy = "load an MPI module, set MPI4PY_LIBMPI, or install pyxphi's `mpich` extra"
    answer = _ask([sys.executable, "-c", _MPI_QUESTION, *sys.path])
    if answer.returncode or answer.stdout.count("\n") < 3:
        errors = [text for text in answer.stderr.splitlines() if "Error: " in text]
        reason = errors[-1] if errors else f"loading it ended with status {answer.returncode}"
        yield Check("library", reason=f"mpi4py cannot load MPI ({reason})", remedy=remedy)
        return
    vendor, library, untraced = answer.stdout.split("\n")[-4:-1]
    yield Check("library", library)
    yield Check("tracing", reason=untraced) if untraced else Check("tracing", "through PMPI")
    yield _launcher(vendor)


def _launcher(vendor: str) -> Check:
    found = next(filter(None, map(shutil.which, ("mpirun", "mpiexec", "srun"))), None)
    if found is None:
        remedy = "activate the environment or load the module that holds your MPI"
        return Check("launcher", reason="no mpirun, mpiexec or srun is on the PATH", remedy=remedy)
    version = _ask([found, "--version"]).stdout
    is_open_mpi = "Open MPI" in version or "OpenRTE" in version
    is_foreign = "HYDRA" in version if vendor == "Open MPI" else is_open_mpi
    if not is_foreign:  # srun and vendors' launchers get the benefit of the doubt
        return Check("launcher", found)
    return Check(
        "launcher",
        reason=f"{found} belongs to another MPI than the {vendor} that mpi4py loads",
        remedy=f"use {vendor}'s own mpirun, or set MPI4PY_LIBMPI to this launcher's libmpi",
    )


def _ask(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_MPI_TIMEOUT_S,
        env={**os.environ, "LC_ALL": "C"},
    )


def _clock(options: Options) -> Check:
    if trusts_cycle_counter(options):
        return Check("regions", "the CPU's cycle counter, which the kernel trusts")
    found = f"clock_gettime, in steps of {time.clock_getres(time.CLOCK_MONOTONIC) * 1e9:g} ns"
    if options.clock != "auto":
        return Check("regions", found)
    return Check(
        "regions",
        found,
        "the kernel's clock source is not the cycle counter, so each region costs more",
        "ask an administrator about devices/system/clocksource in /sys",
    )


def _devices(options: Options) -> Iterator[Check]:
    for survey in survey_devices(options.cupti):
        yield Check(survey.api, "; ".join(survey.found), survey.reason, survey.remedy)
