"""The procedure's formulas. The same ones serve one rank's amounts and their sums over ranks."""

from dataclasses import dataclass, replace

from pyxphi.analysis.figure import Figure, Unavailable, Value, first_known, ratio, total
from pyxphi.analysis.offloads import NO_COPIES
from pyxphi.analysis.procedure.amounts import NO_DEVICE_WORK, Amounts, Terms
from pyxphi.analysis.procedure.powers import Energies, StatePower

_NO_COMMUNICATION = Unavailable(
    "there was no communication", 'mark it with kind="halo" or "reduce"'
)
_NO_ENERGY = Unavailable("the sensors showed no energy", "run for longer")
_NO_WORK = Unavailable("no operations were declared or counted", "give regions flops=")
_NO_TRAFFIC = Unavailable("no bytes were declared or counted", "give regions bytes=")
_OVERLAP = Unavailable(
    "it comes out negative: the device worked while the host did something else",
    "use transfer_s, which is measured",
)


@dataclass(frozen=True)
class Rates:
    transfer_by_difference_s: Figure
    transfer_by_remainder_s: Figure
    bus_traffic_bytes: Figure
    bus_bandwidth_bytes_per_s: Figure
    host_memory_bandwidth_bytes_per_s: Figure
    device_memory_bandwidth_bytes_per_s: Figure
    vectorisation_intensity: Figure
    operations_per_cycle: Figure
    device_throughput_gflop_per_s: Figure


@dataclass(frozen=True)
class PerJoule:
    """Efficiencies, from the sensors' own totals and not from the means of samples."""

    energy_delay_product_j_s: Figure
    gflop_per_j: Figure
    mb_per_j: Figure
    device_gflop_per_j: Figure
    device_mb_per_j: Figure


@dataclass(frozen=True)
class Quantities:
    """All that the procedure gives for one rank, or for all together."""

    amounts: Amounts
    energies: Energies
    rates: Rates
    powers: list[StatePower]
    per_joule: PerJoule


def quantities_of(
    amounts: Amounts, terms: Terms, energies: Energies, powers: list[StatePower], window_s: float
) -> Quantities:
    # A sum over no offloads, or over no communication, is not a measurement of 0.
    if not amounts.offload_host_s.value:
        amounts = replace(
            amounts, device_memory_traffic_bytes=NO_DEVICE_WORK, device_work_gflop=NO_DEVICE_WORK
        )
    if not amounts.communication_s.value:
        amounts = replace(amounts, host_memory_traffic_bytes=_NO_COMMUNICATION)
    energy_j, device_j = energies.energy_j, energies.device_energy_j
    per_joule = PerJoule(
        energy_delay_product_j_s=energy_j * window_s,
        gflop_per_j=ratio(first_known(_NO_WORK, terms.flops) / 1e9, energy_j, _NO_ENERGY),
        mb_per_j=ratio(first_known(_NO_TRAFFIC, terms.bytes) / 1e6, energy_j, _NO_ENERGY),
        device_gflop_per_j=ratio(amounts.device_work_gflop, device_j, _NO_ENERGY),
        device_mb_per_j=ratio(amounts.device_memory_traffic_bytes / 1e6, device_j, _NO_ENERGY),
    )
    return Quantities(amounts, energies, _rates(amounts, terms), powers, per_joule)


def _rates(amounts: Amounts, terms: Terms) -> Rates:
    device_s, bus_bytes = (
        amounts.device_compute_s,
        amounts.bytes_to_device + amounts.bytes_from_device,
    )
    known_s = total([amounts.host_compute_s, amounts.communication_s, amounts.io_s, device_s])
    return Rates(
        transfer_by_difference_s=_not_negative(amounts.offload_host_s - device_s),
        transfer_by_remainder_s=_not_negative(terms.in_regions_s - known_s),
        bus_traffic_bytes=bus_bytes,
        bus_bandwidth_bytes_per_s=ratio(bus_bytes, amounts.transfer_s, NO_COPIES),
        host_memory_bandwidth_bytes_per_s=ratio(
            amounts.host_memory_traffic_bytes, terms.host_unhalted_s, _NO_COMMUNICATION
        ),
        device_memory_bandwidth_bytes_per_s=ratio(
            amounts.device_memory_traffic_bytes, terms.device_unhalted_s, NO_DEVICE_WORK
        ),
        vectorisation_intensity=ratio(terms.intensity_s, device_s, NO_DEVICE_WORK),
        operations_per_cycle=ratio(terms.operations_s, device_s, NO_DEVICE_WORK),
        device_throughput_gflop_per_s=ratio(amounts.device_work_gflop, device_s, NO_DEVICE_WORK),
    )


def _not_negative(time_s: Figure) -> Figure:
    if not time_s or time_s.value >= 0:
        return time_s
    return _OVERLAP if time_s.value < -1e-9 else Value(0.0, time_s.quality)
