"""Hand-made logs, for tests whose answers are worked out by hand."""

from pathlib import Path

import numpy as np

from pyxphi.log.contents import Description, PathRow, Thread
from pyxphi.log.folder import log_path
from pyxphi.log.tables.regions import EVENTS, KINDS, NO_PATH
from pyxphi.log.writer import write_log


def ns(seconds):
    return round(seconds * 1e9)


def events_and_paths(regions):
    """Nests `(name, start_s, end_s[, {kind, offload, thread, flags}])` by their times.

    Of two regions with the same times, the one listed first is the parent.
    """
    paths, path_ids, stacks, rows = Description().paths, {}, {}, []
    spans = [(name, ns(start), ns(end), dict(*more)) for name, start, end, *more in regions]
    for name, start, end, more in sorted(spans, key=lambda span: (span[1], -span[2])):
        stack = stacks.setdefault(more.get("thread", 0), [])
        while stack and stack[-1][0] < end:
            stack.pop()
        parent = stack[-1][1] if stack else NO_PATH
        kind = more.get("kind") or paths[parent].kind
        assert kind in KINDS
        row = PathRow(parent, name, kind, more.get("offload", False))
        if row not in path_ids:
            path_ids[row] = len(paths)
            paths.append(row)
        stack.append((end, path_ids[row]))
        rows.append((start, end, path_ids[row], more.get("thread", 0), more.get("flags", 0)))
    rows.reverse()  # so that a child that ends with its parent comes first
    return np.array(sorted(rows, key=lambda row: row[1]), EVENTS.fields), paths


def write_rank(
    folder,
    rank=0,
    *,
    size=1,
    node="node0",
    regions=(),
    events=None,
    paths=None,
    begin_s=0,
    end_s=None,
    tables=None,
    attrs=None,
    notes=None,
):
    """Write one rank's log and return its paths. All ranks share a clock unless `attrs` differ.

    Give `regions` (see `events_and_paths`), or ready `events` with their `paths`. `tables` maps a
    Table to rows (tuples or an array); `attrs` maps "/", a group or a table to attributes. The
    program ends with its last region unless `end_s` says otherwise.
    """
    if events is None:
        events, paths = events_and_paths(regions)
    thread_count = int(events["thread"].max(initial=0)) + 1
    description = Description(
        paths=list(paths),
        threads=[
            Thread(f"thread {number}", 1000 + number, False) for number in range(thread_count)
        ],
        notes=notes or {},
    )
    end_ns = int(events["end_ns"].max(initial=0)) if end_s is None else ns(end_s)
    description.describe(
        "/", rank=rank, size=size, node=node, begin_ns=ns(begin_s), end_ns=end_ns, complete=True
    )
    for name, attributes in (attrs or {}).items():
        description.describe(name, **attributes)
    rows = {table: np.array(rows, table.fields) for table, rows in (tables or {}).items()}
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_log(log_path(Path(folder), rank), description, {EVENTS: events, **rows})
    return paths
