# cython: boundscheck=False, wraparound=False
"""Matching, the ideal-network replay and the critical path, over arrays that numpy owns."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "graph.h" nogil:
    ctypedef struct call_row:
        pass

    ctypedef struct call_graph:
        call_row *rows
        int32_t *links
        const int64_t *first_rows
        int32_t rank_count, meeting_count, reduce_function, claimed_receive_function

    ctypedef struct match_faults:
        int64_t unmatched_sends, unmatched_receives, open_wildcards
        int64_t incomplete_meetings, mixed_meetings, worst_inversion_ns

    ctypedef struct interval_set:
        const int64_t *starts
        const int64_t *ends
        const int64_t *lengths_before
        int64_t count

    int match_calls(call_graph *, const int32_t *, int32_t, int, match_faults *)
    int replay_ideally(
        const call_graph *, const interval_set *, const int64_t *, int64_t *, int64_t *, int64_t *
    )
    int find_causes(const call_graph *, int64_t, int32_t *)
    int64_t start_of_waiting(const call_graph *, int64_t, int64_t)


cdef int check(int status) except -1:
    if status:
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
        cdef match_faults faults
        cdef int32_t rank_count = first_rows.shape[0] - 1
        cdef Py_ssize_t row_count = row_bytes.shape[0] // sizeof(call_row)
        if not row_count == links.shape[0] == first_rows[rank_count]:
            raise ValueError("the arrays differ in length")
        self.arrays = (row_bytes, links, first_rows)
        self.graph = call_graph(
            <call_row *>&row_bytes[0], &links[0], &first_rows[0], rank_count, 0,
            reduce_function, claimed_receive_function,
        )
        check(match_calls(
            &self.graph, &communicator_sizes[0], communicator_sizes.shape[0], by_request, &faults
        ))
        self.faults = faults

    def replay(
        self,
        const int64_t[::1] window_starts,
        const int64_t[::1] window_ends,
        const int64_t[::1] lengths_before,
        const int64_t[::1] begins,
        int64_t[::1] finishes,
        int64_t[::1] scratch,
    ):
        cdef int64_t relaxed_calls = 0
        cdef interval_set window = interval_set(
            &window_starts[0], &window_ends[0], &lengths_before[0], window_starts.shape[0]
        )
        check(replay_ideally(
            &self.graph, &window, &begins[0], &finishes[0], &scratch[0], &relaxed_calls
        ))
        return relaxed_calls

    def find_causes(self, int64_t tolerance_ns, int32_t[::1] causes):
        check(find_causes(&self.graph, tolerance_ns, &causes[0]))

    def find_starts_of_waiting(self, int rank, const int64_t[::1] rows, int64_t[::1] starts):
        cdef Py_ssize_t index
        for index in range(rows.shape[0]):
            starts[index] = start_of_waiting(&self.graph, self.graph.first_rows[rank], rows[index])


def walk_back(
    const int64_t[::1] first_waits,
    const int64_t[::1] wait_ends,
    const int32_t[::1] awaited_ranks,
    int rank,
    int64_t time,
    int64_t[::1] cursors,
    int64_t[::1] path,
):
    """Go back from `rank` at `time`, crossing at each wait to the rank that it was for."""
    cdef Py_ssize_t length = 0
    cdef int64_t wait
    while True:
        wait = cursors[rank] - 1
        while wait >= first_waits[rank] and wait_ends[wait] > time:
            wait -= 1
        if wait < first_waits[rank]:
            return length
        cursors[rank] = wait
        path[length] = wait
        length += 1
        rank, time = awaited_ranks[wait], wait_ends[wait]
