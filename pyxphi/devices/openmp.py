"""Loads and steers the OMPT tool of cython/shims/openmp/."""

import ctypes
import importlib.util
import os

from pyxphi.errors import UnavailableError

SAW_KERNEL, SAW_COPY = 1, 2


class Totals(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("kernel_ns", "bytes_to_device", "bytes_from_device", "device", "deferred")
    )


def _path_of(module: str) -> str:
    found = importlib.util.find_spec(f"pyxphi.devices.{module}")
    if found is None or found.origin is None:
        raise UnavailableError("the OpenMP tool was not built", "install pyxphi again")
    return found.origin


class Tool:
    """OpenMP looks for a tool once, when it starts; this one then stays for the process's life."""

    def __init__(self) -> None:
        # Its calls are short, and giving up the GIL for each would cost more than they do.
        self._library = library = ctypes.PyDLL(_path_of("_openmp_tool"), os.RTLD_GLOBAL)
        library.xphi_openmp_set_alias(os.fsencode(_path_of("_libomp_alias")))
        library.xphi_openmp_attach.argtypes = (*[ctypes.c_void_p] * 3, ctypes.c_int)
        library.xphi_openmp_next_tag.restype = ctypes.c_long
        self.switch = library.xphi_openmp_switch
        self.next_tag = library.xphi_openmp_next_tag
        self.device_count = library.xphi_openmp_device_count
        self.forget = library.xphi_openmp_forget

    def attach(self, work_table: int, names_table: int, paused: int, report_level: int) -> None:
        """The first three are addresses."""
        self._library.xphi_openmp_attach(work_table, names_table, paused, report_level)

    def take_totals(self) -> Totals:
        """What this thread's offloads have done since the last call."""
        totals = Totals()
        self._library.xphi_openmp_take_totals(ctypes.byref(totals))
        return totals
