"""Where each rank ran, what it got there, and what other jobs took."""

from collections.abc import Iterator

from pyxphi.analysis.resources.summary import NOT_RECORDED, NodeLoad
from pyxphi.report.blocks import Block, Heading, Text, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.tables import Column, Entry, Table, counts, numbers, percents, texts
from pyxphi.report.wording import counted, sentence, significant

_MOST_ROWS = 64
_MB = 1e6
_RANK_COLUMNS = [
    *(Column("rank", "{:.0f}".format), *texts("node", "CPUs"), counts("threads", is_optional=True)),
    *(percents("CPU %"), numbers("queued s", 3), numbers("peak MB", 3, _MB)),
    *(numbers("read MB", 3, _MB), numbers("written MB", 3, _MB)),
]
_NODE_COLUMNS = [Column("node"), counts("CPUs"), numbers("this job", 3), numbers("others", 2)]


def _details(report: Report) -> Iterator[Block]:
    found = report.resources
    if all(rank.cpu_s == NOT_RECORDED for rank in found.ranks):
        yield Text(sentence(NOT_RECORDED), "absent")
        return
    rows: list[list[Entry]] = [
        [
            *(it.rank, it.node, it.cpus, it.threads, it.cpu_share, it.cpu_wait_s),
            *(it.peak_rss_bytes, it.read_bytes, it.written_bytes),
        ]
        for it in found.ranks
    ]
    yield Table("resources", _RANK_COLUMNS, rows, _MOST_ROWS)
    remarks = ["100 % is one CPU all the time. Queued is ready to run, and waiting for a CPU."]
    remarks += ["These figures are of the whole program."] * (report.region is not None)
    yield from (*notes(remarks), Heading("Busy CPUs on each node, while all its ranks ran"))
    nodes = sorted(found.nodes, key=lambda node: not node.is_shared)
    rows = [[it.node, it.cpu_count, it.own_cores, it.other_cores] for it in nodes]
    yield Table("nodes", _NODE_COLUMNS, rows, _MOST_ROWS)
    yield from notes([text for node in nodes[:_MOST_ROWS] for text in _gpu_remarks(node)])


def _gpu_remarks(node: NodeLoad) -> Iterator[str]:
    for gpu in node.gpus:
        size = gpu.other_memory_bytes
        memory = f", with {significant(size / _MB, 3)} MB" if size else ""
        others = counted(gpu.other_processes, "other program")
        yield f"{gpu.device} on {node.node} was also used by {others}{memory}."


SECTION = Section("resources", "Resources and placement", _details)
