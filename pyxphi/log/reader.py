"""Opens a rank's log in whichever form it has."""

from pathlib import Path

from pyxphi.log.contents import CallPaths, DamagedLogError, RankLog, Rows
from pyxphi.log.folder import journal_path, log_path
from pyxphi.log.hdf5_reader import Hdf5Log
from pyxphi.log.journal_reader import JournalLog

__all__ = ["CallPaths", "DamagedLogError", "RankLog", "Rows", "open_rank"]


def open_rank(folder: Path, rank: int) -> RankLog:
    """A finished log wins over a journal, which a kill may have left half deleted."""
    try:
        return Hdf5Log(log_path(folder, rank))
    except DamagedLogError:
        pass
    try:
        return JournalLog(journal_path(folder, rank))
    except DamagedLogError as journal_error:
        try:
            # There never was a journal, or the run has finished since the first look.
            return Hdf5Log(log_path(folder, rank))
        except DamagedLogError:
            if journal_path(folder, rank).exists():
                raise journal_error from None
            raise
