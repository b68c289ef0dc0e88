"""The footprint of many runs together, such as those of a sweep."""

import os
from collections.abc import Sequence
from pathlib import Path

from pyxphi.analysis.footprint import Factors, Footprint, Usage, footprint_of
from pyxphi.analysis.logs import Map, RunLogs, analyse_folder, map_here
from pyxphi.analysis.results import Results
from pyxphi.errors import InputError, LogError
from pyxphi.log.folder import runs_under


def campaign_footprint(
    folders: Sequence[str | os.PathLike[str]], factors: Factors, map_: Map = map_here
) -> Footprint:
    """Adds up every run in or under the folders, once however often it is named or copied."""
    if not folders:
        raise InputError("name a run, a sweep, or a folder that holds some")
    usages: dict[object, Usage] = {}
    unreadable = []
    for run in dict.fromkeys(run for folder in folders for run in runs_under(Path(folder))):
        try:
            usage = analyse_folder(run, _usage, map_)
        except LogError as error:
            unreadable.append(str(error))
            continue
        # A copy that was made while the job ran is shorter than the run itself.
        same = usages.get(usage.identity, usage)
        usages[usage.identity] = max(same, usage, key=lambda it: it.window_s)
    if not usages:
        raise LogError(unreadable[0])
    return footprint_of(list(usages.values()), factors, unreadable)


def _usage(logs: RunLogs) -> Usage:
    return Results(logs).usage
