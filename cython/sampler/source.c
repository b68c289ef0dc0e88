#include "source.h"

#include <stdlib.h>
#include <string.h>

void *xphi_source_new(size_t size, void (*sample)(xphi_source *), int value_count) {
    xphi_source *source = calloc(1, size);
    if (!source) return NULL;
    source->sample = sample;
    source->value_count = value_count;
    source->stream_fd = -1;
    pthread_mutex_init(&source->latest_lock, NULL);
    return source;
}

void xphi_reading_begin(xphi_reading *reading) {
    memset(reading->values, 0xff, sizeof reading->values);
    reading->read_ns = 0;
    reading->status = 0;
    reading->time_ns = xphi_monotonic_ns();
}

void xphi_reading_finish(xphi_source *source, xphi_reading *reading, int status) {
    int64_t read_ns = xphi_monotonic_ns() - reading->time_ns;
    reading->time_ns += read_ns / 2;
    reading->read_ns = read_ns < INT32_MAX ? (int32_t)read_ns : INT32_MAX;
    reading->status = status;
    if (status) memset(reading->values, 0xff, sizeof reading->values);
    xphi_source_publish(source, reading);
}

void xphi_source_publish(xphi_source *source, const xphi_reading *reading) {
    xphi_append(source->table, reading);
    pthread_mutex_lock(&source->latest_lock);
    source->latest = *reading;
    if (!reading->status) source->latest_good = *reading;
    pthread_mutex_unlock(&source->latest_lock);
}

void xphi_source_latest(xphi_source *source, int good_only, xphi_reading *reading) {
    pthread_mutex_lock(&source->latest_lock);
    *reading = good_only ? source->latest_good : source->latest;
    pthread_mutex_unlock(&source->latest_lock);
}
