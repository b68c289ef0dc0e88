"""The quick reader gives what h5py gives."""

import h5py
import numpy as np
import pytest

from pyxphi.log import chunks
from pyxphi.log.contents import DamagedLogError, Description
from pyxphi.log.hdf5_reader import Hdf5Log
from pyxphi.log.schema import Column, Table
from pyxphi.log.writer import log_writer

LENGTH, CHUNK_ROWS = 1000, 300
ROW_TYPES = (["u1"], ["i4", "u2"], ["i8"], ["i8", "u1"], ["i8", "f8", "u4", "u2", "u2"], ["i8"] * 9)
TABLES = [
    Table(f"table{number}", tuple(Column(f"c{n}", type) for n, type in enumerate(types)))
    for number, types in enumerate(ROW_TYPES)
]
ATTRIBUTES = {"n": -3, "x": 0.5, "yes": True, "text": "µs", "empty": "", "list": [1, "a", None]}


@pytest.fixture
def path(tmp_path):
    rng, description = np.random.default_rng(0), Description()
    description.describe("group", **ATTRIBUTES)
    with log_writer(tmp_path / "log.h5", description) as writer:
        for table in TABLES:
            rows = np.frombuffer(rng.bytes(LENGTH * table.row_struct.size), table.fields)
            writer.add_table(table, LENGTH, batches=[rows], chunk_rows=CHUNK_ROWS)
    return tmp_path / "log.h5"


@pytest.fixture(params=["libdeflate", "zlib"])
def any_inflater(request, monkeypatch):
    if request.param == "zlib":
        monkeypatch.setattr(chunks, "deflate", None)


def assert_reads_as_h5py(path):
    log = Hdf5Log(path)
    assert log.attrs("group") == ATTRIBUTES
    with h5py.File(path) as file:
        for table in TABLES:
            assert log.schemas[table.name] == table
            for start, stop in ((0, None), (299, 301), (300, 600), (7, 8), (850, 2000), (-2, None)):
                expected = file[table.name][start:stop]
                assert log.read(table.name, start, stop).tobytes() == expected.tobytes()


def test_rows_of_any_width_are_read_across_chunks(path, any_inflater):
    assert_reads_as_h5py(path)


@pytest.mark.parametrize(
    "storage", [{}, {"compression": 9}, {"compression": 4, "shuffle": True, "fletcher32": True}]
)
def test_a_log_that_was_stored_anew_with_other_filters_is_read(path, storage):
    with h5py.File(path, "r+") as file:
        for table in TABLES:
            rows, attributes = file[table.name][:], dict(file[table.name].attrs)
            del file[table.name]
            file.create_dataset(table.name, data=rows, **storage).attrs.update(attributes)
    assert_reads_as_h5py(path)


def test_one_changed_bit_in_a_chunk_is_noticed(path, any_inflater):
    with h5py.File(path) as file:
        chunk = file["table2"].id.get_chunk_info(1)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedLogError, match=r"corrupt|inflate\(\) failed"):
        Hdf5Log(path).read("table2")
