# cython: boundscheck=False, wraparound=False
"""Matching, the ideal-network replay and the critical path, over arrays that numpy owns.

The loops run without the GIL, so that the thread of scratch.py can release the pages behind them.
"""

from libc.stdint cimport int32_t, int64_t

from pyxphi.analysis.scratch import scratch_array


cdef extern from "graph.h" nogil:
    ctypedef struct mpi_calls_row:
        pass

    ctypedef struct call_graph:
        mpi_calls_row *rows
        int32_t *links
        const int64_t *first_rows
        int32_t rank_count, instance_count, reduce_function, claimed_receive_function

    ctypedef struct match_faults:
        int64_t unmatched_sends, unmatched_receives, open_wildcards
        int64_t incomplete_instances, mixed_instances, worst_inversion_ns

    ctypedef struct interval_set:
        const int64_t *starts
        const int64_t *ends
        const int64_t *lengths_before
        int64_t count

    ctypedef struct wait_row:
        int64_t end, path_end
        int32_t awaited_rank

    enum: INSTANCE_SCRATCH_BYTES
    int match_messages(call_graph *, int, match_faults *)
    int link_instances(call_graph *, int32_t)
    void check_instances(const call_graph *, const int32_t *, void *, match_faults *)
    int replay_ideally(
        const call_graph *, const interval_set *, const int64_t *, int64_t *, int64_t *, void *,
        int64_t *,
    )
    void note_arrivals(const call_graph *, void *)
    int64_t list_waits(const call_graph *, const void *, int32_t, int64_t, wait_row *)


cdef int check(int status) except -1 nogil:
    if status:
        with gil:
            raise MemoryError
    return 0


cdef class Graph:
    """The caller has made sure that each row's communicator is an index of `communicator_sizes`."""

    cdef call_graph graph
    cdef object arrays
    cdef readonly dict faults

    def __init__(
        self,
        unsigned char[::1] row_bytes,
        int32_t[::1] links,
        const int64_t[::1] first_rows,
        const int32_t[::1] communicator_sizes,
        *,
        int reduce_function,
        int claimed_receive_function,
        bint by_request,
    ):
        cdef match_faults faults = match_faults(0, 0, 0, 0, 0, 0)
        cdef int32_t rank_count = first_rows.shape[0] - 1
        cdef Py_ssize_t row_count = row_bytes.shape[0] // sizeof(mpi_calls_row)
        if not row_count == links.shape[0] == first_rows[rank_count]:
            raise ValueError("the arrays differ in length")
        self.arrays = (row_bytes, links, first_rows)
        self.graph.rows, self.graph.links = <mpi_calls_row *>&row_bytes[0], &links[0]
        self.graph.first_rows, self.graph.rank_count = &first_rows[0], rank_count
        self.graph.reduce_function = reduce_function
        self.graph.claimed_receive_function = claimed_receive_function
        with nogil:
            check(match_messages(&self.graph, by_request, &faults))
            check(link_instances(&self.graph, communicator_sizes.shape[0]))
        cdef unsigned char[::1] instances = self.instance_scratch()
        with nogil:
            check_instances(&self.graph, &communicator_sizes[0], &instances[0], &faults)
        self.faults = faults

    cdef instance_scratch(self):
        return scratch_array(<int64_t>self.graph.instance_count * INSTANCE_SCRATCH_BYTES, "u1")

    def replay(self, window, const int64_t[::1] begins, int64_t[::1] finishes):
        cdef const int64_t[::1] starts = window.starts_ns, ends = window.ends_ns
        cdef const int64_t[::1] lengths_before = window.lengths_before_ns
        cdef interval_set spans = interval_set(
            &starts[0], &ends[0], &lengths_before[0], starts.shape[0]
        )
        cdef int64_t relaxed_calls = 0, row_count = self.graph.first_rows[self.graph.rank_count]
        cdef int64_t[::1] rows = scratch_array(row_count, "i8")
        cdef unsigned char[::1] instances = self.instance_scratch()
        with nogil:
            check(replay_ideally(
                &self.graph, &spans, &begins[0], &finishes[0], &rows[0], &instances[0],
                &relaxed_calls,
            ))
        return relaxed_calls

    def find_waits(self, int64_t tolerance_ns, int64_t[::1] firsts):
        cdef unsigned char[::1] instances = self.instance_scratch()
        cdef int32_t rank
        with nogil:
            note_arrivals(&self.graph, &instances[0])
            for rank in range(self.graph.rank_count):
                firsts[rank + 1] = firsts[rank] + list_waits(
                    &self.graph, &instances[0], rank, tolerance_ns, NULL
                )
        wait_bytes = scratch_array(firsts[self.graph.rank_count] * sizeof(wait_row), "u1")
        cdef unsigned char[::1] view = wait_bytes
        with nogil:
            for rank in range(self.graph.rank_count):
                list_waits(
                    &self.graph, &instances[0], rank, tolerance_ns,
                    <wait_row *>&view[0] + firsts[rank]
                )
        return wait_bytes

    def walk_back(
        self, unsigned char[::1] wait_bytes, const int64_t[::1] firsts, int rank, int64_t time
    ):
        cdef wait_row *waits = <wait_row *>&wait_bytes[0]
        cdef int64_t[::1] cursors = firsts[1:].copy()
        cdef wait_row *wait
        with nogil:
            while cursors[rank] > firsts[rank]:
                cursors[rank] -= 1
                wait = waits + cursors[rank]
                if wait.end <= time:
                    wait.path_end = time
                    rank, time = wait.awaited_rank, wait.end
        return rank, time
