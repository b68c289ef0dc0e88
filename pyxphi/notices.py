"""Messages to the person who runs a measured program."""

import contextlib
import os

_warned_topics: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Print one line on standard error, the first time that this process meets `topic`.

    The `warnings` module is avoided because `-W error` would turn lost data into a lost run.
    """
    if topic not in _warned_topics:
        _warned_topics.add(topic)
        say(f"warning: {message}")


def say(message: str) -> None:
    """Write a whole line at once, so that a launcher's rank label cannot split it."""
    with contextlib.suppress(OSError):
        os.write(2, f"pyxphi: {message}\n".encode(errors="backslashreplace"))
