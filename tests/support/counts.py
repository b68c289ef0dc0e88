"""Counter tables for hand-made logs.

regions = [("force", 0, 2, {"offload": True})]
counts = synthetic_counts(regions, device=[("force", 0, 2, {"CPU_CLK_UNHALTED": 10})], cpu="knc")
write_rank(folder, regions=regions, **counts)
"""

from pyxphi.counters.catalogue import roles_of
from pyxphi.log.tables.counters import DEVICE, HOST, PROCESS, CountedEvent
from tests.support.synthetic import events_and_paths, ns


def synthetic_counts(regions, host=(), device=(), process=(), cpu="intel", unavailable=()):
    """The `tables` and `attrs` for `write_rank`.

    `host` and `device` hold `(region, start_s, end_s, {event: count})`, where the first three name
    one of `regions`. A count may be `(count, share of the time that it ran)`. `process` holds
    `(time_s, {event: running total})`. Events get their roles as they would on `cpu`.
    """
    events, paths = events_and_paths(regions)
    path_of = {(paths[path].name, start, end): path for start, end, path, *_ in events.tolist()}
    tables, attrs = {}, {}
    for table, instances, samples in ((HOST, host, process), (DEVICE, device, ())):
        names = list(dict.fromkeys(name for *_, c in (*instances, *samples) for name in c))
        refused = unavailable if table is HOST else ()
        if not names and not refused:
            continue
        tables[table] = [
            (*times, *_reading(count, times[1] - times[0]), path_of[region, *times], index, 0)
            for region, start_s, end_s, counts in instances
            for times in [(ns(start_s), ns(end_s))]
            for index, count in _indexed(counts, names)
        ]
        if samples:
            tables[PROCESS] = [
                (ns(time_s), *_reading(count, ns(time_s)), index)
                for time_s, counts in samples
                for index, count in _indexed(counts, names)
            ]
        counted = [CountedEvent(name, "perf") for name in names]
        counted += [CountedEvent(name, reason="no PMU", remedy="get one") for name in refused]
        attrs[table.name] = {"events": list(map(vars, counted)), "roles": roles_of(names, cpu)}
    return {"tables": tables, "attrs": attrs}


def _indexed(counts, names):
    return [(names.index(name), count) for name, count in counts.items()]


def _reading(count, enabled_ns):
    count, running_share = count if isinstance(count, tuple) else (count, 1)
    return round(count), enabled_ns, round(enabled_ns * running_share)
