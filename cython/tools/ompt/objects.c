/* The PMPI layer's view of the loader. Two libraries cannot build from one source side by side. */
#include "tools/pmpi/objects.c"
