"""Threads' useful time from unchanged OpenMP programs, on gcc's runtime and on LLVM's."""

import shutil

import pytest

from tests.support.launch import PYTHON, run, write_script
from tests.support.native import WORK_IN_C, compile_c, record
from tests.support.needs import need, need_program

BUILDS = ("gcc", "clang", "gcc on LLVM's runtime")

# The threads sleep, so four of them need no four CPUs. One is busy throughout, and the rest for
# 1 % of the time. The program adds up the same times by itself.
UNEVEN = f"""{WORK_IN_C}
    #include <omp.h>
    #include <stdio.h>
    #include <unistd.h>
    static double useful_s;
    static void rest(int microseconds) {{
        double start = now();
        usleep(microseconds);
        #pragma omp atomic
        useful_s += now() - start;
    }}
    int main(void) {{
        for (int step = 0; step < 10; step++) {{
            #pragma omp parallel num_threads(4)
            {{
                #pragma omp for schedule(static)
                for (int i = 0; i < 4; i++) rest(i == 1 ? 50000 : 500);
                #pragma omp single
                {{
                    #pragma omp task
                    rest(50000);
                    #pragma omp taskwait
                }}
            }}
        }}
        printf("%f", useful_s);
    }}
"""

EVERY_CONSTRUCT = r"""
    #include <omp.h>
    #include <stdio.h>
    static long fibonacci(int n) {
        long a = n, b = 0;
        if (n < 2) return n;
        #pragma omp task shared(a)
        a = fibonacci(n - 1);
        #pragma omp task shared(b) if(n > 4)
        b = fibonacci(n - 2);
        #pragma omp taskwait
        return a + b;
    }
    int main(void) {
        long sums[10] = {0}, reduced = 0, by_tasks = 0;
        omp_set_max_active_levels(2);
        #pragma omp parallel for schedule(dynamic, 7) num_threads(3)
        for (int i = 0; i < 1000; i++) __atomic_add_fetch(&sums[0], i, __ATOMIC_RELAXED);
        #pragma omp parallel for schedule(guided) reduction(+ : reduced) num_threads(3)
        for (int i = 0; i < 1000; i++) reduced += i * i;
        #pragma omp parallel sections num_threads(2)
        {
            sums[1] = 5;
            #pragma omp section
            sums[2] = 6;
        }
        #pragma omp parallel num_threads(3) reduction(task, + : by_tasks)
        {
            int copied = 0;
            #pragma omp task in_reduction(+ : by_tasks)
            by_tasks += 11;
            #pragma omp for ordered schedule(dynamic)
            for (int i = 0; i < 20; i++) {
                #pragma omp ordered
                sums[3] = 3 * sums[3] + i;
            }
            #pragma omp single copyprivate(copied)
            copied = 9, sums[4] = fibonacci(14);
            #pragma omp critical(named)
            sums[5] += copied + omp_get_thread_num();
            #pragma omp single
            #pragma omp taskloop grainsize(3)
            for (long i = 100; i > 0; i -= 7) __atomic_add_fetch(&sums[6], i, __ATOMIC_RELAXED);
            #pragma omp parallel num_threads(2)
            __atomic_add_fetch(&sums[7], 1 + omp_get_thread_num(), __ATOMIC_RELAXED);
        }
        for (int i = 0; i < 8; i++) printf("%ld ", sums[i]);
        printf("%ld %ld", reduced, by_tasks);
    }
"""


def built(folder, source, build):
    """Returns the program, and the variables that it needs."""
    if build == "gcc":
        return compile_c(folder, source, "-fopenmp"), {}
    clang = need_program("clang-19", "clang-19")
    if build == "clang":
        run(clang, "-O1", "-fopenmp", write_script(folder, source, "a.c"), "-o", folder / "program")
        return folder / "program", {}
    runtime = run(clang, "-print-file-name=libomp.so.5").stdout.strip()
    need("/" in runtime, "LLVM's OpenMP runtime is not installed (Debian package libomp-19-dev)")
    (folder / "libgomp.so.1").symlink_to(runtime)
    return compile_c(folder, source, "-fopenmp"), {"LD_LIBRARY_PATH": folder}


@pytest.mark.repeats_on_stall(limit_ms=10)
@pytest.mark.parametrize("build", BUILDS)
def test_threads_that_are_busy_for_a_quarter_of_the_time(tmp_path, build):
    program, env = built(tmp_path, UNEVEN, build)
    done, recorded = record(tmp_path, program, env=env | {"OMP_WAIT_POLICY": "passive"})
    summary = recorded.summary()
    hybrid, truth = summary["pop"]["hybrid"], float(done.stdout) / 4 / summary["window_s"]
    assert hybrid["threads"] == 4
    assert truth < 0.3
    assert hybrid["multiplicative"]["parallel_efficiency"] == pytest.approx(truth, abs=0.02)
    assert summary["findings"][0]["code"] == "thread_imbalance"


@pytest.mark.parametrize("build", BUILDS[:2])
def test_every_construct_computes_what_it_does_unrecorded(tmp_path, build):
    program, env = built(tmp_path, EVERY_CONSTRUCT, build)
    done, recorded = record(tmp_path, program, env=env)
    assert done.stdout == run(program, env=env).stdout
    assert done.stdout.split()[4:] == ["377", "30", "765", "9", "332833500", "33"]
    assert recorded.summary()["pop"]["hybrid"]["threads"] == 3


@pytest.mark.alone
@pytest.mark.repeats_on_stall(limit_ms=5)
def test_waiting_for_a_lock_of_libgomp_is_said_not_to_be_analysed(tmp_path):
    source = f"""{WORK_IN_C}
        #include <omp.h>
        int main(void) {{
            omp_lock_t lock;
            omp_init_lock(&lock);
            #pragma omp parallel for num_threads(2) schedule(static)
            for (int i = 0; i < 2000; i++) {{
                omp_set_lock(&lock), work(0.0004), omp_unset_lock(&lock);
                work(0.00001);
            }}
        }}
    """
    program = compile_c(tmp_path, source, "-fopenmp")
    (remark,) = record(tmp_path, program, env={"OMP_WAIT_POLICY": "active"})[1].summary()[
        "unchecked"
    ]
    assert "omp_set_lock" in remark


def test_without_openmp_tracing_busy_threads_are_said_not_to_be_analysed(tmp_path):
    source = f'{WORK_IN_C}\nint main(void) {{ _Pragma("omp parallel num_threads(2)") work(1); }}'
    _, recorded = record(tmp_path, "--no-openmp-tracing", compile_c(tmp_path, source, "-fopenmp"))
    (remark,) = recorded.summary()["unchecked"]
    assert "how the threads wait for each other" in remark


@pytest.mark.parametrize("words", [(), (PYTHON,)], ids=["script", "command"])
def test_libraries_with_a_runtime_each_keep_their_own(tmp_path, words):
    """Python's wheels bring copies of libgomp under other names."""
    source = """
        #include <omp.h>
        int thread_numbers(int threads) {
            int sum = 0;
            omp_set_num_threads(threads);
            #pragma omp parallel reduction(+ : sum)
            {
                _Pragma("omp barrier")
                sum += omp_get_thread_num();
            }
            return sum;
        }
    """
    first = compile_c(tmp_path, source, "-fopenmp", "-shared", "-fPIC", name="first.so")
    system = run("cc", "-print-file-name=libgomp.so.1").stdout.strip()
    for original, copy in ((first, "second.so"), (system, "libgomq.so.1")):
        shutil.copy(original, tmp_path / copy)
        renamed = (tmp_path / copy).read_bytes().replace(b"libgomp.so.1\0", b"libgomq.so.1\0")
        (tmp_path / copy).write_bytes(renamed)
    program = """
        import ctypes
        first, second = (ctypes.CDLL(f"./{name}.so").thread_numbers for name in ("first", "second"))
        print(first(3), second(4), first(2), second(5))
    """
    script, env = write_script(tmp_path, program), {"LD_LIBRARY_PATH": tmp_path}
    done, recorded = record(tmp_path, *words, script, env=env)
    assert done.stdout == "3 6 1 10\n"
    assert recorded.summary()["pop"]["hybrid"]["threads"] == 5
