#include "compat/mkl/mkl_link.h"

#if defined(__linux__) && defined(__x86_64__)
#include <link.h>

typedef struct search {
    uintptr_t caller;
    const char *library, *function;
    void *link;
} search;

static void *pointer_to(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static const Elf64_Phdr *segment_of(const struct dl_phdr_info *object, uint32_t type,
                                    uintptr_t address)
{
    for (const Elf64_Phdr *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++)
        if (s->p_type == type &&
            (!address || address - object->dlpi_addr - s->p_vaddr < s->p_memsz))
            return s;
    return NULL;
}

static int search_object(struct dl_phdr_info *object, size_t size NBL_UNUSED, void *argument)
{
    search *const s = argument;
    if (!segment_of(object, PT_LOAD, s->caller))
        return 0;
    const char *const file = strrchr(object->dlpi_name, '/');
    const Elf64_Phdr *const dynamic = segment_of(object, PT_DYNAMIC, 0);
    if (!file || strncmp(file + 1, s->library, strlen(s->library)) != 0 || !dynamic)
        return 1;

    const uintptr_t base = object->dlpi_addr;
    uintptr_t values[DT_NUM] = {0};
    for (const Elf64_Dyn *d = pointer_to(base + dynamic->p_vaddr); d->d_tag != DT_NULL; d++)
        if ((uint64_t)d->d_tag < DT_NUM)
            values[d->d_tag] = d->d_un.d_val;
    /* glibc has added the base to these addresses, and musl has not. */
    const uintptr_t shift = values[DT_STRTAB] < base ? base : 0;
    const char *const names = pointer_to(shift + values[DT_STRTAB]);
    const Elf64_Sym *const symbols = pointer_to(shift + values[DT_SYMTAB]);
    const Elf64_Rela *const links = pointer_to(shift + values[DT_JMPREL]);
    for (size_t i = 0; i < values[DT_PLTRELSZ] / sizeof *links; i++)
        if (strcmp(names + symbols[ELF64_R_SYM(links[i].r_info)].st_name, s->function) == 0 &&
            !segment_of(object, PT_GNU_RELRO, base + links[i].r_offset))
            s->link = pointer_to(base + links[i].r_offset);
    return 1;
}

nbl_any_function *_Atomic *nbl_find_link(const void *caller, const char *library,
                                         const char *function)
{
    search s = {(uintptr_t)caller, library, function, NULL};
    dl_iterate_phdr(search_object, &s);
    return s.link;
}
#else
nbl_any_function *_Atomic *nbl_find_link(const void *caller NBL_UNUSED,
                                         const char *library NBL_UNUSED,
                                         const char *function NBL_UNUSED)
{
    return NULL;
}
#endif
