"""What ran, how, and with what caveats."""

from collections.abc import Iterator

from rich.console import RenderableType

from pyxphi.analysis import overview
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.setup import setup_spans
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import counted, figure


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    parts = [
        size_text(logs),
        f"{figure(window.length_ns / NS_PER_S)} s"
        + (f" inside {window.region}" if window.region else ""),
    ]
    if window.region is None and (spans := setup_spans(logs)):
        setup_s = sum(end_ns - start_ns for start_ns, end_ns in spans) / NS_PER_S
        parts.append(f"after {figure(setup_s, 2)} s to set MPI up")
    if shows_loop(window) and (rate := overview.atoms_per_us(logs)):
        parts.append(f"{figure(rate)} atoms/µs")
    yield line(f"{logs.folder.resolve().name}: {', '.join(parts)}", style="bold")
    for caveat in overview.caveats(logs):
        yield line(f"! {caveat}", style="yellow")


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    yield heading("How the run was made")
    yield table(("", ""), overview.provenance(logs).items(), text_columns=2)


def shows_loop(window: Window) -> bool:
    """Figures per atom are always the whole loop's, and would pass for another region's."""
    return window.region in (None, overview.RATE_REGION)


def size_text(logs: RunLogs) -> str:
    return f"{counted(logs.size, 'rank')} on {counted(len(logs.nodes), 'node')}"
