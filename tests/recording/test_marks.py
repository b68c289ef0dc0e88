"""Regions from C, C++, Fortran and Kokkos."""

from pathlib import Path

import pytest

from tests.support.launch import PYXPHI, run, write_script
from tests.support.native import call_paths, compile_c, compile_fortran, record
from tests.support.needs import need
from tests.support.recorded import assert_strictly_nested

THREADS = """
    #include <errno.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <xphi.h>
    static void *steps(void *unused) {
        char name[16];
        for (int step = 0; step < 50000; step++) {
            errno = EDOM;
            sprintf(name, step % 2 ? "odd" : "even");
            xphi_begin("step"), xphi_begin(name), xphi_end(name), xphi_end(NULL);
            if (errno != EDOM) puts("errno has changed");
        }
        return unused;
    }
    int main(void) {
        pthread_t threads[4];
        xphi_begin("main");
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, steps, NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        xphi_end("main");
        puts("done");
    }
"""
KERNEL = """
    #include <xphi.h>
    void kernel(void) {
        xphi_begin("kernel"), xphi_begin("inner"), xphi_end("inner"), xphi_end("kernel");
    }
"""


@pytest.mark.parametrize("suffix", ["c", "cpp"])
def test_threads_mark_at_once_and_the_program_also_runs_alone(tmp_path, suffix):
    program = compile_c(tmp_path, THREADS, suffix=suffix)
    assert run("env", "-i", program).stdout == "done\n"
    done, recorded = record(tmp_path, program)
    assert (done.stdout, done.stderr) == ("done\n", "")
    inside = {("step", "odd"): 100_000, ("step", "even"): 100_000}
    assert call_paths(recorded) == {("", "main"): 1, ("", "step"): 200_000, **inside}
    assert recorded.events().groupby("thread").size().tolist() == [1, *[100_000] * 4]


def test_any_name_and_any_order_of_ending(tmp_path):
    source = r"""
        #include <string.h>
        #include <xphi.h>
        static char huge[20001];
        int main(void) {
            const char *names[] = {"q\"\\\n", "\xce\xb1", "caf\xe9", "", memset(huge, 'x', 20000)};
            for (int i = 0; i < 5; i++) xphi_begin(names[i]);
            for (int i = 0; i < 5; i++) xphi_end(names[i]);
            xphi_end("never begun");
            for (int depth = 0; depth < 500; depth++) xphi_begin("deep");
        }
    """
    done, recorded = record(tmp_path, compile_c(tmp_path, source))
    names = ['q"\\\n', "α", "caf\ufffd", "(no name)", "x" * 10_000]
    assert recorded.profile().calls.to_dict() == {**dict.fromkeys(names, 1), "deep": 500}
    assert recorded.profile().open_calls.sum() == 500
    assert done.stderr.count("\n") == done.stderr.count('"never begun" has no matching begin') == 1
    assert any('"never begun" has no matching begin' in caveat for caveat in recorded.caveats)
    assert_strictly_nested(recorded.events())


def test_fortran_names_lose_their_padding(tmp_path):
    source = """
        program main
          use xphi
          character(20) :: padded = "force"
          call xphi_begin("step")
          call xphi_begin(padded)
          call xphi_end("force")
          call xphi_end("step")
        end program
    """
    _, recorded = record(tmp_path, compile_fortran(tmp_path, source))
    assert call_paths(recorded) == {("", "step"): 1, ("step", "force"): 1}


def test_a_kernels_regions_nest_inside_its_python_callers(tmp_path):
    source = f"""
        import asyncio, ctypes, threading, pyxphi
        kernel = ctypes.CDLL("{compile_c(tmp_path, KERNEL, "-shared", "-fPIC")}").kernel

        async def task(name):
            with pyxphi.region(name):
                await asyncio.sleep(0)  # the other task opens its region meanwhile
                kernel()

        async def main():
            await asyncio.gather(task("first"), task("second"))

        with pyxphi.region("swap", kind="halo"):
            kernel()
        thread = threading.Thread(target=pyxphi.region("thread")(kernel))
        thread.start()
        thread.join()
        asyncio.run(main())
    """
    _, recorded = record(tmp_path, write_script(tmp_path, source))
    events = recorded.events()
    kernels = events[events.region == "kernel"]
    assert kernels.parent.tolist() == ["swap", "thread", "first", "second"]
    assert kernels.kind.tolist() == ["halo", "compute", "compute", "compute"]
    assert_strictly_nested(events)


def test_kokkos_regions_and_kernels_need_no_marks(tmp_path):
    headers = Path("/usr/include/trilinos")
    need((headers / "Kokkos_Core.hpp").exists(), "Kokkos is absent (libtrilinos-kokkos-dev)")
    source = """
        #include <Kokkos_Core.hpp>
        int main(int count, char **words) {
            Kokkos::ScopeGuard kokkos(count, words);
            long sum = 0;
            Kokkos::Profiling::pushRegion("solve");
            for (int step = 0; step < 3; step++) Kokkos::parallel_for("fill", 10, [](int) {});
            Kokkos::parallel_reduce("sum", 10, [](int i, long &part) { part += i; }, sum);
            Kokkos::Profiling::popRegion();
            printf("%ld\\n", sum);
        }
    """
    program = compile_c(tmp_path, source, f"-I{headers}", "-ltrilinos_kokkoscore", suffix="cpp")
    done, recorded = record(tmp_path, program)
    assert (done.stdout, done.stderr) == ("45\n", "")
    assert call_paths(recorded) == {("", "solve"): 1, ("solve", "fill"): 3, ("solve", "sum"): 1}


def test_config_without_a_flag_names_them():
    assert "--cflags, --fortran-source, --libs" in run(*PYXPHI, "config", status=2).stderr
