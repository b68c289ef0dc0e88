"""Numbers call paths and names threads for the native recorder, once each."""

import itertools
import sys
import threading

from pyxphi.log.journal import Journal
from pyxphi.log.tables.regions import KINDS, NO_PATH
from pyxphi.notices import warn_once
from pyxphi.recording._recorder import Region

MOST_PATHS = 1_000_000


class Registry:
    """Its methods run on the program's threads, several at a time, and take no lock."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._paths: dict[tuple[int, str, str, bool], int] = {}
        self._kinds = {NO_PATH: KINDS[0]}
        self._numbers = itertools.count(1)

    def path_of(self, parent: int, region: Region) -> int:
        key = (parent, region.name, region.kind or self._kinds[parent], region.is_offload)
        if key in self._paths:
            return self._paths[key]
        path = next(self._numbers)
        if path > MOST_PATHS:
            warn_once(
                "paths",
                f"regions were nested or named in over {MOST_PATHS:,} ways; those in new places "
                "are dropped and counted. Keep counters and ids out of region names",
            )
            return NO_PATH
        self._kinds[path] = key[2]
        self._journal.add_path(path, *key)
        return self._paths.setdefault(key, path)

    def add_thread(self, number: int, is_task: bool) -> None:
        # Not current_thread(), which would register a foreign thread with `threading`.
        thread = vars(threading)["_active"].get(threading.get_ident())
        name = "asyncio task" if is_task else getattr(thread, "name", "thread")
        self._journal.add_thread(number, name, threading.get_native_id(), is_task)

    def current_task(self) -> object | None:
        asyncio = sys.modules.get("asyncio")
        try:
            return asyncio and asyncio.current_task()
        except (AttributeError, RuntimeError):  # still being imported, or no loop is running
            return None
