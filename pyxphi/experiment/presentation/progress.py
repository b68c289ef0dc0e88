"""A running sweep's progress on standard error: a line per execution, and a bar on a terminal."""

import contextlib
from collections.abc import Iterator

import rich.progress
from rich.console import Console
from rich.table import Column

from pyxphi.experiment.presentation.phrases import duration_text, number_text, settings_text
from pyxphi.experiment.records import Execution, Values
from pyxphi.report.escaping import terminal_text


class SweepProgress:
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("", total=None, left="")
        self._position = ""

    def say(self, message: str) -> None:
        self._bar.console.out(terminal_text(message), highlight=False)

    def begin(self, finished: int, total: int, values: Values) -> None:
        self._position = f"[{finished + 1}/{total}]"
        description = terminal_text(settings_text(values))
        self._bar.update(self._task, completed=finished, total=total, description=description)

    def end(self, execution: Execution, time_left_s: float) -> None:
        left = f"{duration_text(time_left_s)} left"
        settings = settings_text(execution.static | execution.config)
        self.say(f"{self._position} {settings}: {_outcome_text(execution)}; {left}")
        self._bar.update(self._task, advance=1, left=left)


@contextlib.contextmanager
def shown_progress() -> Iterator[SweepProgress]:
    console = Console(stderr=True)
    description = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = rich.progress.Progress(
        rich.progress.BarColumn(bar_width=20),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.fields[left]}"),
        rich.progress.TextColumn("{task.description}", markup=False, table_column=description),
        console=console,
        disable=not console.is_terminal,
        expand=True,
        redirect_stdout=False,
        refresh_per_second=1,  # this process may share the node that is being measured
        transient=True,
    )
    with contextlib.nullcontext() if bar.disable else bar:
        yield SweepProgress(bar)


def _outcome_text(execution: Execution) -> str:
    if execution.time_s is None:
        return f"{execution.status}, as {execution.reason}"
    time = f"{number_text(execution.time_s)} s"
    if execution.energy_j is None:
        return f"{time}, no energy"
    quality = f"{execution.source}, partial" if execution.energy_lacks else execution.source
    return f"{time}, {number_text(execution.energy_j)} J {quality}"
