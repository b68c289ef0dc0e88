/* Regions for C and C++ programs that pyxphi records.
 *
 *     cc $(pyxphi config --cflags) app.c $(pyxphi config --libs)
 *
 * Each thread has its own stack of regions. With no recording these calls do nothing. They keep no
 * pointer to a name and leave errno alone. Do not call them from a signal handler. */
#ifndef XPHI_H
#define XPHI_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Begins a region inside the one that this thread has open. */
void xphi_begin(const char *name);

/* Ends this thread's innermost region of that name, or its innermost one if `name` is NULL. */
void xphi_end(const char *name);

/* The same two, for a name that need not end in NUL. */
void xphi_begin_n(const char *name, size_t length);
void xphi_end_n(const char *name, size_t length);

#ifdef __cplusplus
}
#endif

#endif
