"""All that can be said of one window of a run. Each result is computed when it is first needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pyxphi.analysis import kernels, offloads, overview, profile, roofline
from pyxphi.analysis.counters.by_region import RankCounts, counts_by_rank
from pyxphi.analysis.counters.summary import Counters, counters_of
from pyxphi.analysis.energy.balance import Balance
from pyxphi.analysis.energy.by_function import attribute_functions
from pyxphi.analysis.energy.by_kernel import KernelEnergy, attribute_kernels
from pyxphi.analysis.energy.by_node import RunEnergy, attribute_run
from pyxphi.analysis.energy.summary import Energy
from pyxphi.analysis.energy.totals import Totals, energy_totals
from pyxphi.analysis.figure import Figure, Unavailable
from pyxphi.analysis.findings.loss import Evidence
from pyxphi.analysis.findings.ranking import Finding, findings_of
from pyxphi.analysis.findings.unchecked import unchecked_causes
from pyxphi.analysis.footprint import Factors, Footprint, Usage, footprint_of, usage_of
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import MpiActivity, mpi_activity
from pyxphi.analysis.mpi.breakdown import Breakdown, breakdown_of
from pyxphi.analysis.mpi.replay import Replay, replay_of
from pyxphi.analysis.mpi.trace import MpiTrace, trace_of
from pyxphi.analysis.notes import Note
from pyxphi.analysis.pop.efficiencies import Pop, pop_of
from pyxphi.analysis.procedure.summary import Procedure, procedure_of
from pyxphi.analysis.resources.of_rank import RankUse
from pyxphi.analysis.resources.summary import Resources, resources_of, use_by_rank
from pyxphi.analysis.samples.of_run import RunSamples, samples_of
from pyxphi.analysis.samples.shares import SampledProfile, sampled_profile
from pyxphi.analysis.window import RunInWindow, run_in_window


@dataclass(frozen=True, eq=False)
class Results:
    logs: RunLogs
    region: str | None = None  # the window is the time inside it, or else the whole program
    given: Mapping[str, float] = field(default_factory=dict)  # see procedure/given.py
    will_replay: bool = field(default=False, kw_only=True)  # so it may overlap the sensors' fits
    factors: Factors = field(default=Factors(), kw_only=True)

    @cached_property
    def run(self) -> RunInWindow:
        return run_in_window(self.logs, self.region)

    @cached_property
    def whole_program(self) -> "Results":
        return self if self.region is None else Results(self.logs)

    @cached_property
    def overview(self) -> overview.Overview:
        return overview.overview_of(self.run)

    @cached_property
    def regions(self) -> dict[str, profile.Region]:
        return profile.flat_profile(self.run)

    @cached_property
    def call_edges(self) -> dict[profile.CallEdge, profile.Times]:
        return profile.call_edges(self.run)

    @cached_property
    def region_tree(self) -> profile.RegionTree:
        return profile.region_tree(self.run)

    @cached_property
    def offloads(self) -> offloads.Offloads:
        return offloads.offloads_of(self.run)

    @cached_property
    def kernels(self) -> kernels.Kernels:
        return kernels.kernels_of(self.run)

    @cached_property
    def counts_by_rank(self) -> list[RankCounts]:
        return counts_by_rank(self.run)

    @cached_property
    def counters(self) -> Counters:
        return counters_of(self.run, self.counts_by_rank)

    @cached_property
    def roofline(self) -> roofline.Roofline:
        return roofline.roofline_of(self.run, self.offloads, self.counters)

    @cached_property
    def sampled_stacks(self) -> RunSamples:
        return samples_of(self.run)

    @cached_property
    def samples(self) -> SampledProfile:
        return sampled_profile(self.run, self.sampled_stacks)

    @cached_property
    def uses(self) -> dict[int, RankUse]:
        return use_by_rank(self.run)

    @cached_property
    def resources(self) -> Resources:
        """Those of the whole program, since its readings are too rare for a region."""
        return resources_of(self.whole_program.run, self.whole_program.uses)

    @cached_property
    def attribution(self) -> RunEnergy:
        return attribute_run(self.run, self._replay_ahead if self.will_replay else None)

    def _replay_ahead(self) -> object:
        return self.replay and self.breakdown

    @cached_property
    def energy_totals(self) -> Totals:
        return energy_totals(self.run, self.attribution, self.resources.nodes)

    @cached_property
    def energy(self) -> Energy:
        return Energy(self.energy_totals, self.attribution)

    @cached_property
    def usage(self) -> Usage:
        return usage_of(self.run, self.energy_totals, self.attribution)

    @cached_property
    def footprint(self) -> Footprint:
        return footprint_of([self.usage], self.factors)

    @cached_property
    def function_energy(self) -> Mapping[str, Balance]:
        """The joules by sampled function of each scope, as `Energy.balances` has them by region."""
        if not (self.sampled_stacks.is_time and self.energy.scopes):
            return {}
        named = attribute_functions(self.run, self.sampled_stacks, self.attribution)
        return self.energy.balances_of(named)

    @cached_property
    def kernel_energy(self) -> KernelEnergy:
        return attribute_kernels(self.run, self.kernels)

    @cached_property
    def energy_per_atom_step_j(self) -> Figure:
        """The energy of the whole main loop, whatever the window, over its atom-steps."""
        if not (atom_steps := self.overview.atom_steps):
            return atom_steps
        loop = self if self.region == overview.LOOP else Results(self.logs, overview.LOOP)
        return loop.energy_totals.total_j / atom_steps

    @cached_property
    def procedure(self) -> Procedure:
        return self.procedure_given(self.given)

    def procedure_given(self, given: Mapping[str, float]) -> Procedure:
        parts = self.offloads, self.counts_by_rank, self.energy, self.energy_per_atom_step_j
        return procedure_of(self.run, *parts, given)

    @cached_property
    def trace(self) -> MpiTrace | Unavailable:
        return trace_of(self.logs)

    @cached_property
    def replay(self) -> Replay | Unavailable:
        """The one analysis that needs all ranks in one process."""
        return replay_of(self.run, lambda: self.trace)

    @cached_property
    def breakdown(self) -> Breakdown:
        return breakdown_of(self.run, self.replay)

    @cached_property
    def pop(self) -> Pop:
        return pop_of(self.run, self.breakdown)

    @cached_property
    def mpi(self) -> MpiActivity:
        return mpi_activity(self.run, self.breakdown)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self._evidence, self.energy_totals, lambda: self.kernel_energy)

    @cached_property
    def unchecked(self) -> list[Note]:
        return list(unchecked_causes(self._evidence))

    @cached_property
    def _evidence(self) -> Evidence:
        of_ranks = self.breakdown, self.pop, self.mpi, self.uses, self.resources
        sampled = self.sampled_stacks, self.samples.mpi_call_sites
        return Evidence(self.run, self.regions, self.offloads, *of_ranks, *sampled)
