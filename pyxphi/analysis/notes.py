"""Remarks on results, as a code with its data. report/sentences.py has the words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TypeAlias


class Code(StrEnum):
    # The run as a whole
    BAD_FILE = auto()
    RANKS_MISSING = auto()
    KILLED = auto()
    STILL_RUNNING = auto()
    FAILED = auto()
    WRONG_LAUNCHER = auto()
    RECORDING_PROBLEM = auto()
    REGIONS_DROPPED = auto()
    ROWS_DROPPED = auto()
    PAUSED = auto()
    WALL_CLOCKS = auto()
    DRIFT_UNCORRECTED = auto()
    # What the energy totals lack
    SENSOR_GAPS = auto()
    NO_HOST_SENSOR = auto()
    LACKING_SENSORS = auto()
    UNREAD_SOCKETS = auto()
    UNREAD_ACCELERATORS = auto()
    UNMETERED_DEVICES = auto()
    GPU_OF_MISSING_RANK = auto()
    # The sensors
    SET_ASIDE = auto()
    POWER_MODELLED = auto()
    TOTALS_FITTED = auto()
    BELOW_RESOLUTION = auto()
    SHARED_BOARD = auto()
    HOST_IS_WHOLE_METER = auto()
    HOST_IS_DIFFERENCE = auto()
    METER_DISAGREES = auto()
    SENSOR_CLOCK = auto()
    BURSTS = auto()
    SENSOR_PROBLEM = auto()
    SHARED_NODE = auto()
    SHARED_GPU = auto()
    # The procedure
    FEW_SAMPLES = auto()
    SHORT_BASELINE = auto()
    ENERGY_PARTIAL = auto()
    # The efficiencies
    DECLARED_COMMUNICATION = auto()
    IDEAL_IS_SLOWER = auto()
    RELAXED_CALLS = auto()
    POLLING = auto()
    ABSENT_RANKS = auto()
    FORTRAN_BINDINGS = auto()
    COUNTS_ESTIMATED = auto()
    OTHER_COMMUNICATION = auto()
    # The sampled profile
    SAMPLER_PROBLEM = auto()
    FEW_RANKS_SAMPLED = auto()
    NO_SYMBOLS = auto()
    LOW_COVERAGE = auto()
    # Findings
    CPU_STARVED = auto()
    STARVED_BY_AFFINITY = auto()
    STARVED_BY_OWN_THREADS = auto()
    STARVED_BY_OTHERS = auto()
    STARVED_BY_HYPERVISOR = auto()
    HANG = auto()
    LOAD_IMBALANCE = auto()
    WITHOUT_FILES = auto()
    STARTUP = auto()
    COMMUNICATION = auto()
    SERIALISATION = auto()
    EARLY_FINALIZE = auto()
    WINDOW_LOCK = auto()
    ONE_SIDED = auto()
    TRANSFER = auto()
    TRANSFER_WITHIN_NODE = auto()
    IDLE_THREADS = auto()
    SERIAL_CODE = auto()
    THREAD_IMBALANCE = auto()
    LOCK_CONTENTION = auto()
    IDLE_DEVICE = auto()
    OTHERWISE_IDLE_DEVICE = auto()
    GPU_WAITING = auto()
    LAUNCH_BOUND = auto()
    EXPOSED_COPIES = auto()
    DEVICE_IMBALANCE = auto()
    IO = auto()
    DECLARED_TRANSFERS = auto()
    # Clauses of findings
    IN_REGION = auto()
    OUTSIDE_MPI = auto()
    OUTSIDE_MPI_AND_REGIONS = auto()
    MOSTLY_IN = auto()
    MOSTLY_IN_FUNCTION = auto()
    COSTLIEST_CALL = auto()
    MOST_AWAITED = auto()
    CALLED_FROM = auto()
    EXCESS_IN = auto()
    WORST_RANK = auto()
    LACK_OF_CPU = auto()
    STANDS_IN = auto()
    STANDS_OUTSIDE = auto()
    WITHIN_REGION = auto()
    AND_ALSO = auto()
    MORE_PLACES = auto()
    # What findings could not look into
    UNCHECKED_RESOURCES = auto()
    UNCHECKED_RANKS = auto()
    UNCHECKED_THREADS = auto()
    UNCHECKED_DEVICES = auto()
    UNCHECKED_SLEEP = auto()


Datum: TypeAlias = "float | str | list[str] | list[int] | Note | None"


@dataclass(frozen=True)
class Note:
    code: Code
    data: Mapping[str, Datum]


def note(code: Code, /, **data: Datum) -> Note:
    return Note(code, data)


def distinct(names: Iterable[str]) -> list[str]:
    """Returns each name once, in an order that does not depend on that of ranks or nodes."""
    return sorted(set(names))


def some(names: Sequence[str], most: int = 3) -> str:
    """Lists the first few names, and counts the rest."""
    more = len(names) - most
    return ", ".join(names[:most]) + f" and {more:,} more" * (more > 0)
