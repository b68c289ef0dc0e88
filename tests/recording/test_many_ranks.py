"""Starting and ending a recording: O(log P) rounds of messages, and O(1) files for each rank."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pyxphi.errors import InputError
from pyxphi.log.folder import log_path
from pyxphi.recording import claims
from pyxphi.recording.world import tree_children, tree_parent
from tests.support.launch import PYTHON, mpirun, run, write_script

RANKS = 6
SPY = """
    import json, re, socket, sys, pyxphi
    from mpi4py import MPI

    class Spy(MPI.Intracomm):
        def __getattribute__(self, name):
            found = super().__getattribute__(name)

            def call(*arguments, **keywords):
                if name.lower().endswith(("send", "recv")):
                    seen["peers"].append(arguments[1])
                elif not name.startswith("Get_"):
                    seen["collectives"].append(name)
                result = found(*arguments, **keywords)
                return Spy(result) if isinstance(result, MPI.Intracomm) else result

            return call if callable(found) else found

    def note_files(event, arguments):
        if event == "open":
            seen["files"] += map(int, re.findall(r"run/\\.?rank-(\\d+)", str(arguments[0])))

    rank, seen = MPI.COMM_WORLD.rank, {"peers": [], "collectives": [], "files": []}
    MPI.COMM_WORLD = Spy(MPI.COMM_WORLD)
    socket.gethostname = lambda: f"node{rank}"  # so that every rank measures its clock
    sys.addaudithook(note_files)
    with pyxphi.record("run"):
        pass
    with open(f"{rank}.json", "w") as file:
        json.dump(seen, file)
"""


@pytest.mark.multirank
def test_ranks_talk_along_the_tree_and_keep_to_their_own_files(tmp_path):
    run(*mpirun(RANKS), PYTHON, write_script(tmp_path, SPY), cwd=tmp_path)
    for rank in range(RANKS):
        seen = json.loads((tmp_path / f"{rank}.json").read_text())
        parents = [tree_parent(rank)] if rank else []
        assert set(seen["peers"]) == {*parents, *tree_children(rank, RANKS)}
        assert set(seen["files"]) == {rank}
        # Nothing is gathered, and each of these takes O(log P) rounds inside MPI.
        assert Counter(seen["collectives"]) == Counter(Dup=1, Split=2, bcast=5, allreduce=1, Free=3)


@pytest.mark.parametrize("size", [1, 2, 3, 1000, 1024, 1025, 50_000])
def test_the_tree_reaches_all_ranks_in_log_p_rounds(size):
    reached_in_round = {0: 0}
    for rank in range(size):
        for turn, child in enumerate(tree_children(rank, size), 1):
            assert tree_parent(child) == rank
            reached_in_round[child] = reached_in_round[rank] + turn
    assert len(reached_in_round) == size
    assert max(reached_in_round.values()) == (size - 1).bit_length()


def test_many_ranks_without_mpi_share_one_new_folder_and_few_list_it(tmp_path, monkeypatch):
    size, listed_names, list_folder = 300, [], os.listdir

    def counting_listdir(folder):
        listed_names.extend(names := list_folder(folder))
        return names

    def arrive(rank):
        folder = claims.shared_new_folder("job", rank)
        claims.claim(folder, "job", rank)
        log_path(folder, rank).touch()
        return folder

    def assert_refused(rank):
        with pytest.raises(InputError, match="already holds a run"):
            claims.claim(folder, "another job", rank)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "listdir", counting_listdir)
    with ThreadPoolExecutor(8) as pool:
        (folder,) = set(pool.map(arrive, range(size - 1)))
    for rank in reversed(range(size - 1)):
        claims.release(folder, "job", rank, size)
    assert arrive(size - 1) == folder  # the claim has outlasted the ranks that ended before it
    claims.release(folder, "job", 0, size)
    for rank in range(size):
        assert_refused(rank)
    assert len(listed_names) < 20 * size
    assert list(Path(claims.DEFAULT_PARENT).absolute().iterdir()) == [folder]
    assert len(os.listdir(folder)) == size
