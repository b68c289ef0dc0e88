#include "request_table.h"

#include <stdlib.h>

enum { FIRST_BUCKET_COUNT = 32 };

static int add_buckets(request_table *table) {
    request_table larger = *table;
    larger.bucket_count = table->bucket_count ? 2 * table->bucket_count : FIRST_BUCKET_COUNT;
    if (!(larger.buckets = calloc(larger.bucket_count, sizeof *larger.buckets))) return 0;
    for (size_t bucket = 0; bucket < table->bucket_count; bucket++)
        for (request_entry *entry = table->buckets[bucket], *next; entry; entry = next) {
            next = entry->next_in_bucket;
            entry->next_in_bucket = NULL;
            *link_in_bucket(&larger, entry->handle) = entry;
        }
    free(table->buckets);
    *table = larger;
    return 1;
}

int add_spare_entry(request_table *table) {
    if (table->allocated_count == table->bucket_count && !add_buckets(table)) return 0;
    if (!(table->spare = calloc(1, sizeof *table->spare))) return 0;
    table->allocated_count++;
    return 1;
}

void put_own_first(request_entry *oldest) {
    request_entry *own = oldest;
    while (own && !pthread_equal(own->request.starter, pthread_self())) own = own->younger;
    if (!own || own == oldest) return;
    request carried = own->request;
    for (request_entry *entry = oldest; entry != own->younger; entry = entry->younger) {
        request displaced = entry->request;
        entry->request = carried;
        carried = displaced;
    }
}
