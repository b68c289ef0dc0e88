"""The text of --power-command and --power-remote: settings, then a shell command."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyxphi.errors import InputError

USER_COVERS = ("node", "host", "accelerator", "extra", "part")
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}"
NAME_RULE = "up to 64 letters, digits and _.:-"


def _one_of(*choices: str) -> tuple[str, str]:
    return "|".join(choices), f"one of {', '.join(choices)}"


_COMMON = {"name": (NAME_PATTERN, NAME_RULE), "covers": _one_of(*USER_COVERS)}
COMMAND_SETTINGS = {**_COMMON, "every": (r"(?=.*[1-9])\d{0,4}\.?\d{1,3}", "seconds, such as 0.5")}
REMOTE_SETTINGS = {**_COMMON, "format": _one_of("phi", "microwatts", "microjoules")}


class CommandLine(NamedTuple):
    settings: dict[str, str]
    command: str

    @property
    def program(self) -> str:
        return next((word for word in self.command.split() if "=" not in word), "")


def parse(text: str, allowed: Mapping[str, tuple[str, str]]) -> CommandLine:
    """Leading `key=value` words in lower case are settings. `VARIABLE=value` is the shell's."""
    settings = {}
    rest = text.strip()
    while setting := re.match(r"([a-z]+)=(\S*)\s*", rest):
        key, value = setting.groups()
        if key not in allowed:
            raise InputError(f"there is no setting {key}=; use {'=, '.join(allowed)}=")
        pattern, rule = allowed[key]
        if not re.fullmatch(pattern, value, re.ASCII):
            raise InputError(f"{key}= takes {rule}")
        settings[key] = value
        rest = rest[setting.end() :]
    if not rest or "\0" in rest:
        raise InputError("give a shell command")
    return CommandLine(settings, rest)


def checked_lines(value: Any, allowed: Mapping[str, tuple[str, str]]) -> tuple[str, ...]:
    """An option's value: a list of commands, or a text with one on each line."""
    given = re.split(r"\r?\n", value) if isinstance(value, str) else value
    lines = tuple(line.strip() for line in given if line.strip())
    names = [name for line in lines if (name := parse(line, allowed).settings.get("name"))]
    if len(set(names)) < len(names):
        raise InputError("give each command a name of its own")
    return lines
