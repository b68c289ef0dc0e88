#include "objects.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    int (*is_wanted)(const loaded_object *, const void *);
    const void *criterion;
    loaded_object *object;
} object_search;

static int visit_object(struct dl_phdr_info *info, size_t size, void *data) {
    const object_search *search = data;
    loaded_object *object = search->object;
    (void)size;
    object->position++;
    object->base = info->dlpi_addr;
    object->segments = info->dlpi_phdr;
    object->segment_count = info->dlpi_phnum;
    object->start = UINTPTR_MAX;
    object->end = 0;
    for (int index = 0; index < object->segment_count; index++) {
        const ElfW(Phdr) *segment = &object->segments[index];
        uintptr_t start = object->base + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) continue;
        if (start < object->start) object->start = start;
        if (start + segment->p_memsz > object->end) object->end = start + segment->p_memsz;
    }
    if (!search->is_wanted(object, search->criterion)) return 0;
    snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
    return 1;
}

int find_object(int (*is_wanted)(const loaded_object *, const void *), const void *criterion,
                loaded_object *object) {
    object->position = -1;
    return dl_iterate_phdr(visit_object, &(object_search){is_wanted, criterion, object});
}

static int is_at(const loaded_object *object, const void *position) {
    return object->position == *(const int *)position;
}

int find_object_holding(const void *address, loaded_object *object) {
    return find_object(holds, address, object);
}

int find_object_at(int position, loaded_object *object) {
    return find_object(is_at, &position, object);
}

int is_in_layer(const void *address) {
    /* The linker defines these two, at the ends of the layer's code. */
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    extern const char _etext[] __attribute__((visibility("hidden")));
    return (uintptr_t)__ehdr_start <= (uintptr_t)address && (uintptr_t)address < (uintptr_t)_etext;
}

void *open_object(const loaded_object *object) {
    return dlopen(object->position ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

/* With an address, the segment must hold it. */
static const ElfW(Phdr) *segment_of(const loaded_object *object, unsigned type, uintptr_t address) {
    const ElfW(Phdr) *end = object->segments + object->segment_count;
    for (const ElfW(Phdr) *each = object->segments; each < end; each++)
        if (each->p_type == type &&
            (!address || address - object->base - each->p_vaddr < each->p_memsz))
            return each;
    return NULL;
}

/* Returns the value of the dynamic section's entry number `index` with this tag, or 0. */
static uintptr_t dynamic_value(const loaded_object *object, long tag, int index) {
    const ElfW(Phdr) *dynamic = segment_of(object, PT_DYNAMIC, 0);
    if (!dynamic) return 0;
    for (const ElfW(Dyn) *entry = (void *)(object->base + dynamic->p_vaddr);
         entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag && !index--) return entry->d_un.d_val;
    return 0;
}

/* The loader has made these addresses absolute, unless the section is read-only. */
static void *dynamic_address(const loaded_object *object, long tag) {
    uintptr_t value = dynamic_value(object, tag, 0);
    return (void *)(!value || holds(object, (void *)value) ? value : object->base + value);
}

const char *dependency_of(const loaded_object *object, int index) {
    uintptr_t offset = dynamic_value(object, DT_NEEDED, index);
    return offset ? (const char *)dynamic_address(object, DT_STRTAB) + offset : NULL;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int depends_on(const loaded_object *object, const void *path) {
    const char *name;
    for (int index = 0; (name = dependency_of(object, index)); index++)
        if (!strcmp(file_name(name), file_name(path))) return 1;
    return 0;
}

void go_to_root(loaded_object *object) {
    loaded_object user;
    while (find_object(depends_on, object->path, &user) && user.position < object->position)
        *object = user;
}

/* Only the hash table knows the number of symbols. In GNU's, the last chain ends at the last one,
 * and the lowest bit marks the end of a chain. */
static size_t count_symbols(const loaded_object *object) {
    const uint32_t *table = dynamic_address(object, DT_HASH);
    if (table) return table[1];
    if (!(table = dynamic_address(object, DT_GNU_HASH))) return 0;
    uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2], last = 0;
    const uint32_t *buckets = table + 4 + filter_words * (sizeof(uintptr_t) / sizeof *table);
    for (uint32_t index = 0; index < bucket_count; index++)
        if (buckets[index] > last) last = buckets[index];
    if (last < first_hashed) return first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1)) last++;
    return last + 1;
}

symbol_table symbols_of(const loaded_object *object) {
    return (symbol_table){dynamic_address(object, DT_SYMTAB), count_symbols(object),
                          dynamic_address(object, DT_STRTAB)};
}

static int has_symbol(const loaded_object *object, const char *pattern, int is_defined) {
    symbol_table table = symbols_of(object);
    for (const ElfW(Sym) *symbol = table.symbols; symbol < table.symbols + table.count; symbol++) {
        const char *name = table.names + symbol->st_name;
        if ((symbol->st_shndx != SHN_UNDEF) == is_defined && *name == *pattern &&
            !fnmatch(pattern, name, 0))
            return 1;
    }
    return 0;
}

int defines(const loaded_object *object, const char *pattern) {
    return has_symbol(object, pattern, 1);
}

int imports(const loaded_object *object, const char *pattern) {
    return has_symbol(object, pattern, 0);
}

int is_mpi_name(const char *name) { return !strncmp(name + (*name == 'P'), "MPI", 3); }

void visit_slots(const loaded_object *object, int (*is_wanted)(const char *name),
                 slot_visitor *visit, const void *data) {
    static const long tags[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    symbol_table table = symbols_of(object);
    for (size_t kind = 0; kind < sizeof tags / sizeof *tags; kind++) {
        const ElfW(Rela) *relocation = dynamic_address(object, tags[kind][0]);
        size_t count = dynamic_value(object, tags[kind][1], 0) / sizeof *relocation;
        for (; count--; relocation++) {
            const ElfW(Sym) *symbol = &table.symbols[ELF64_R_SYM(relocation->r_info)];
            const char *name = table.names + symbol->st_name;
            if (is_wanted(name))
                visit(object, symbol, name, (void *)(object->base + relocation->r_offset), data);
        }
    }
}

int overwrite(const loaded_object *object, uintptr_t *place, uintptr_t value) {
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t page = (uintptr_t)place / page_bytes * page_bytes;
    const ElfW(Phdr) *segment = segment_of(object, PT_LOAD, (uintptr_t)place);
    if (!segment) return 0;
    int is_read_only =
        !(segment->p_flags & PF_W) || segment_of(object, PT_GNU_RELRO, page + page_bytes - 1);
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (is_read_only && mprotect((void *)page, page_bytes, protection | PROT_WRITE)) return 0;
    *place = value;
    if (is_read_only) mprotect((void *)page, page_bytes, protection);
    return 1;
}
