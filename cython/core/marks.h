/* Regions that native code begins and ends by name: xphi.h's, Kokkos's and MPI_Pcontrol's. */
#ifndef XPHI_MARKS_H
#define XPHI_MARKS_H

#include "lanes.h"
#include "xphi.h"

/* The Python binding sets this. It returns the lane of the asyncio task that the calling thread is
 * running, or NULL, and needs no GIL. */
extern xphi_lane *(*_Atomic xphi_lane_of_task)(void);

#endif
