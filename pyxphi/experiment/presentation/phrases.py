"""The words and numbers in which a sweep is described, in every medium."""

import math

from pyxphi.analysis.figure import Quality
from pyxphi.experiment.records import Best, Code, Configuration, Level, Notice, Values
from pyxphi.report.wording import UNAVAILABLE, counted, quality_label

NAMES = {"energy": "energy", "time": "time", "edp": "EDP"}
UNITS = {"energy": "J", "time": "s", "edp": "J·s"}
_MOST_RIVALS_NAMED = 3
_MODELLED = "The energy optima rest on modelled power, estimated from CPU time and not measured."
_SEE_DOCTOR = "`pyxphi doctor` says how to get a sensor."
_NOTICES = {
    Code.MODELLED: f"{_MODELLED} {_SEE_DOCTOR}",
    Code.MODELLED_WITHOUT_KNOBS: f"{_MODELLED} The model knows nothing of frequency or power caps. "
    + _SEE_DOCTOR,
    Code.MIXED_SOURCES: "Some executions' energy is measured and others' modelled, and the two do "
    "not compare; see source in executions.csv.",
    Code.PARTIAL_ENERGY: "The energy of {share} is too low. The report of execution {0} says: {1}",
    Code.NO_ENERGY: "{share} {have} no energy: {0}.",
    Code.BELOW_RESOLUTION: "The time compared is too short for a sensor's resolution, so the "
    "energy includes power from just outside it. Let the program run longer.",
    Code.MIXED_SCOPES: "Only some executions include an accelerator's or the host's energy; see "
    "host_j and accelerator_j in executions.csv.",
    Code.ROUNDED_FREQUENCY: "The driver or Slurm rounded host_frequency_ghz from {0}. Quote the "
    "true frequencies.",
    Code.UNFINISHED: "The sweep is unfinished, with {count} to go. The same command resumes it.",
    Code.FAILURES: "{share} failed and {are} left out.",
    Code.OTHER_SETTING: "its {0} is {1}, not {2} as here.",
}


def notice_text(notice: Notice) -> str:
    have, are = ("has", "is") if notice.count == 1 else ("have", "are")
    count = counted(notice.count, "execution")
    share = f"{notice.count:,} of {counted(notice.out_of, 'execution')}"
    text = _NOTICES[notice.code].format(
        *notice.details, count=count, share=share, have=have, are=are
    )
    return f"{notice.system}: {text}" if notice.system else text


def level_text(level: Level) -> str:
    if isinstance(level, list):
        return " ".join(level) or "(none)"
    return str(level).lower() if isinstance(level, bool) else str(level)


def settings_text(values: Values) -> str:
    return ", ".join(f"{name}={level_text(level)}" for name, level in values.items())


def true_frequency_text(row: Configuration) -> list[str]:
    """Returns a line for the true frequency, or none if the sweep did not fix one."""
    return [f"true frequency {row.true_frequency_ghz:.3f} GHz"] if row.true_frequency_ghz else []


def number_text(value: float, like: float | None = None) -> str:
    """Writes four significant digits, or the decimals that `like` needs for four."""
    decimals = 3 - math.floor(math.log10(like or value or 1))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def interval_text(row: Configuration, objective: str) -> str:
    """Returns what follows a mean, such as " ± 1.99", or nothing without an interval."""
    found = row.estimates.get(objective)
    if not found or found.half_width is None:
        return ""
    return f" ± {number_text(found.half_width, like=found.mean)}"


def estimate_text(row: Configuration, objective: str) -> str:
    """Writes a mean with its interval, unit and quality."""
    if not (mean := row.figure(objective)):
        return UNAVAILABLE
    text = number_text(mean.value) + interval_text(row, objective)
    return f"{text} {UNITS[objective]}{quality_label(mean.quality)}"


def verdict(best: Best, objective: str) -> str:
    """Says whether an optimum is a clear winner. A rival is named by where it differs."""
    optimum = best.optima[objective]
    if best.space_size == 1:
        return ""
    if optimum.row.figure(objective).quality & Quality.PARTIAL:
        return "in doubt: part of its energy is missing"
    if optimum.clear_winner:
        return "clear winner" + ("" if optimum.whole_space else " among those that ran")
    if not optimum.whole_space and optimum.chosen_by != "model":
        return "no clear winner: it is only the best of those that ran"
    if not interval_text(optimum.row, objective):
        return "no clear winner: nothing was repeated, so there are no intervals"
    named = "; ".join(map(settings_text, optimum.rivals[:_MOST_RIVALS_NAMED]))
    more = len(optimum.rivals) - _MOST_RIVALS_NAMED
    return f"no clear winner: it cannot be told from {named}" + f"; and {more} more" * (more > 0)


def duration_text(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02d} min"
