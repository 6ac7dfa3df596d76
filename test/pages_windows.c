#include "pages.h"

#include <malloc.h>
#include <string.h>
#include <windows.h>

static const DWORD protections[] = {PAGE_NOACCESS, PAGE_READONLY, PAGE_READWRITE};

size_t page_size(void) { return 4096; }

/* Under wine, pages take no memory until they are touched, if they are committed in modest steps.
 * Committing them from a fault would lose the upper vector registers there. */
char *map_pages(size_t size, page_access access)
{
    const size_t step = (size_t)1 << 28;
    char *const start = VirtualAlloc(NULL, size, MEM_RESERVE, protections[access]);
    for (size_t at = 0; start && at < size; at += step)
        if (!VirtualAlloc(start + at, size - at < step ? size - at : step, MEM_COMMIT,
                          protections[access]))
            return NULL;
    return start;
}

bool protect_pages(char *start, size_t size, page_access access)
{
    DWORD before;
    return VirtualProtect(start, size, protections[access], &before);
}

void unmap_pages(char *start, size_t size)
{
    (void)size;
    VirtualFree(start, 0, MEM_RELEASE);
}

static void *allocate(size_t size, size_t alignment)
{
    void *const memory = admit_allocation() ? _aligned_offset_malloc(size, alignment, 0) : NULL;
    return memory ? memset(memory, 0xa5, size) : NULL;
}

/* The library calls _aligned_malloc through this pointer, which the C library would supply. */
/* NOLINTNEXTLINE: the name is not ours to choose */
void *(*__imp__aligned_malloc)(size_t, size_t) = allocate;
