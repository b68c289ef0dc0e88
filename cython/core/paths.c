#include "paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "notes.h"
#include "tables/regions.h"

static const char *const KIND_NAMES[] = KINDS;

const xphi_path xphi_root_path = {.number = NO_PATH};

static uint8_t kind_of(const xphi_path *parent, const xphi_region *region) {
    return region->kind == XPHI_PARENTS_KIND ? parent->kind : region->kind;
}

/* Returns the path, or NULL and the branch where it belongs. */
static inline const xphi_path *find(const xphi_journal *journal, const xphi_path *parent,
                                    const xphi_region *region, _Atomic xphi_offset **branch) {
    uint64_t route = (region->hash ^ parent->number) * UINT64_C(0x9E3779B97F4A7C15);
    for (_Atomic xphi_offset *branches = journal->header->paths;; route <<= 2) {
        *branch = &branches[route >> 62];
        xphi_path *path = xphi_at(journal, **branch);
        if (!path || (path->parent == parent->number && path->length == region->length &&
                      path->kind == kind_of(parent, region) &&
                      path->is_offload == region->is_offload &&
                      !memcmp(path->name, region->name, region->length)))
            return path;
        branches = path->branches;
    }
}

static xphi_path *make(xphi_journal *journal, const xphi_path *parent, const xphi_region *region) {
    xphi_path *path = xphi_allocate(journal, sizeof *path + region->length);
    char *name = path ? xphi_quoted(region->name, region->length) : NULL;
    if (!name) return NULL;
    path->number = ++journal->header->path_count;
    path->parent = parent->number;
    path->length = region->length;
    path->kind = kind_of(parent, region);
    path->is_offload = region->is_offload;
    memcpy(path->name, region->name, region->length);
    int is_noted =
        xphi_note(journal, "[\"path\", %u, %u, %s, \"%s\", %s]", path->number, path->parent, name,
                  KIND_NAMES[path->kind], path->is_offload ? "true" : "false");
    free(name);
    journal->header->path_count -= !is_noted;
    return is_noted ? path : NULL;
}

__attribute__((noinline)) static const xphi_path *add(xphi_journal *journal,
                                                      const xphi_path *parent,
                                                      const xphi_region *region) {
    if (!xphi_journal_lock(journal)) return NULL;
    xphi_header *header = journal->header;
    int programs_errno = errno;
    _Atomic xphi_offset *branch;
    const xphi_path *path = find(journal, parent, region, &branch);
    if (!path && header->path_count >= header->most_paths)
        xphi_report(journal, XPHI_TOO_MANY_PATHS,
                    "regions were nested or named in over %u ways; those in new places are dropped "
                    "and counted. Keep counters and ids out of region names",
                    header->most_paths);
    else if (!path && (path = make(journal, parent, region)))
        *branch = xphi_offset_of(journal, path);
    xphi_release(&header->lock);
    errno = programs_errno;
    return path;
}

const xphi_path *xphi_path_of(xphi_journal *journal, const xphi_path *parent,
                              const xphi_region *region) {
    _Atomic xphi_offset *branch;
    const xphi_path *path = find(journal, parent, region, &branch);
    return LIKELY(path) ? path : add(journal, parent, region);
}
