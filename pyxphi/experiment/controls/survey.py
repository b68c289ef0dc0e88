"""What `pyxphi doctor` shows of the CPU and the knobs. Nothing is changed to find it out."""

from collections import Counter
from pathlib import Path
from typing import Any

from pyxphi.counters.survey import Check, counter_facts
from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.frequency_steps import Steps, TableSteps
from pyxphi.experiment.controls.knobs import KNOBS, Knob
from pyxphi.experiment.controls.sysfs_files import read_number
from pyxphi.experiment.controls.sysfs_policies import Cpufreq
from pyxphi.sensors.sysfs import text_of


def cpu_facts(sysfs: Path) -> dict[str, Any]:
    """Returns plain data for a bug report, with no path, user or host name.

    `cpufreq` has an entry for each kind of policy, with the number of `policies` of that kind.
    """
    try:
        steps = Cpufreq(sysfs).steps()
    except UnavailableError:
        steps = {}
    policies = [_policy_facts(*each) for each in steps.items()]
    counts = Counter(map(repr, policies))
    kinds = {repr(facts): facts | {"policies": counts[repr(facts)]} for facts in policies}
    return counter_facts(sysfs) | {"cpufreq": list(kinds.values())}


def survey_controls(sysfs: Path) -> list[Check]:
    """Says which values of each knob a sweep can set here, or what to ask for."""
    return [_check(name, knob, sysfs) for name, knob in KNOBS.items()]


def _check(name: str, knob: Knob, sysfs: Path) -> Check:
    try:
        offers = [(control.method, control.probe()) for control in knob.find(sysfs)]
    except UnavailableError as error:
        reason = error.reason.replace(f"{sysfs}/", "/sys/")  # names no user
        return Check(name, reason=reason, remedy=error.remedy)
    found = "; ".join(dict.fromkeys(f"{it.values}, through {method}" for method, it in offers))
    denial = next((offer.denial for _, offer in offers if offer.denial), None)
    if denial is None:
        return Check(name, found)
    other_way = f"; or sweep through Slurm, which has {knob.slurm.flag}" if knob.slurm else ""
    return Check(name, found, denial.reason, denial.remedy + other_way)


def _policy_facts(policy: Path, steps: Steps) -> dict[str, Any]:
    limits = ("cpuinfo_min", "cpuinfo_max", "scaling_min", "scaling_max")
    return {
        "driver": text_of(policy / "scaling_driver") or None,
        "governor": text_of(policy / "scaling_governor") or None,
        "governors": text_of(policy / "scaling_available_governors").split(),
        **{f"{name}_khz": read_number(policy / f"{name}_freq") or None for name in limits},
        "nominal_khz": steps.nominal_khz,
        "table_khz": list(steps.table_khz) if isinstance(steps, TableSteps) else None,
        "step_khz": None if isinstance(steps, TableSteps) else round(steps.step_khz),
        "boost": steps.turbo_is_on,
    }
