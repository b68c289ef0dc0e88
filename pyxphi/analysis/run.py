"""What `pyxphi.load` returns."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from pyxphi.analysis import frames, overview
from pyxphi.analysis.counters import frames as counter_frames
from pyxphi.analysis.energy_frames import energy_frame, power_frame
from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.mpi import frames as mpi_frames
from pyxphi.analysis.offloads import offload_frame
from pyxphi.analysis.procedure.summary import procedure_frame
from pyxphi.analysis.summary import summarise
from pyxphi.analysis.window import Window, window_of

_Result = TypeVar("_Result")


class Run:
    """A run's logs on one time axis, which starts when the first rank begins its program.

    A method's `region` restricts it to the time during which any rank is inside that region.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._logs = open_run(folder)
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
        """False if the run was killed or is still running, or if a rank's log cannot be read."""
        return self._logs.complete

    @property
    def caveats(self) -> list[str]:
        """What to know before trusting the figures."""
        return overview.caveats(self._logs)

    @property
    def metadata(self) -> dict[str, Any]:
        """What the program gave to `pyxphi.metadata`; where ranks differ, the lowest rank's."""
        return overview.user_metadata(self._logs)

    def summary(self, region: str | None = None) -> dict[str, Any]:
        """What `pyxphi report --json` prints."""
        return self._analyse(summarise, region)

    def profile(self, region: str | None = None, *, by_rank: bool = False) -> pd.DataFrame:
        """A row per region, summed over ranks; or a row per rank and region."""
        return self._analyse(frames.rank_profile_frame if by_rank else frames.profile_frame, region)

    def butterfly(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of caller and callee."""
        return self._analyse(frames.butterfly_frame, region)

    def events(self, region: str | None = None) -> pd.DataFrame:
        """A row per region instance."""
        return self._analyse(frames.events_frame, region)

    def offloads(self, region: str | None = None) -> pd.DataFrame:
        """A row per rank and offload: host, device and transfer time, and bytes each way."""
        return self._analyse(offload_frame, region)

    def energy(self, region: str | None = None, *, by_sensor: bool = False) -> pd.DataFrame:
        """Joules with 95 % intervals: a row per region and scope, or per region and sensor."""
        return self._analyse(lambda logs, window: energy_frame(logs, window, by_sensor), region)

    def procedure(self, region: str | None = None, **given: float) -> pd.DataFrame:
        """The offload procedure's quantities: a row per rank, and the row "all"."""
        return self._analyse(lambda logs, window: procedure_frame(logs, window, given), region)

    def power(self) -> pd.DataFrame:
        """A row per reading of every sensor."""
        return self._analyse(lambda logs, _: power_frame(logs), None)

    def pop(self, region: str | None = None, *, hybrid: str = "multiplicative") -> pd.DataFrame:
        """One row of POP efficiencies. NaN is unavailable, and `attrs["unavailable"]` says why.

        `hybrid` chooses the metrics for threads: multiplicative, additive or talp.
        """
        return self._analyse(
            lambda logs, window: mpi_frames.pop_frame(logs, window, hybrid), region
        )

    def traffic(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of sending and receiving rank."""
        return self._analyse(mpi_frames.traffic_frame, region)

    def waits(self, region: str | None = None) -> pd.DataFrame:
        """A row per pair of waiting and awaited rank."""
        return self._analyse(mpi_frames.waits_frame, region)

    def critical_path(self, region: str | None = None) -> pd.DataFrame:
        """A row per region on the critical path."""
        return self._analyse(mpi_frames.critical_path_frame, region)

    def messages(self, region: str | None = None) -> pd.DataFrame:
        """A row per point-to-point message."""
        return self._analyse(mpi_frames.messages_frame, region)

    def counters(self, region: str | None = None) -> pd.DataFrame:
        """A row per region, side (host or device), and event or derived figure."""
        return self._analyse(counter_frames.counters_frame, region)

    def roofline(self, region: str | None = None) -> pd.DataFrame:
        """A row per region whose work is known. `attrs["ceilings"]` holds the roof."""
        return self._analyse(counter_frames.roofline_frame, region)

    def samples(self, region: str | None = None, *, by_line: bool = True) -> pd.DataFrame:
        """A row per sampled source line, or per function, the hottest first."""
        if by_line:
            return self._analyse(counter_frames.sampled_lines_frame, region)
        return self._analyse(counter_frames.sampled_functions_frame, region)

    def _analyse(
        self, analysis: Callable[[RunLogs, Window], _Result], region: str | None
    ) -> _Result:
        def on(logs: RunLogs) -> _Result:
            self._warn_of(logs.problems[len(self._logs.problems) :])
            self._logs = logs
            return analysis(logs, window_of(logs, region))

        return on_readable_ranks(self._logs, on)

    @staticmethod
    def _warn_of(problems: list[str]) -> None:
        if problems:
            warnings.warn("; ".join(problems), stacklevel=4)
