"""Writes a file so that a failure leaves whatever was there before."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from pyxphi.errors import InputError

_HDF5_SIGNATURE = b"\x89HDF"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Gives a UTF-8 file that takes the place of `path` once it is whole. Line ends are kept."""
    is_stream = path.exists() and not path.is_file()  # such as /dev/stdout
    final = path if is_stream else path.resolve()
    partial = final if is_stream else final.with_name(f".{final.name}.{os.getpid()}.partial")
    try:
        if not is_stream:
            _refuse_to_replace_a_log(final)
            final.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not is_stream:
            partial.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_stream:
            with contextlib.suppress(OSError):
                partial.unlink()


def _refuse_to_replace_a_log(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
            raise InputError(f"{path} is an HDF5 file, which is never overwritten; name another")
