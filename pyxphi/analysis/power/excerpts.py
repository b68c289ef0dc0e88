"""How a run of any length is held in bounded memory: in full in excerpts, and as means between."""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import Floats, Ints

_EXCERPTS = 16


@dataclass(frozen=True)
class Excerpts:
    """Evenly spaced excerpts of a program that last `full_s` together, and `bins` bins between."""

    begin_s: float
    end_s: float
    full_s: float
    bins: int

    @property
    def bin_s(self) -> float:
        """The length of a bin. It is 0 where the excerpts are the whole program."""
        return max(self.end_s - self.begin_s - self.full_s, 0.0) / self.bins

    def bin_of(self, time_s: Floats) -> Ints:
        """The number of each moment's bin; -1 within an excerpt, and outside the program."""
        if not self.bin_s:
            return np.full(len(time_s), -1)
        stride, since_s = np.divmod(time_s - self.begin_s, (self.end_s - self.begin_s) / _EXCERPTS)
        within = (since_s - self.full_s / _EXCERPTS) // self.bin_s
        is_binned = (within >= 0) & (stride >= 0) & (stride < _EXCERPTS)
        return np.where(is_binned, stride * self.bins + within, -1).astype(np.int64)

    def cell_edges_ns(self, cell_s: float, cells_per_bin: int) -> Ints:
        """A grid with cells of about `cell_s` in the excerpts, and longer ones between them."""
        strides = _EXCERPTS if self.bin_s else 1
        stride_s = (self.end_s - self.begin_s) / strides
        full_s = min(self.full_s / strides, stride_s)
        fine_s = np.linspace(0, full_s, int(full_s / cell_s) + 1, endpoint=False)
        cells = self.bins * cells_per_bin // strides if self.bin_s else 0
        one_s = np.append(fine_s, np.linspace(full_s, stride_s, cells, endpoint=False))
        edges_s = np.append(
            self.begin_s + stride_s * np.arange(strides)[:, None] + one_s, self.end_s
        )
        edges_ns = np.round(edges_s * 1e9).astype(np.int64)
        return np.asarray(edges_ns[np.append(True, np.diff(edges_ns) > 0)])
