"""Which source lines the samples of a log are shown at."""

import numpy as np

import pyxphi
from pyxphi.log.tables.samples import HITS, SYMBOL_NOTES, TEXTS
from tests.support.synthetic import write_rank


def test_time_in_libxphi_keeps_its_function_and_has_no_line(tmp_path):
    texts = b"\0/program\0/libxphi.so\0"
    hits = np.zeros(200, HITS.fields)
    hits["time_ns"], hits["weight"], hits["tid"] = np.arange(200) * 10**7, 10**7, 1
    hits["library"] = [texts.index(b"/program"), texts.index(b"/libxphi")] * 100
    symbols = [
        {"library": "/program", "places": [[0, "solve", "solve.c", 7]]},
        {"library": "/libxphi.so", "places": [[0, "xphi_begin", "marks.c", 7]]},
    ]
    write_rank(
        tmp_path,
        end_s=2,
        tables={HITS: hits, TEXTS: [(byte,) for byte in texts]},
        attrs={"samples": {"event": "cpu-clock", "has_symbols": True}},
        notes={SYMBOL_NOTES: symbols},
    )
    samples = pyxphi.load(tmp_path).summary()["samples"]
    shares = {row["function"]: row["self_share"] for row in samples["functions"]}
    assert shares == {"solve": 0.5, "xphi_begin": 0.5}
    assert [row["file"] for row in samples["lines"]] == ["solve.c"]
    assert samples["share_without_line"] == 0.5
