/* Takes back the names that only this layer has from an object that refers to them weakly.
 *
 * mpi4py's wheels test whether MPI has a newer function by its address. The layer defines them all,
 * so with an older MPI the test would succeed and the call fail. This puts back the null address
 * that the loader would have bound. */
#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library.h"

static const ElfW(Phdr) *segment_of(const struct dl_phdr_info *object, unsigned type,
                                    uintptr_t at) {
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++)
        if (each->p_type == type && (!at || at - object->dlpi_addr - each->p_vaddr < each->p_memsz))
            return each;
    return NULL;
}

/* The loader has made a dynamic section's addresses absolute already. */
static uintptr_t dynamic_entry(const ElfW(Dyn) *entry, long tag) {
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry->d_tag == DT_NULL ? 0 : entry->d_un.d_val;
}

static void clear(const struct dl_phdr_info *object, void **slot) {
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t page = (uintptr_t)slot / page_bytes * page_bytes;
    int is_read_only = segment_of(object, PT_GNU_RELRO, page + page_bytes - 1) != NULL;
    if (is_read_only && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE)) return;
    *slot = NULL;
    if (is_read_only) mprotect((void *)page, page_bytes, PROT_READ);
}

/* The wanted address comes in `dlpi_addr`. */
static int find_object(struct dl_phdr_info *object, size_t size, void *data) {
    struct dl_phdr_info *found = data;
    (void)size;
    if (!segment_of(object, PT_LOAD, found->dlpi_addr)) return 0;
    *found = (struct dl_phdr_info){object->dlpi_addr, NULL, object->dlpi_phdr, object->dlpi_phnum};
    return 1;
}

void withdraw_missing_names(const void *caller, const mpi_library *library) {
    struct dl_phdr_info found = {.dlpi_addr = (uintptr_t)caller}, *object = &found;
    if (!dl_iterate_phdr(find_object, &found)) return;
    const ElfW(Phdr) *dynamic = segment_of(object, PT_DYNAMIC, 0);
    if (!dynamic) return;
    const ElfW(Dyn) *entries = (const ElfW(Dyn) *)(object->dlpi_addr + dynamic->p_vaddr);
    const ElfW(Sym) *symbols = (const ElfW(Sym) *)dynamic_entry(entries, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(entries, DT_STRTAB);
    const Elf64_Rela *relocations = (const Elf64_Rela *)dynamic_entry(entries, DT_RELA);
    size_t count = dynamic_entry(entries, DT_RELASZ) / sizeof *relocations;
    if (!segment_of(object, PT_LOAD, (uintptr_t)relocations)) return;
    for (size_t index = 0; index < count; index++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
        void **slot = (void **)(object->dlpi_addr + relocations[index].r_offset);
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            strstr(names + symbol->st_name, "MPI_") && is_in_layer(*slot) &&
            !library_symbol(library, names + symbol->st_name))
            clear(object, slot);
    }
}
