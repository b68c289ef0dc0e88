"""What the numbers in a trace mean: Extrae's conventions, and the .pcf and .row files."""

import re
from pathlib import Path

RUNNING = 1
POINT_TO_POINT, COLLECTIVE, OTHER_MPI, ONE_SIDED, MPI_IO = range(50000001, 50000006)
MPI_TYPES = (POINT_TO_POINT, COLLECTIVE, OTHER_MPI, ONE_SIDED, MPI_IO)
SENT_BYTES, RECEIVED_BYTES, IS_ROOT, COMMUNICATOR = range(50100001, 50100005)
COUNTERS = {"instructions": 42000050, "cycles": 42000059}
PARALLEL_REGION = 60000001
USER_FUNCTION = 60000019
WANTED_TYPES = (
    *MPI_TYPES,
    *COUNTERS.values(),
    *(SENT_BYTES, RECEIVED_BYTES, IS_ROOT, COMMUNICATOR, PARALLEL_REGION, USER_FUNCTION),
)

# Extrae numbers its MPI functions alike in every trace, so these serve where the .pcf is missing.
_USUAL_FUNCTIONS = {
    1: "Send", 2: "Recv", 3: "Isend", 4: "Irecv", 5: "Wait", 6: "Waitall", 7: "Bcast",
    8: "Barrier", 9: "Reduce", 10: "Allreduce", 19: "Comm_rank", 20: "Comm_size", 22: "Comm_dup",
    25: "Comm_free", 31: "Init", 32: "Finalize", 41: "Sendrecv", 43: "Cart_create",
}  # fmt: skip
_NUMBER_AND_TEXT = re.compile(r"\s*(\d+)\s+(.*\S)")


class Labels:
    def __init__(self, trace: Path) -> None:
        stem = re.sub(r"(\.prv)?(\.gz)?$", "", trace.name, count=1, flags=re.IGNORECASE)
        self._values = _read_event_values(_lines_of(trace.with_name(f"{stem}.pcf")))
        self._nodes = _read_node_names(_lines_of(trace.with_name(f"{stem}.row")))

    def mpi_function(self, event_type: int, value: int) -> str:
        named = self._values.get((event_type, value), "").split(" ")[0]
        if named.startswith("MPI_"):
            return named
        return f"MPI_{_USUAL_FUNCTIONS.get(value, f'function_{value}')}"

    def user_function(self, value: int) -> str:
        """A shortened name is followed by the whole one in brackets."""
        label = self._values.get((USER_FUNCTION, value), f"function {value}")
        return label.partition(" [")[2].removesuffix("]") or label

    def node(self, number: int) -> str:
        return self._nodes[number - 1] if 1 <= number <= len(self._nodes) else f"node{number}"


def _lines_of(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return []


def _read_event_values(lines: list[str]) -> dict[tuple[int, int], str]:
    values: dict[tuple[int, int], str] = {}
    section = ""
    types: list[int] = []
    for line in lines:
        match = _NUMBER_AND_TEXT.match(line)
        if not match:
            section = line.strip() or section
            if line.strip() == "EVENT_TYPE":
                types = []
        elif section == "EVENT_TYPE" and (typed := _NUMBER_AND_TEXT.match(match[2])):
            if int(typed[1]) in WANTED_TYPES:
                types.append(int(typed[1]))
        elif section == "VALUES":
            values |= {(event_type, int(match[1])): match[2] for event_type in types}
    return values


def _read_node_names(lines: list[str]) -> list[str]:
    for index, line in enumerate(lines):
        if match := re.fullmatch(r"LEVEL\s+NODE\s+SIZE\s+(\d+)", line.strip()):
            return [name.strip() for name in lines[index + 1 : index + 1 + int(match[1])]]
    return []
