"""Starting and ending a recording: O(log P) rounds of messages, and O(1) files for each rank."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pyxphi.errors import InputError
from pyxphi.log.folder import log_path
from pyxphi.recording.job import claims
from tests.support.launch import PYTHON, mpirun, run, write_script
from tests.support.native import compile_c
from tests.support.needs import PROJECT_ROOT

RANKS = 6
SPY = """
    import re, sys, pyxphi
    from mpi4py import MPI

    def note_files(event, arguments):
        if event == "open":
            ranks.update(map(int, re.findall(r"run/\\.?rank-(\\d+)", str(arguments[0]))))

    ranks = set()
    sys.addaudithook(note_files)
    with pyxphi.record("run"):
        pass
    assert ranks == {MPI.COMM_WORLD.rank}
"""
TREE = """
    #include <stdio.h>
    #include <stdlib.h>
    #include "tools/pmpi/messages.h"

    int main(int count, char **words) {
        own_comm comm = {.size = atoi(words[1])};
        for (; comm.rank < comm.size; comm.rank++)
            FOR_EACH_CHILD(child, &comm) printf("%d %d %d\\n", comm.rank, child, parent_of(child));
    }
"""


@pytest.mark.multirank
def test_ranks_keep_to_their_own_files(tmp_path):
    run(*mpirun(RANKS), PYTHON, write_script(tmp_path, SPY), cwd=tmp_path)
    assert len(os.listdir(tmp_path / "run")) == RANKS


def test_the_tree_reaches_all_ranks_in_log_p_rounds(tmp_path):
    tree = compile_c(tmp_path, TREE, f"-I{PROJECT_ROOT / 'cython'}")
    for size in (1, 2, 3, 1000, 1024, 1025, 50_000):
        reached_in_round, turns = {0: 0}, [0] * size
        for line in run(tree, size).stdout.splitlines():
            rank, child, parent = map(int, line.split())
            assert parent == rank
            turns[rank] += 1
            reached_in_round[child] = reached_in_round[rank] + turns[rank]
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
