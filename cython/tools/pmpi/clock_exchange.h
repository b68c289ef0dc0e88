/* Measures each clock's offset from rank 0's, by ping-pong down a binomial tree. One rank measures
 * for each clock, and tells the others on it. Every function is collective. */
#ifndef XPHI_PMPI_CLOCK_EXCHANGE_H
#define XPHI_PMPI_CLOCK_EXCHANGE_H

#include "messages.h"
#include "tables/clock.h"

typedef struct {
    own_comm neighbours, measurers;
    int measures;
} clock_exchange;

clock_exchange open_clock_exchange(const own_comm *world);
clock_offsets_row measure_clock(const clock_exchange *exchange, const own_comm *world);
void close_clock_exchange(clock_exchange *exchange);

#endif
