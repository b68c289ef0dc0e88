"""What each kind of finding is made from, and what it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyxphi.analysis.mpi.activity import MpiActivity
from pyxphi.analysis.mpi.breakdown import Breakdown
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.offloads import Offloads
from pyxphi.analysis.pop.efficiencies import Pop
from pyxphi.analysis.profile import OUTSIDE_REGIONS, Region
from pyxphi.analysis.resources.of_rank import RankUse
from pyxphi.analysis.resources.summary import Resources
from pyxphi.analysis.samples.of_run import RunSamples
from pyxphi.analysis.samples.shares import CallSite
from pyxphi.analysis.samples.stacks import Place
from pyxphi.analysis.window import RunInWindow

SMALLEST_LOSS = 0.05  # a quiet machine's jitter alone costs ranks in lockstep a few per cent


@dataclass(frozen=True)
class Evidence:
    """The results of one window that findings rest on."""

    run: RunInWindow
    regions: Mapping[str, Region]
    offloads: Offloads
    breakdown: Breakdown
    pop: Pop
    mpi: MpiActivity
    uses: Mapping[int, RankUse]
    resources: Resources  # of the whole program
    samples: RunSamples
    call_sites: list[CallSite]


class Loss(NamedTuple):
    time_s: float  # on the mean rank, thread or device
    section: str  # of the report
    note: Note


def mostly_in(seconds: Mapping[str, float]) -> Note | None:
    name = max(seconds, key=seconds.__getitem__, default=OUTSIDE_REGIONS)
    is_named = name != OUTSIDE_REGIONS and seconds[name] > 0
    return note(Code.MOSTLY_IN, region=name) if is_named else None


def called_from(place: Place | None) -> Note | None:
    if place is None:
        return None
    site = f"{place.file_name}:{place.line}" if place.line else place.function
    return note(Code.CALLED_FROM, site=site)
