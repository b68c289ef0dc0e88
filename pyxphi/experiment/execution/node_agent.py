"""Runs on each node of an execution: holds its settings and reads its power.

It answers one line of JSON for each line that it reads. When its input closes or it is told to
stop, as happens however the sweep ends, it restores the node and ends the execution's processes.
"""

import contextlib
import json
import os
import select
import socket
import sys
from typing import Any

from pyxphi.errors import PyxphiError, UnavailableError
from pyxphi.experiment.controls.holding import Hold, holding
from pyxphi.experiment.controls.knobs import KNOBS, Setting
from pyxphi.experiment.controls.originals import restore_abandoned
from pyxphi.experiment.execution.processes import end_marked, interruptible_once
from pyxphi.recording.options import Options, resolve_options
from pyxphi.sensors.live import Meter

REPLY_PREFIX = "pyxphi-agent "  # sets replies apart from a login banner or a launcher's warning
_WATCH_PERIOD_S = 5.0


class _Agent:
    def __init__(self, undo: contextlib.ExitStack) -> None:
        self._undo = undo
        self._holding = contextlib.ExitStack()
        self._options = Options()
        self._meter: Meter | None = None
        self._holds: list[Hold] = []
        self._violation: UnavailableError | None = None

    def begin(self, variables: dict[str, str], token: str) -> None:
        self._options = resolve_options({}, variables)
        self._undo.callback(end_marked, token)
        self._undo.callback(restore_abandoned)  # in case a signal interrupts the restoring
        self._undo.push(self._holding)
        restore_abandoned()  # a failure matters only to `hold`, which reports it

    def power(self, seconds: float) -> float | None:
        self._meter = self._meter or self._undo.enter_context(Meter(self._options))
        return self._meter.measured_power_w(seconds)

    def slurm_request(self, name: str, value: float) -> int:
        option = KNOBS[name].slurm
        assert option
        return min(each.request_for(value) for each in option.find(self._options.sysfs))

    def hold(self, setting: list[Any]) -> dict[str, Any]:
        hold = self._holding.enter_context(holding(Setting(*setting), self._options.sysfs))
        self._holds.append(hold)
        return {"methods": hold.methods, "true_value": hold.true_value, "devices": hold.devices}

    def release(self) -> None:
        self.watch()
        self._holds.clear()
        self._holding.close()
        violation, self._violation = self._violation, None
        if violation:
            raise violation

    def watch(self) -> None:
        try:
            for hold in self._holds:
                hold.check()
        except UnavailableError as error:
            self._violation = self._violation or error


def _answer(agent: _Agent, request: dict[str, Any]) -> None:
    reply: dict[str, Any] = {"node": socket.gethostname()}
    try:
        reply["value"] = getattr(agent, request.pop("action"))(**request)
    except PyxphiError as error:
        reply["error"] = str(error)
    os.write(sys.stdout.fileno(), f"{REPLY_PREFIX}{json.dumps(reply)}\n".encode())


def main() -> None:
    with (
        contextlib.suppress(KeyboardInterrupt, BrokenPipeError),
        interruptible_once(),
        contextlib.ExitStack() as undo,
    ):
        agent = _Agent(undo)
        while True:
            if not select.select([sys.stdin], [], [], _WATCH_PERIOD_S)[0]:
                agent.watch()
            elif line := sys.stdin.readline():
                _answer(agent, json.loads(line))
            else:
                return


if __name__ == "__main__":
    main()
