/* Every call into PAPI 5 to 7, which is loaded at run time. Failures are PAPI's negative codes. */
#ifndef XPHI_PAPI_CALLS_H
#define XPHI_PAPI_CALLS_H

#include <stdint.h>
#include <sys/types.h>

enum { XPHI_PAPI_NAME_BYTES = 512 };

/* Returns the version (major << 24 | minor << 16), 0 if the library is absent, or an error. */
int xphi_papi_load(const char *library);
/* The library that was loaded, as it was named. */
const char *xphi_papi_library(void);
void xphi_papi_forget(void); /* in a forked child, which must load it anew */
const char *xphi_papi_error_text(int status);

int xphi_papi_find_event(const char *name, int *code, int *component);

/* Returns a running event set. With `tid` 0 it counts the caller; with another it attaches. */
int xphi_papi_open_set(const int *codes, int size, int multiplex, pid_t tid, int inherit);
int xphi_papi_read_set(int set, long long *counts);
void xphi_papi_close_set(int set);

#endif
