"""The words for each code of analysis/notes.py."""

import string
from collections.abc import Callable, Iterable
from typing import Any

from pyxphi.analysis.notes import Code, Note, some
from pyxphi.report.wording import without_arguments

_MOST_LISTED_RANKS = 8
_OPEN_REGIONS = "open regions are counted up to the last known moment."

# A field's format may be one of `_FORMATS`. A field that holds a note gives that note's words.
_WORDS = {
    Code.BAD_FILE: "{problem}.",
    Code.RANKS_MISSING: "The figures cover {read} of {size} ranks.",
    Code.KILLED: "The run was killed ({ranks:ranks}); " + _OPEN_REGIONS,
    Code.STILL_RUNNING: "The run is still running ({ranks:ranks}); " + _OPEN_REGIONS,
    Code.FAILED: "The program failed on {ranks:ranks}: {failure}.",
    Code.WRONG_LAUNCHER: "Wrong launcher: {problem}.",
    Code.RECORDING_PROBLEM: "On {ranks:ranks}: {problem}.",
    Code.REGIONS_DROPPED: "{count:,} regions were dropped, so figures that rest on them are too "
    "low.",
    Code.ROWS_DROPPED: "{count:,} rows of /{table} were dropped, so figures that rest on them are "
    "too low.",
    Code.PAUSED: "Recording was paused; regions that began meanwhile are left out.",
    Code.WALL_CLOCKS: "Nodes are aligned by their wall clocks, with no known error bound.",
    Code.DRIFT_UNCORRECTED: "Clocks were compared only at the start, so their drift is not "
    "corrected.",
    Code.SENSOR_GAPS: "The totals lack up to {time_s:.3g} s of readings from {sensors:some}; "
    "--show sensors lists the gaps.",
    Code.NO_HOST_SENSOR: "The totals lack the host, for which no sensor was chosen.",
    Code.UNREAD_ACCELERATORS: "The totals lack accelerators that could not be read: "
    "{sensors:some}.",
    Code.LACKING_SENSORS: "The totals lack {sensors:some}, for which no usable readings exist.",
    Code.UNREAD_SOCKETS: "The totals lack {count} CPU socket(s) of {nodes:some}, for which no "
    "sensor was found.",
    Code.UNMETERED_DEVICES: "The totals lack {devices:some} on {nodes:some}: the program used it, "
    "and no sensor measures it.",
    Code.SET_ASIDE: "{sensors:some} on {nodes:some} is set aside: {reason}.",
    Code.GPU_OF_MISSING_RANK: "The totals may lack a GPU that only a missing rank's log holds.",
    Code.POWER_MODELLED: "Host power on {nodes:some} is modelled from CPU time, in steps of "
    "{step_ms:.0f} ms; see `pyxphi doctor`.",
    Code.TOTALS_FITTED: "The window has many short pieces, so its totals are fitted.",
    Code.BELOW_RESOLUTION: "The window's pieces are too short for the resolution of "
    "{sensors:some}, so the totals include power from just outside them.",
    Code.SHARED_BOARD: "{sensors:some}: the job has only a die, a partition or a MIG instance. The "
    "board is counted whole, and other jobs may share it.",
    Code.HOST_IS_WHOLE_METER: "The host's figure is all that {sensors:some} measures, which may be "
    "more than it.",
    Code.HOST_IS_DIFFERENCE: "The host's figure is {sensors:some}: all that is not a measured "
    "accelerator.",
    Code.METER_DISAGREES: "{sensors:some}: power differs from the energy counter by up to "
    "{fraction:+.1%}.",
    Code.SENSOR_CLOCK: "The clock of {sensors:some} is aligned only to {error_ms:.1f} ms.",
    Code.BURSTS: "{sensors:some} printed several numbers at once, and only the first was used; "
    "make it print one number at a time, unbuffered.",
    Code.SENSOR_PROBLEM: "On {nodes:some}: {problem}.",
    Code.FEW_SAMPLES: "The {meter}'s mean {state} power rests on {count} sample(s); the procedure "
    "asks for more than {least}.",
    Code.SHORT_BASELINE: "The {meter}'s baseline power rests on {time_s:.2g} s; the procedure asks "
    "for {least_s:g} s.",
    Code.ENERGY_PARTIAL: "The energy totals are incomplete, and so are the figures made from them.",
    Code.DECLARED_COMMUNICATION: "Time in halo and reduce regions stands in for time in MPI.",
    Code.IDEAL_IS_SLOWER: "The ideal runtime exceeds the real one: the replay makes large sends "
    "and all collectives wait, and this MPI did not.",
    Code.RELAXED_CALLS: "{calls} calls would deadlock if large sends and all collectives waited. "
    "The replay lets them pass, as this MPI did.",
    Code.POLLING: "Rank {rank} spent {time_s:.3g} s between tests or probes that found nothing. "
    "That counts as useful, even if it only slept.",
    Code.ABSENT_RANKS: "{absent} of the {size} ranks never entered the region and count as idle.",
    Code.FORTRAN_BINDINGS: "Fortran MPI bindings were loaded whose calls may have gone unseen, and "
    "then count as useful.",
    Code.COUNTS_ESTIMATED: "Instructions and cycles are estimates, and so are the factors that "
    "follow from them.",
    Code.SAMPLER_PROBLEM: "{problem}",
    Code.FEW_RANKS_SAMPLED: "only {sampled} of {size} ranks were sampled on this event",
    Code.NO_SYMBOLS: "the log ends before native symbols and source text were stored; `pyxphi "
    "recover` adds them on the node that ran",
    Code.LOW_COVERAGE: "the samples cover {coverage:.0%} of the CPU time; the rest was paused, or "
    "in threads that block signals, or in loading a program and a thread's first 10 ms",
    Code.SHARED_NODE: "{sensors:some} is shared: it also measures other processes, which kept "
    "{cores:.1f} CPUs of {nodes:some} busy.",
    Code.SHARED_GPU: "{sensors:some} is shared: it also measures {count} other process(es) that "
    "computed on that GPU.",
    Code.OTHER_COMMUNICATION: "The ranks also talk through {libraries:some}. Waiting there is not "
    "seen, and counts as useful.",
    Code.CPU_STARVED: "{lack}",
    Code.STARVED_BY_AFFINITY: "{lack}: on {node}, the threads of {ranks:ranks} need {wanted:.1f} "
    "CPUs, and are bound to {count} (CPU {cpus})",
    Code.STARVED_BY_OWN_THREADS: "{lack}: on {node}, the job's threads need {wanted:.1f} CPUs, and "
    "there are {count}",
    Code.STARVED_BY_OTHERS: "{lack}: other processes kept {cores:.1f} CPUs of {node} busy",
    Code.STARVED_BY_HYPERVISOR: "{lack}: the hypervisor gave {node}'s CPUs to other machines",
    Code.HANG: "The log ends with ranks waiting in MPI: {places}",
    Code.LOAD_IMBALANCE: "Load balance{basis} {efficiency:percent}: rank {rank} spends "
    "{factor:times} the mean {place}{function}",
    Code.WITHOUT_FILES: " without the time in files",
    Code.STARTUP: "Starting the ranks and MPI takes {share:percent} of the time",
    Code.COMMUNICATION: "Communication efficiency {efficiency:percent}: even the busiest rank "
    "loses {time_s:.3g} s{place}",
    Code.SERIALISATION: "Serialisation efficiency {efficiency:percent}: even if messages took no "
    "time, ranks would wait{awaited}{place}",
    Code.EARLY_FINALIZE: "Serialisation efficiency {efficiency:percent}: rank {rank} waits for the "
    "others in MPI_Finalize, and only then works for {time_s:.3g} s",
    Code.WINDOW_LOCK: "Ranks are serialised on a window's lock: they wait {time_s:.3g} s in "
    "{function}{site}",
    Code.ONE_SIDED: "Ranks spend {time_s:.3g} s in {function}{site}, which waits for a lock, for "
    "its target to call MPI, or for data",
    Code.TRANSFER: "Transfer efficiency {efficiency:percent}: an ideal network would save "
    "{time_s:.3g} s{place}",
    Code.TRANSFER_WITHIN_NODE: "Transfer efficiency {efficiency:percent}: passing messages within "
    "a node takes {time_s:.3g} s{place}",
    Code.LOCK_CONTENTION: "Threads wait for locks and critical sections for {share:percent} of "
    "their time",
    Code.IDLE_THREADS: "Threads idle outside MPI for {share:percent} of their time",
    Code.SERIAL_CODE: "Threads idle for {share:percent} of their time, while one runs serial code",
    Code.THREAD_IMBALANCE: "Threads lose {share:percent} of their time inside parallel regions, to "
    "waiting",
    Code.IDLE_DEVICE: "Device orchestration {efficiency:percent}: even the busiest device has no "
    "work for {time_s:.3g} s",
    Code.OTHERWISE_IDLE_DEVICE: "Even the busiest GPU is idle for {time_s:.3g} s before its first "
    "kernel, after its last, or while its work waits for other work",
    Code.GPU_WAITING: "The GPU ({device}) waits for the host for {share:percent} of the "
    "time{place}",
    Code.LAUNCH_BOUND: "The GPU ({device}) waits for launches for {share:percent} of the time, in "
    "{gaps:,} short gaps{place}",
    Code.EXPOSED_COPIES: "Device communication {efficiency:percent}: copies that no kernel hides "
    "take {time_s:.3g} s{place}",
    Code.DEVICE_IMBALANCE: "Device load balance {efficiency:percent}: {device} on {node} computes "
    "for {factor:times} the mean",
    Code.IO: "Input and output take {share:percent} of the time{place}{on}",
    Code.DECLARED_TRANSFERS: "Declared transfers take {share:percent} of the time{place}",
    Code.IN_REGION: "in {region}",
    Code.OUTSIDE_MPI: "outside MPI",
    Code.OUTSIDE_MPI_AND_REGIONS: "outside MPI and all regions",
    Code.MOSTLY_IN: ", most of all in {region}",
    Code.MOSTLY_IN_FUNCTION: ", most of all in {function:function}",
    Code.COSTLIEST_CALL: "; the costliest call is {function}{site}",
    Code.MOST_AWAITED: ", longest for rank {rank}",
    Code.CALLED_FROM: " from {site:function}",
    Code.EXCESS_IN: "; its excess is in {functions:calls}",
    Code.WORST_RANK: "; on rank {rank}, {share:percent}",
    Code.LACK_OF_CPU: "For {share:percent} of the time, {ranks:ranks} waited for a CPU",
    Code.STANDS_IN: "{ranks:ranks} for {time_s:.3g} s in {function}{site}{region}{more}",
    Code.STANDS_OUTSIDE: "{ranks:ranks} outside MPI{region}{more}",
    Code.WITHIN_REGION: " (region {region})",
    Code.AND_ALSO: "; {clause}",
    Code.MORE_PLACES: "others in {count} more places",
    Code.UNCHECKED_RESOURCES: "Not analysed: lack of CPU, and files outside MPI, since {why}.",
    Code.UNCHECKED_RANKS: "Not analysed: how the ranks wait for each other, since {why}.",
    Code.UNCHECKED_THREADS: "Not analysed: how the threads wait for each other, since {why}.",
    Code.UNCHECKED_DEVICES: "Not analysed: how busy the devices are, since {why}.",
    Code.UNCHECKED_SLEEP: "Not analysed: why {ranks:ranks} slept outside MPI for {share:percent} "
    "of the time or more. Timers, locks, pipes and sockets are not traced.",
}

# What to try, for each wording of a finding.
_REMEDIES = {
    Code.CPU_STARVED: "Look for a CPU quota, as a container may have, and for threads that the "
    "scheduler put on one CPU. Then measure again.",
    Code.STARVED_BY_AFFINITY: "Give each thread a CPU of its own: see taskset, the launcher's "
    "binding, --cpus-per-task and OMP_NUM_THREADS. Then measure again.",
    Code.STARVED_BY_OWN_THREADS: "Start fewer ranks on a node, or lower OMP_NUM_THREADS. Then "
    "measure again.",
    Code.STARVED_BY_OTHERS: "Measure again on a node of your own, as `srun --exclusive` gives.",
    Code.STARVED_BY_HYPERVISOR: "Measure again on a machine whose CPUs are its own.",
    Code.HANG: "If all wait, check that each receive has its send, and that all ranks call the "
    "same collectives. Otherwise look at the ranks outside MPI.",
    Code.LOAD_IMBALANCE: "Divide that work more evenly among the ranks.",
    Code.STARTUP: "Run for longer, or leave the start out with --region.",
    Code.COMMUNICATION: "Communicate less often, or overlap it with work.",
    Code.SERIALISATION: "Break the chain in which ranks wait for each other's results, or balance "
    "each step by itself.",
    Code.EARLY_FINALIZE: "Do that work before MPI_Finalize.",
    Code.WINDOW_LOCK: "Hold the lock only while accessing the window, or take it shared.",
    Code.ONE_SIDED: "Hold locks for a shorter time, flush less often, or switch on the MPI's "
    "asynchronous progress.",
    Code.TRANSFER: "Send fewer or smaller messages, overlap them with work, or put ranks that talk "
    "on one node.",
    Code.TRANSFER_WITHIN_NODE: "Send fewer or smaller messages, or share the data through threads "
    "or a shared window.",
    Code.IDLE_THREADS: "Parallelise more of the work, or use fewer threads.",
    Code.SERIAL_CODE: "Parallelise the code between the regions, or use fewer threads and more "
    "ranks.",
    Code.THREAD_IMBALANCE: "Try schedule(dynamic), do less in single sections, and merge regions "
    "that are very short.",
    Code.LOCK_CONTENTION: "Use a reduction or atomic updates, or do less while holding the lock.",
    Code.IDLE_DEVICE: "Offload more of the work, or launch the next kernel before the last ends.",
    Code.OTHERWISE_IDLE_DEVICE: "Shorten the start and the end, or look at the main loop alone "
    "with --region.",
    Code.GPU_WAITING: "Launch the next kernels before the host's work, synchronise less, or move "
    "that work to the GPU.",
    Code.LAUNCH_BOUND: "Fuse the kernels, give each more work, or launch them as a CUDA graph.",
    Code.EXPOSED_COPIES: "Keep the data on the device, or copy on a stream of its own.",
    Code.DEVICE_IMBALANCE: "Divide the work more evenly among the devices.",
    Code.IO: "Read and write less often and in larger pieces, on all ranks, or beside the work.",
    Code.DECLARED_TRANSFERS: "Move less data, or overlap the transfers with work.",
}


def _ranks(numbers: list[int]) -> str:
    if len(numbers) > _MOST_LISTED_RANKS:
        return f"{len(numbers)} ranks"
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


_FORMATS: dict[str, Callable[[Any], str]] = {
    "ranks": _ranks,
    "some": some,
    "function": without_arguments,
    "calls": lambda names: ", called from ".join(map(without_arguments, reversed(names))),
    "percent": lambda fraction: f"{100 * fraction:.0f} %",
    "times": lambda factor: f"{factor:.{1 if factor >= 1.15 else 2}f} times",
}


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None or isinstance(value, Note):
            return worded(value) if value else ""
        return (
            _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
        )


def worded(note: Note) -> str:
    return _Formatter().vformat(_WORDS[note.code], (), note.data)


def remedy_for(finding: Note) -> str:
    return _REMEDIES[finding.code]


def sentences(notes: Iterable[Note]) -> list[str]:
    return [worded(note) for note in notes]
