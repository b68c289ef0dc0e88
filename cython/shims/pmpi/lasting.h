/* Memory for what is never freed. The first of it lies beside the shim's own variables, because
 * each further page that a call touches costs it a miss in the TLB. */
#ifndef XPHI_PMPI_LASTING_H
#define XPHI_PMPI_LASTING_H

#include <stddef.h>

/* Zeroed, and at the start of a cache line; NULL if memory ran out. */
void *allocate_lasting(size_t bytes);

#endif
