"""CoMD's errors. Their text names the cause and the remedy."""

import pyxphi


class ComdError(pyxphi.PyxphiError):
    """The simulation has failed. Every rank raises the same error."""


class SetupError(ComdError, pyxphi.InputError):
    """The simulation that was asked for cannot be run here."""


class DeviceAbsentError(SetupError):
    """A device is not here, or cannot be used. `--device auto` then tries the next."""


class DeviceError(Exception):
    """This rank's device has failed. Unlike the others, the error is raised on this rank alone."""
