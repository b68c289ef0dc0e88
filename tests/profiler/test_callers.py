"""Native callers: right where the binary allows, and harmless where it does not."""

import platform
from pathlib import Path

import pytest

from tests.support.launch import run
from tests.support.native import MPIS, WORK_IN_C, compile_c, launcher, record
from tests.support.needs import PROJECT_ROOT, need, need_program

CPU_WORK = WORK_IN_C.replace("CLOCK_MONOTONIC", "CLOCK_THREAD_CPUTIME_ID")
TREE = f"""{CPU_WORK}
    #include <alloca.h>
    #include <stdlib.h>
    #define FUNCTION __attribute__((noinline)) int
    volatile int sink;
    FUNCTION descend(int depth) {{ depth ? (void)descend(depth - 1) : work(0.02); return sink; }}
    FUNCTION padded(int size) {{ *(volatile char *)alloca(size) = 1; work(0.01); return sink; }}
    static int compare(const void *a, const void *b) {{ work(0.01); return sink; }}
    FUNCTION sorts(void) {{ char pair[2] = {{0}}; qsort(pair, 2, 1, compare); return sink; }}
    int main(void) {{
        for (int step = 0; step < 30; step++) descend(40), padded(20000 + step), sorts();
    }}
"""


def total_shares(recorded):
    return {it["function"]: it["total_share"] for it in recorded.summary()["samples"]["functions"]}


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-g0"), ("-O2", "-no-pie")], ids=" ".join)
def test_callers_through_recursion_alloca_and_the_c_library(tmp_path, flags):
    shares = total_shares(record(tmp_path, compile_c(tmp_path, TREE, *flags))[1])
    expected = {"main": 1, "descend": 0.5, "padded": 0.25, "sorts": 0.25}
    assert {name: shares[name] for name in expected} == pytest.approx(expected, abs=0.04)


def test_without_unwind_tables_no_caller_is_made_up(tmp_path):
    flags = ("-O2", "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    shares = total_shares(record(tmp_path, compile_c(tmp_path, TREE, *flags))[1])
    assert max(shares, key=shares.get).startswith("work")
    assert not {"main", "descend", "sorts"} & {name for name in shares if shares[name] > 0.02}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86-64")
def test_a_stack_of_nonsense_harms_nothing(tmp_path):
    """The function's tables say that its caller is found through a register that holds rubbish."""
    source = r"""
        #include <stdio.h>
        #include <stdlib.h>
        void spin_with_frame(void *frame);
        __asm__(".globl spin_with_frame; .type spin_with_frame, @function; spin_with_frame:"
                ".cfi_startproc; push %rbp; mov %rdi, %rbp; .cfi_def_cfa %rbp, 16;"
                ".cfi_offset %rbp, -16; mov $2000000, %eax; inside: dec %eax; jnz inside;"
                "pop %rbp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc;"
                ".size spin_with_frame, . - spin_with_frame");
        extern char inside[];
        int main(void) {
            void *circle[2] = {circle, inside + 1};
            for (int step = 0; step < 200; step++) {
                void *frames[] = {NULL, (void *)-8, (void *)(random() << 16), circle};
                for (int i = 0; i < 4; i++) spin_with_frame(frames[i]);
            }
            puts("survived");
        }
    """
    done, recorded = record(tmp_path, "--sample-hz", 5000, compile_c(tmp_path, source))
    assert done.stdout == "survived\n"
    assert total_shares(recorded)["spin_with_frame"] > 0.9


def test_sampling_inside_the_loader_and_the_allocator_does_not_hang(tmp_path):
    source = r"""
        #include <dlfcn.h>
        #include <stdexcept>
        #include <thread>
        static void churn() {
            for (int step = 0; step < 3000; step++) {
                dlclose(dlopen("libz.so.1", RTLD_NOW));
                try { throw std::runtime_error("thrown"); } catch (const std::exception &) {}
            }
        }
        int main() { std::thread other(churn); churn(); other.join(); }
    """
    program = compile_c(tmp_path, source, "-pthread", suffix="cpp")
    shares = total_shares(record(tmp_path, "--sample-hz", 5000, program)[1])
    assert max(share for name, share in shares.items() if name.startswith("churn")) > 0.7


@pytest.mark.parametrize("mpi", MPIS)
def test_spinning_is_summed_under_the_call_and_has_its_line(tmp_path, mpi):
    source = f"""{CPU_WORK}
        #include <mpi.h>
        int main(void) {{
            int rank;
            MPI_Init(NULL, NULL);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            for (int step = 0; step < 10; step++) {{
                MPI_Barrier(MPI_COMM_WORLD);
                if (rank == 1) work(0.1);
                MPI_Barrier(MPI_COMM_WORLD); // waits
            }}
            return MPI_Finalize();
        }}
    """
    program = compile_c(tmp_path, source, mpi=mpi)
    _, recorded = record(tmp_path, program, launcher=launcher(mpi, 2))
    samples = recorded.summary()["samples"]
    site = samples["mpi_call_sites"][0]
    assert (site["call"], site["caller"]["function"]) == ("MPI_Barrier", "main")
    assert source.splitlines()[site["caller"]["line"] - 1].endswith("// waits")
    assert [next(iter(rank["functions"])) for rank in samples["ranks"]] == ["MPI_Barrier", "work"]
    assert not any(
        "opal" in it["function"] for it in samples["functions"] if it["self_share"] > 0.02
    )
    by_rank = recorded.samples(by_rank=True)
    assert by_rank.groupby("rank")["function"].first().tolist() == ["MPI_Barrier", "work"]


def test_the_unwinder_compiles_for_aarch64(tmp_path):
    clang, headers = need_program("clang-19", "clang-19"), Path("/usr/aarch64-linux-gnu/include")
    need(headers.exists(), "the Debian package libc6-dev-arm64-cross is not installed")
    flags = ("--target=aarch64-linux-gnu", "-isystem", headers, "-D_GNU_SOURCE", "-Wall", "-Werror")
    sources = [PROJECT_ROOT / "cython/profiler" / name for name in ("unwind.c", "frame_rules.c")]
    run(clang, *flags, "-Wno-missing-braces", "-c", *sources, cwd=tmp_path)
    assert int.from_bytes((tmp_path / "unwind.o").read_bytes()[18:20], "little") == 183
