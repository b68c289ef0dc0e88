"""A dry run as a document: a line per command, quoted as for a shell, and then comments."""

import shlex
from collections.abc import Iterator

from pyxphi.experiment.presentation.phrases import duration_text, settings_text
from pyxphi.experiment.records import Preview
from pyxphi.report.blocks import Chapter, Document, Text
from pyxphi.report.escaping import terminal_text
from pyxphi.report.wording import counted

_LAUNCHERS = {
    "local": "here",
    "srun": "in this Slurm allocation",
    "sbatch": "as one Slurm job each, queueing not counted",
}


def preview_document(preview: Preview) -> Document:
    text = "\n".join(map(terminal_text, _lines(preview)))
    return Document("", "", (), [Chapter("commands", "", [Text(text, "verbatim")])])


def _lines(preview: Preview) -> Iterator[str]:
    for each in preview.commands:
        variables = [f"{name}={shlex.quote(text)}" for name, text in each.env.items()]
        remark = "; ".join(filter(None, [settings_text(each.static | each.config), each.job]))
        yield " ".join([*variables, shlex.join(each.command)]) + f"  # {remark}" * bool(remark)
    if unknown := preview.executions - len(preview.commands):
        yield f"# and {unknown} more, which the search chooses from the results"
    finished = f", after {preview.finished} finished" if preview.finished else ""
    yield f"# {counted(preview.executions, 'execution')} {_LAUNCHERS[preview.launcher]}{finished}"
    run = "the run" if preview.run_s is None else f"about {preview.run_s:.3g} s of running"
    yield f"# each: {preview.idle_s:g} s idle, {run}, up to {preview.cooldown_s:g} s cooling"
    span = " to ".join(dict.fromkeys(map(duration_text, (preview.shortest_s, preview.longest_s))))
    untimed = ", plus the runs (set timing.expected_run_s)" if preview.run_s is None else ""
    yield f"# expected duration: {span}{untimed}"
