"""Sends the rows of one call of an offload to the log."""

from pyxphi.devices.timing import Span, Times, Track
from pyxphi.log.tables.offload import Activity, Missing, Timing
from pyxphi.recording.offload._opening import Opening
from pyxphi.recording.offload.evidence import Settings
from pyxphi.recording.offload.log import Work
from pyxphi.recording.offload.report import CallReport


class CallRows:
    def __init__(self, opening: Opening, settings: Settings) -> None:
        self.report: CallReport | None = None
        self._log, self._settings = opening.log, settings
        self._path, self._launch_ticks = opening.path, opening.launch_ticks

    def submit(
        self,
        track: Track,
        activity: Activity,
        timing: Timing,
        size: int,
        outcome: Span | Times | Missing,
        launch_ticks: int | None = None,
    ) -> None:
        number = self._log.track_number(track, self._settings.device, self._settings.device_id)
        work = Work(launch_ticks or self._launch_ticks, self._path, number, activity, timing, size)
        self._log.submit(work, track, outcome, self.report)

    def note(self, track: Track, activity: Activity, size: int, missing: Missing) -> None:
        """A row that carries bytes or a reason, and no times."""
        self.submit(track, activity, Timing.NONE, size, missing)
