"""Loads and steers the OMPT tool of cython/tools/ompt/."""

import ctypes
import os

from pyxphi import lib

SAW_KERNEL, SAW_COPY = 1, 2


class Totals(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("kernel_ns", "bytes_to_device", "bytes_from_device", "device", "deferred")
    )


class Tool:
    """OpenMP looks for a tool once, when it starts; this one then stays for the process's life."""

    def __init__(self) -> None:
        # Its calls are short, and giving up the GIL for each would cost more than they do.
        self._library = library = ctypes.PyDLL(str(lib.FOLDER / "libxphi_ompt.so"), os.RTLD_GLOBAL)
        library.xphi_openmp_next_tag.restype = ctypes.c_long
        self.switch = library.xphi_openmp_switch
        self.next_tag = library.xphi_openmp_next_tag
        self.flush = library.xphi_openmp_flush
        self.device_count = library.xphi_openmp_device_count

    def take_totals(self) -> Totals:
        """What this thread's offloads have done since the last call."""
        totals = Totals()
        self._library.xphi_openmp_take_totals(ctypes.byref(totals))
        return totals
