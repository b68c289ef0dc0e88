"""What `pyxphi.load` returns."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from pyxphi.analysis import overview
from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.procedure.given import checked
from pyxphi.report import dataframes
from pyxphi.report.blocks import Document
from pyxphi.report.displayed import Displayed
from pyxphi.report.json_text import plain
from pyxphi.report.section import Report
from pyxphi.report.sections import short_document
from pyxphi.report.sentences import sentences

_Result = TypeVar("_Result")


class Run(Displayed):
    """A run's logs on one time axis, which starts when the first rank begins its program.

    A method's `region` restricts it to the time during which any rank is inside that region.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._logs = open_run(folder)
        self._results: dict[str | None, Report] = {}
        self._warn_of(self._logs.problems)

    def __repr__(self) -> str:
        return f"<pyxphi run of {self.ranks} rank(s) in {str(self.folder)!r}>"

    @property
    def folder(self) -> Path:
        return self._logs.folder

    @property
    def ranks(self) -> int:
        return self._logs.size

    @property
    def complete(self) -> bool:
        """Whether the run has ended without being killed, and every rank's log can be read."""
        return self._logs.complete

    @property
    def caveats(self) -> list[str]:
        """What to know before trusting the figures."""
        return sentences(overview.caveats(self._logs))

    @property
    def metadata(self) -> dict[str, Any]:
        """What the program gave to `pyxphi.metadata`; where ranks differ, the lowest rank's."""
        return overview.user_metadata(self._logs)

    def summary(self, region: str | None = None) -> dict[str, Any]:
        """What `pyxphi report --json` prints."""
        return dict(self._analyse(plain, region))

    def profile(self, region: str | None = None, *, by_rank: bool = False) -> pd.DataFrame:
        """A row per region, summed over ranks; or a row per rank and region."""
        return self._analyse(dataframes.rank_profile if by_rank else dataframes.profile, region)

    def butterfly(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of caller and callee."""
        return self._analyse(dataframes.butterfly, region)

    def events(self, region: str | None = None) -> pd.DataFrame:
        """A row per region instance."""
        return self._analyse(dataframes.events, region)

    def offloads(self, region: str | None = None) -> pd.DataFrame:
        """A row per rank and offload: host, device and transfer time, and bytes each way."""
        return self._analyse(dataframes.offloads, region)

    def kernels(self, region: str | None = None) -> pd.DataFrame:
        """A row per device kernel: calls, time and joules, summed over ranks."""
        return self._analyse(dataframes.kernels, region)

    def energy(
        self, region: str | None = None, *, by_sensor: bool = False, summed: bool = False
    ) -> pd.DataFrame:
        """Joules with 95 % intervals: a row per region and scope, or per region and sensor.

        With `summed`, there is one row per region, for the host and the accelerators together.
        """
        return self._analyse(dataframes.energy, region, by_sensor, summed)

    def function_energy(self, region: str | None = None, *, summed: bool = False) -> pd.DataFrame:
        """Joules with 95 % intervals: a row per sampled function and scope."""
        return self._analyse(dataframes.function_energy, region, summed)

    def resources(self) -> pd.DataFrame:
        """A row per rank: its CPUs, CPU time, memory, and bytes read and written."""
        return self._analyse(dataframes.resources, None)

    def procedure(self, region: str | None = None, **given: float) -> pd.DataFrame:
        """The offload procedure's quantities: a row per rank, and the row "all"."""
        return self._analyse(dataframes.procedure, region, checked(given))

    def power(self) -> pd.DataFrame:
        """A row per reading of every sensor."""
        return self._analyse(dataframes.power, None)

    def pop(self, region: str | None = None, *, hybrid: str = "multiplicative") -> pd.DataFrame:
        """One row of POP efficiencies. NaN is unavailable, and `attrs["unavailable"]` says why.

        `hybrid` chooses the metrics for threads: multiplicative, additive or talp.
        """
        return self._analyse(dataframes.pop, region, hybrid)

    def traffic(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of sending and receiving rank."""
        return self._analyse(dataframes.traffic, region)

    def waits(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of waiting and awaited rank."""
        return self._analyse(dataframes.waits, region)

    def critical_path(self, region: str | None = None) -> pd.DataFrame:
        """A row per region on the critical path."""
        return self._analyse(dataframes.critical_path, region)

    def messages(self, region: str | None = None) -> pd.DataFrame:
        """A row per point-to-point message."""
        return self._analyse(dataframes.messages, region)

    def counters(self, region: str | None = None) -> pd.DataFrame:
        """A row per region, side (host or device), and event or derived figure."""
        return self._analyse(dataframes.counters, region)

    def roofline(self, region: str | None = None) -> pd.DataFrame:
        """A row per region whose work is known. `attrs["ceilings"]` holds the roof."""
        return self._analyse(dataframes.roofline, region)

    def samples(
        self, region: str | None = None, *, by_line: bool = True, by_rank: bool = False
    ) -> pd.DataFrame:
        """A row per sampled source line, per function, or per rank and function."""
        if by_rank:
            return self._analyse(dataframes.rank_samples, region)
        return self._analyse(dataframes.samples, region, by_line)

    def _document(self) -> Document:
        return self._analyse(short_document, None)

    def _analyse(
        self, present: Callable[..., _Result], region: str | None, *more: object
    ) -> _Result:
        def on(logs: RunLogs) -> _Result:
            if logs is not self._logs:
                self._warn_of(logs.problems[len(self._logs.problems) :])
                self._logs, self._results = logs, {}
            return present(self._results.setdefault(region, Report(logs, region)), *more)

        return on_readable_ranks(self._logs, on)

    @staticmethod
    def _warn_of(problems: list[str]) -> None:
        if problems:
            warnings.warn("; ".join(problems), stacklevel=4)


RunOrFolder: TypeAlias = Run | str | os.PathLike[str]
Runs: TypeAlias = RunOrFolder | Iterable[RunOrFolder]


def folder_of(run: RunOrFolder) -> str | os.PathLike[str]:
    return run.folder if isinstance(run, Run) else run


def folders_of(runs: Runs) -> list[str | os.PathLike[str]]:
    return list(map(folder_of, [runs] if isinstance(runs, Run | str | os.PathLike) else runs))
