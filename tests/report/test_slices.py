from pyxphi.analysis.logs import open_run
from pyxphi.log.tables.mpi import Action
from pyxphi.log.tables.regions import EVENT_CONTINUES
from pyxphi.report.slices import Label, Lane, SliceReader
from tests.support import mpi_logs


def test_regions_calls_and_polls_have_their_lanes_and_labels(tmp_path):
    polls = mpi_logs.call("MPI_Test", 1, 2, (Action.POLL, {}))
    regions = [("step", 0, 4), ("swap", 1, 2, {"kind": "halo", "flags": EVENT_CONTINUES})]
    program = [polls, mpi_logs.collective(2, 3, thread=5)]
    mpi_logs.write_programs(tmp_path, [program], 4, regions=regions)
    reader = SliceReader()
    found = [
        (reader.lanes[lane], reader.labels[label])
        for slices in reader.batches(open_run(tmp_path).ranks[0])
        for lane, label in zip(slices.lane, slices.label, strict=True)
    ]
    main = Lane(0, "thread", 0, "thread 0")
    assert found == [
        (main, Label("swap", "halo", kind="halo", depth=1, parent="step", continues=True)),
        (main, Label("step", "compute", kind="compute", is_leaf=False)),
        (Lane(0, "polling", 0, "thread 0: MPI polling"), Label("MPI_Test", "mpi", kind="polling")),
        (Lane(0, "thread", -6, "MPI thread 5"), Label("MPI_Barrier", "mpi")),
    ]
