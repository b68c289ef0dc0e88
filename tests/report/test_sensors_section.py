import numpy as np

from pyxphi.log.tables.power import Description
from pyxphi.sensors import phi
from pyxphi.sensors.sensor import file_sensor
from tests.support.launch import PYXPHI, report_json, run
from tests.support.synthetic import write_rank

MS = 1_000_000
MODEL = Description(
    "model", "model", "host", "cpu_time", ("cpu_ns",), 1e-9, "", idle_w=50, core_w=10
)


def test_a_modelled_and_partial_total_says_both(tmp_path):
    """For 2 s, one busy core and a 100 W card that fails from 0.5 s to 1.5 s."""
    model, card = file_sensor(MODEL), file_sensor(phi.describe("phi", ""), *phi.FIELDS)
    times_ns = np.arange(-10, 211) * 10 * MS
    connectors_uw = [0] * 4 + [40_000_000, 30_000_000, 30_000_000] + [0] * 9
    write_rank(
        tmp_path,
        end_s=2,
        tables={
            model.table: [(t, 0, 0, t + 100 * MS) for t in times_ns],
            card.table: [(t, 0, 500 * MS < t < 1500 * MS, *connectors_uw) for t in times_ns],
        },
        attrs={each.table.name: each.description.as_attributes() for each in (model, card)},
    )
    text = run(*PYXPHI, "report", tmp_path).stdout
    assert (
        "Energy: 220.0 J (modelled, partial): host 120.0 J (modelled), accelerators 100.0 J"
        in " ".join(text.split())
    )
    assert "The totals lack up to 1 s of readings from phi" in text
    details = run(*PYXPHI, "report", tmp_path, "--show", "sensors").stdout
    assert "phi node0 failed reads 0.500 1.500 no" in " ".join(details.split())
    assert report_json(tmp_path)["energy"]["complete"] is False
