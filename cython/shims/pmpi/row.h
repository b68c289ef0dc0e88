/* A row of /mpi/calls. pyxphi/log/tables/mpi.py declares the same layout and explains it. */
#ifndef XPHI_PMPI_ROW_H
#define XPHI_PMPI_ROW_H

#include <stdint.h>

enum {
    NOTHING, SEND, RECEIVE, START_SEND, START_RECEIVE, END_SEND, END_RECEIVE, CANCELLED, PROBE,
    CLAIM, COLLECTIVE, START_COLLECTIVE, END_COLLECTIVE, POLL, FIXED, UNKNOWN, STARTUP,
    SETUP, OWN, FAILED,
};

enum { NO_PEER = -1, ANY_PEER = -2, OUTSIDE_PEER = -3, ANY_TAG = -1 };

typedef struct __attribute__((packed)) {
    int64_t start, end, bytes;
    int32_t peer, tag;
    uint32_t communicator, request;
    uint16_t function, thread;
    uint8_t action, continues;
} call_row;

#endif
