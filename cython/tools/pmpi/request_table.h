/* A hash table from a handle to a queue of requests. A zeroed table is empty; it has no lock. */
#ifndef XPHI_PMPI_REQUEST_TABLE_H
#define XPHI_PMPI_REQUEST_TABLE_H

#include <pthread.h>

#include "shim.h"

typedef struct {
    uint8_t part_count;
    uint8_t is_persistent, is_active, is_cancel_requested;
    pthread_t starter;
    operation parts[2]; /* as they were started; only MPI_Isendrecv has two */
} request;

/* Only the oldest entry of each handle is in its bucket's chain. */
typedef struct request_entry {
    word handle;
    struct request_entry *next_in_bucket, *younger;
    request request;
    struct request_entry *newest; /* valid in the oldest entry, if that has a `younger` */
} request_entry;

typedef struct {
    request_entry **buckets;
    request_entry *spare;
    size_t bucket_count; /* a power of two, and at least the entries ever allocated */
    size_t allocated_count;
} request_table;

/* Returns 0 if memory ran out. */
int add_spare_entry(request_table *table);
/* Moves the calling thread's oldest request, if it has one, to the front of a queue. */
void put_own_first(request_entry *oldest);

static inline request_entry **link_in_bucket(const request_table *table, word handle) {
    size_t bucket = (handle * 0x9e3779b97f4a7c15u) >> 32 & (table->bucket_count - 1);
    request_entry **link = &table->buckets[bucket];
    while (*link && UNLIKELY((*link)->handle != handle)) link = &(*link)->next_in_bucket;
    return link;
}

/* Finds the request that this thread means by a handle, or NULL if that stands for nothing. */
static inline request_entry **link_to_request(request_table *table, word handle) {
    if (UNLIKELY(!table->buckets)) return NULL;
    request_entry **link = link_in_bucket(table, handle);
    if (UNLIKELY(!*link)) return NULL;
    if (UNLIKELY((*link)->younger)) put_own_first(*link);
    return link;
}

/* Room for the handle's newest request, or NULL if memory ran out. */
static inline request *add_request(request_table *table, word handle) {
    if (UNLIKELY(!table->spare) && !add_spare_entry(table)) return NULL;
    request_entry *fresh = table->spare, **link = link_in_bucket(table, handle);
    table->spare = fresh->next_in_bucket;
    fresh->handle = handle;
    fresh->request.starter = pthread_self();
    fresh->next_in_bucket = fresh->younger = NULL;
    request_entry *oldest = *link;
    if (UNLIKELY(oldest)) {
        (oldest->younger ? oldest->newest : oldest)->younger = fresh;
        oldest->newest = fresh;
    } else {
        *link = fresh;
    }
    return &fresh->request;
}

static inline void remove_request(request_table *table, request_entry **link) {
    request_entry *oldest = *link, *heir = oldest->younger;
    if (UNLIKELY(heir)) {
        heir->next_in_bucket = oldest->next_in_bucket;
        heir->newest = oldest->newest;
    }
    *link = heir ? heir : oldest->next_in_bucket;
    oldest->next_in_bucket = table->spare;
    table->spare = oldest;
}

#endif
