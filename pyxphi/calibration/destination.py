"""Where a calibration goes: its file, and beside that the folder with the recording."""

import itertools
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from pyxphi.errors import InputError, PyxphiError
from pyxphi.sensors.calibration_file import NAME_IN_FOLDER
from pyxphi.sensors.sysfs import table_name


@dataclass(frozen=True)
class Destination:
    file: Path

    @property
    def folder(self) -> Path:
        return self.file.parent / f"{self.file.stem}-run"

    def taken(self) -> Path | None:
        return next(filter(os.path.lexists, (self.file, self.folder)), None)

    def create_folder(self) -> None:
        """Creates the folder, which also shows that the file can be written beside it."""
        try:
            self.folder.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"cannot create {self.folder}: {error.strerror}; name another place with -o"
            ) from None

    def write(self, text: str) -> None:
        for path in (self.folder / NAME_IN_FOLDER, self.file):
            try:
                with path.open("x", encoding="utf-8") as file:
                    file.write(text + "\n")
            except OSError as error:
                raise PyxphiError(
                    f"cannot write {path}: {error.strerror}; the rest is in {self.folder}"
                ) from None


def choose_destination(named: str | None) -> Destination:
    """Returns the named place if it is free, or else a free one that is named after the node."""
    if named is None:
        stem = f"calibration-{table_name(socket.gethostname())}"
        stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        places = (Destination(Path(f"{each}.json")) for each in stems)
        return next(place for place in places if not place.taken())
    if not os.path.basename(named) or os.path.isdir(named):
        example = os.path.join(named, "node.json")
        raise InputError(f"-o cannot be {named!r}: name a file, such as {example}")
    destination = Destination(Path(named))
    if taken := destination.taken():
        raise InputError(f"{taken} exists, and is never overwritten; name another file with -o")
    return destination
