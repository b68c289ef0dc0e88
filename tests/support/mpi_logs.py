"""Hand-made MPI traces. A call is a list of rows, and a program is a list of calls."""

from pyxphi.log.tables.mpi import MPI_CALLS, MPI_COMMUNICATORS, NO_PEER, PARALLEL_REGIONS, Action
from tests.support.synthetic import ns, write_rank

WORLD = 1
LARGE = 32768


def call(function, start_s, end_s, *parts):
    """Each part is `(action, {column: value})`."""
    return [
        {"function": function, "start_ns": ns(start_s), "end_ns": ns(end_s), "action": action}
        | {"continues": index > 0, "peer": NO_PEER, **columns}
        for index, (action, columns) in enumerate(parts or [(Action.NOTHING, {})])
    ]


def part(action, peer=NO_PEER, **columns):
    return action, {"peer": peer, "communicator": WORLD, **columns}


def send(start_s, end_s, peer, size=8, **columns):
    return call("MPI_Send", start_s, end_s, part(Action.SEND, peer, bytes=size, **columns))


def receive(start_s, end_s, peer, **columns):
    return call("MPI_Recv", start_s, end_s, part(Action.RECEIVE, peer, **columns))


def exchange(start_s, end_s, peer, size=8):
    parts = part(Action.SEND, peer, bytes=size), part(Action.RECEIVE, peer, bytes=size)
    return call("MPI_Sendrecv", start_s, end_s, *parts)


def collective(start_s, end_s, function="MPI_Barrier", root=NO_PEER, **columns):
    return call(function, start_s, end_s, part(Action.COLLECTIVE, root, **columns))


def startup(end_s=0):
    return call("MPI_Init", 0, end_s, (Action.STARTUP, {}))


def team_rows(*regions):
    """Each region is `(start_s, end_s, useful seconds of each thread)`."""
    return {
        PARALLEL_REGIONS: [
            (ns(end_s), ns(end_s - start_s), ns(useful_s), member, len(times))
            for start_s, end_s, times in regions
            for member, useful_s in enumerate(times)
        ]
    }


def write_programs(folder, programs, end_s, communicators=(), each=None, **shared):
    """`communicators` are ranges, numbered from 2. `each` has further arguments for each rank."""
    members = [range(len(programs)), *communicators]
    listed = [(n, n, group.start, group.step, len(group), 0) for n, group in enumerate(members, 1)]
    for rank, program in enumerate(programs):
        rows = [row for rows in program for row in rows]
        functions = list(dict.fromkeys(row["function"] for row in rows))
        rows = [{**row, "function": functions.index(row["function"])} for row in rows]
        own = {"end_s": end_s, **shared, **(each[rank] if each else {})}
        tables = {
            MPI_CALLS: [tuple(row.get(name, 0) for name, _ in MPI_CALLS.fields) for row in rows],
            MPI_COMMUNICATORS: listed,
            **own.pop("tables", {}),
        }
        attrs = dict(own.pop("attrs", {}))
        attrs["mpi"] = {"functions": functions, **attrs.get("mpi", {})}
        write_rank(folder, rank, size=len(programs), tables=tables, attrs=attrs, **own)
    return folder


def write_imbalance(folder, unit_s=1):
    """Four ranks compute 1, 2, 3 and 4 units, and meet."""
    ends = [(rank + 1) * unit_s for rank in range(4)]
    each = [{"regions": [("force", 0, end_s)]} for end_s in ends]
    programs = [[collective(end_s, ends[-1])] for end_s in ends]
    return write_programs(folder, programs, ends[-1], each=each)


def write_chain(folder):
    """Each of four ranks receives from the one before, computes 1, and sends on."""
    programs = [
        [receive(0, rank, rank - 1)] * (rank > 0)
        + [send(rank + 1, rank + 1, rank + 1)] * (rank < 3)
        for rank in range(4)
    ]
    each = [
        {"end_s": rank + 1, "regions": [("pass", 0, rank), (f"stage {rank}", rank, rank + 1)]}
        for rank in range(4)
    ]
    return write_programs(folder, programs, 4, each=each)


def write_hybrid(folder):
    """Two ranks of two threads: serial 2, a region with work (6, 4) and (4, 2), a collective."""
    each = [{"tables": team_rows((2, 8, (6, 4)))}, {"tables": team_rows((2, 6, (4, 2)))}]
    return write_programs(folder, [[collective(8, 10)], [collective(6, 10)]], 10, each=each)
