"""Any command that prints watts, such as the reader of a BMC or of a wall meter."""

from typing import cast

from pyxphi.errors import UnavailableError
from pyxphi.log.schema import Column
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import command_line
from pyxphi.sensors._sampler import watts_source
from pyxphi.sensors.sensor import Reader, Sensor, Settings
from pyxphi.sensors.supervisor import Supervisor

_USUAL_PAUSE_S = "1"


def find(settings: Settings) -> list[Sensor]:
    if not settings.power_command:
        raise UnavailableError(
            "no command was given", "name one that prints watts with --power-command"
        )
    return [_sensor(number, text) for number, text in enumerate(settings.power_command)]


def _sensor(number: int, text: str) -> Sensor:
    line = command_line.parse(text, command_line.COMMAND_SETTINGS)
    name = line.settings.get("name", f"command-{number}")
    description = Description(
        name=name,
        family="user",
        covers=cast(Covers, line.settings.get("covers", "node")),
        reading="power",
        value_columns=("power_w",),
        scale=1.0,
        origin=f"the command {line.program}",
    )

    def open_reader(_: object) -> Reader:
        supervisor = Supervisor(line.command, float(line.settings.get("every", _USUAL_PAUSE_S)))
        return Reader(watts_source(supervisor.output_fd), supervisor)

    return Sensor(description, (Column("power_w", "f8", "W"),), open_reader)
