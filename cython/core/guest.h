/* How a process becomes a guest of its rank's journal: by loading libxphi with XPHI_JOURNAL set,
 * or by being forked from a process that records. */
#ifndef XPHI_GUEST_H
#define XPHI_GUEST_H

/* Writes a guest's last samples, counts and CPU time, and stops its side threads. It is called at
 * exit, and does nothing in a host. */
void xphi_guest_leaves(void);

#endif
