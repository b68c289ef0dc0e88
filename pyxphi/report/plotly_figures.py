"""What `pyxphi.figures` and `pyxphi.scaling_figures` return."""

import os
import warnings
from collections.abc import Sequence

import plotly.graph_objects as go

from pyxphi.analysis.compare import compare
from pyxphi.analysis.logs import on_readable_ranks, open_run
from pyxphi.errors import InputError
from pyxphi.report.blocks import Document, Picture
from pyxphi.report.comparison import comparison_document
from pyxphi.report.loaded_run import Run, RunOrFolder, folder_of, folders_of
from pyxphi.report.section import Report
from pyxphi.report.sections import full_document


def run_figures(
    run: RunOrFolder, region: str | None, span_s: tuple[float, float] | None
) -> dict[str, go.Figure]:
    return on_readable_ranks(
        open_run(folder_of(run)),
        lambda logs: _figures(full_document(Report(logs, region, span_s=span_s)), depth=6),
    )


def comparison_figures(
    runs: Sequence[RunOrFolder], region: str | None, weak: bool
) -> dict[str, go.Figure]:
    if isinstance(runs, Run | str | os.PathLike) or not (folders := folders_of(runs)):
        raise InputError(f"scaling_figures takes a list of runs or folders, not {runs!r}")
    return _figures(comparison_document(compare(folders, region, weak)), depth=4)


def _figures(document: Document, depth: int) -> dict[str, go.Figure]:
    """Draws a document's pictures. `depth` is how many frames lie up to the user's call."""
    figures = {
        block.name: chart.figure.update_layout(meta={"caption": chart.caption})
        for chapter in document.chapters
        for block in chapter.blocks
        if isinstance(block, Picture) and (chart := block.draw())
    }
    if document.caveats:  # a page shows them at its top, but a figure stands alone
        warnings.warn(" ".join(document.caveats), stacklevel=depth)
    return figures
