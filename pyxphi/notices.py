"""Messages to the person who runs a measured program."""

from pyxphi import _process

_warned_topics: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Print one line on standard error, the first time that this process meets `topic`.

    The `warnings` module is avoided because `-W error` would turn lost data into a lost run.
    """
    if topic not in _warned_topics:
        _warned_topics.add(topic)
        say(f"warning: {message}")


def note_as_warned(topic: str) -> None:
    """For a problem that libxphi has told the user of."""
    _warned_topics.add(topic)


def say(message: str) -> None:
    """Writes a whole line to standard error at once."""
    _process.say(message.encode(errors="backslashreplace"))
