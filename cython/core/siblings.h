/* The libraries that are installed beside libxphi. */
#ifndef XPHI_SIBLINGS_H
#define XPHI_SIBLINGS_H

/* Returns what dlopen does. */
void *xphi_open_sibling(const char *file_name);

#endif
