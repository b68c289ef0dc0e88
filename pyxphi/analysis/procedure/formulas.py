"""The procedure's formulas. The same ones serve one rank's amounts and their sums over ranks."""

from pyxphi.analysis.procedure.quantities import (
    Missing,
    Quantities,
    Quantity,
    first_known,
    product,
    ratio,
    total,
)

_HZ_PER_GHZ = 1e9
_NO_DEVICE_WORK = Missing("nothing was offloaded", "mark the device's work with pyxphi.offload")
_NO_COMMUNICATION = Missing("there was no communication", 'mark it with kind="halo" or "reduce"')
_NO_COPIES = Missing("no time was spent on copies", "time the copies with pyxphi.transfer")
_NO_ENERGY = Missing("the sensors showed no energy", "run for longer")


def rank_amounts(amounts: Quantities, given: Quantities) -> Quantities:
    """What depends on one rank's own hardware, and adds up over ranks once it is worked out."""
    # A clock that is not given is the mean one: cycles over the time in which they were counted.
    counted_s = first_known(product(amounts["host_cpu_time_ns"], 1e-9), amounts["communication_s"])
    host_unhalted_s = first_known(_unhalted_s("host", amounts, given), counted_s)
    intensity = first_known(given["vectorisation_intensity"], _measured_intensity(amounts))
    operations = first_known(
        given["operations_per_cycle"], _measured_operations(amounts, intensity)
    )
    cores, frequency_ghz = given["device_cores"], given["device_frequency_ghz"]
    throughput = product(cores, intensity, operations, frequency_ghz)
    device_s = amounts["device_compute_s"]
    return {
        "host_unhalted_s": host_unhalted_s,
        "device_unhalted_s": _unhalted_s("device", amounts, given),
        "device_work_gflop": product(throughput, device_s) if device_s else 0.0,
        # Weighted by the device's time, so that their sums give means over the ranks.
        "intensity_s": product(intensity, device_s) if device_s else 0.0,
        "operations_s": product(operations, device_s) if device_s else 0.0,
    }


def _unhalted_s(side: str, amounts: Quantities, given: Quantities) -> Quantity:
    cycles = amounts[f"{side}_cycles"]
    frequency_hz = product(given[f"{side}_frequency_ghz"], _HZ_PER_GHZ)
    return ratio(cycles, frequency_hz, _NO_DEVICE_WORK) if cycles else 0.0


def _measured_intensity(amounts: Quantities) -> Quantity:
    elements, instructions = (
        amounts["device_vector_elements"],
        amounts["device_vector_instructions"],
    )
    return ratio(elements, instructions, _NO_DEVICE_WORK)


def _measured_operations(amounts: Quantities, intensity: Quantity) -> Quantity:
    """Per cycle and vector lane. Without a count of operations, an instruction is taken as one."""
    per_lane = ratio(amounts["device_flops"], intensity, _NO_DEVICE_WORK)
    operations = first_known(per_lane, amounts["device_vector_instructions"])
    return ratio(operations, amounts["device_cycles"], _NO_DEVICE_WORK)


def without_empty_sums(amounts: Quantities) -> Quantities:
    """A sum over no offloads, or over no communication, is not a measurement of 0."""
    empty: Quantities = {}
    if not amounts["offload_host_s"]:
        names = ("device_memory_traffic_bytes", "device_work_gflop")
        empty |= dict.fromkeys(names, _NO_DEVICE_WORK)
    if not amounts["communication_s"]:
        empty["host_memory_traffic_bytes"] = _NO_COMMUNICATION
    return amounts | empty


def rates(amounts: Quantities) -> Quantities:
    device_s = amounts["device_compute_s"]
    bus_bytes = total([amounts["bytes_to_device"], amounts["bytes_from_device"]])
    return {
        "transfer_by_difference_s": _what_is_left(amounts, "offload_host_s", "device_compute_s"),
        "transfer_by_remainder_s": _what_is_left(
            amounts, "in_regions_s", "host_compute_s", "communication_s", "io_s", "device_compute_s"
        ),
        "bus_traffic_bytes": bus_bytes,
        "bus_bandwidth_bytes_per_s": ratio(bus_bytes, amounts["transfer_s"], _NO_COPIES),
        "host_memory_bandwidth_bytes_per_s": ratio(
            amounts["host_memory_traffic_bytes"], amounts["host_unhalted_s"], _NO_COMMUNICATION
        ),
        "device_memory_bandwidth_bytes_per_s": ratio(
            amounts["device_memory_traffic_bytes"], amounts["device_unhalted_s"], _NO_DEVICE_WORK
        ),
        "vectorisation_intensity": ratio(amounts["intensity_s"], device_s, _NO_DEVICE_WORK),
        "operations_per_cycle": ratio(amounts["operations_s"], device_s, _NO_DEVICE_WORK),
        "device_throughput_gflop_per_s": ratio(
            amounts["device_work_gflop"], device_s, _NO_DEVICE_WORK
        ),
    }


def _what_is_left(amounts: Quantities, whole: str, *parts: str) -> Quantity:
    left_s = total([amounts[whole], *(product(amounts[part], -1) for part in parts)])
    if isinstance(left_s, Missing):
        return left_s
    if left_s < -1e-9:
        return Missing(
            "it comes out negative: the device worked while the host did something else",
            "use transfer_s, which is measured",
        )
    return max(left_s, 0.0)


def efficiencies(amounts: Quantities, window_s: float) -> Quantities:
    """Of the sensors' own totals, not of the means of samples."""
    energy_j, device_j = amounts["energy_j"], amounts["device_energy_j"]
    device_mb = product(amounts["device_memory_traffic_bytes"], 1e-6)
    return {
        "energy_delay_product_j_s": product(energy_j, window_s),
        "gflop_per_j": ratio(amounts["work_gflop"], energy_j, _NO_ENERGY),
        "mb_per_j": ratio(product(amounts["traffic_bytes"], 1e-6), energy_j, _NO_ENERGY),
        "device_gflop_per_j": ratio(amounts["device_work_gflop"], device_j, _NO_ENERGY),
        "device_mb_per_j": ratio(device_mb, device_j, _NO_ENERGY),
    }
