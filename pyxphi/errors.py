"""The errors that pyxphi raises on purpose. Their text names the cause and the remedy."""


class PyxphiError(Exception):
    """Work that was asked for properly has failed. The command line exits with 1."""

    exit_status = 1


class InputError(PyxphiError, ValueError):
    """An argument, option or file cannot be used. The command line exits with 2."""

    exit_status = 2


class LogError(InputError):
    """A log is missing, damaged or too new."""


class UnavailableError(PyxphiError):
    """A sensor, counter, device or figure cannot be had here."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(f"{reason}; {remedy}" if remedy else reason)
        self.reason = reason
        self.remedy = remedy
