"""Finds the values that a quick counter showed late, as it does when the node stalls.

Such a value takes joules from the row before it and gives them to the next. A few would outweigh
thousands of good rows in a least-squares fit. Joining the two rows mends that and loses no joule.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.regression import Regression
from pyxphi.analysis.energy.response import Response
from pyxphi.analysis.power.thinning import thinned

_NEIGHBOURS = 3  # on either side, and so the most late values in a row that are found
_FEWEST_READINGS = 100
_USUAL_DIPS = 4  # a late value dips by more than this many upper quartiles


def without_late_values(regression: Regression, nominal: Response) -> Readings:
    readings = regression.readings
    is_quick = readings.is_counter and readings.update_s < readings.spacing_s / 2
    if not is_quick or len(readings) < _FEWEST_READINGS:
        return readings
    # The counter's lead over the model at each row's end. An error of the model makes a slope or a
    # step in it, both of which a running median follows. A late value makes a dip.
    lead_j = np.cumsum(regression.residual_w(regression.fit(nominal)) * readings.length_s)
    nearby_j = sliding_window_view(np.pad(lead_j, _NEIGHBOURS, mode="edge"), 2 * _NEIGHBOURS + 1)
    dip_j = np.sort(nearby_j, axis=1)[:, _NEIGHBOURS] - lead_j
    usual_j = float(np.quantile(np.abs(thinned(dip_j)), 0.75))
    is_late = dip_j > max(_USUAL_DIPS * usual_j, readings.update_s * readings.peak_w)
    return readings.joined(is_late[:-1]) if is_late.any() else readings
