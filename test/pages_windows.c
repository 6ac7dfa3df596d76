#include "pages.h"

#include <malloc.h>
#include <string.h>
#include <windows.h>

static const DWORD protections[] = {PAGE_NOACCESS, PAGE_READONLY, PAGE_READWRITE};

size_t page_size(void) { return 4096; }

/* Windows does not overcommit, so writable pages are only reserved until they are touched. */
static LONG commit_on_touch(EXCEPTION_POINTERS *fault)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *const address = (void *)fault->ExceptionRecord->ExceptionInformation[1];
    MEMORY_BASIC_INFORMATION about;
    return fault->ExceptionRecord->ExceptionCode == EXCEPTION_ACCESS_VIOLATION &&
                   VirtualQuery(address, &about, sizeof about) && about.State == MEM_RESERVE &&
                   about.AllocationProtect == PAGE_READWRITE &&
                   VirtualAlloc(address, 1, MEM_COMMIT, PAGE_READWRITE)
               ? EXCEPTION_CONTINUE_EXECUTION
               : EXCEPTION_CONTINUE_SEARCH;
}

char *map_pages(size_t size, page_access access)
{
    enum { LARGEST_COMMITTED = 1 << 28 };
    static void *handler;
    if (!handler)
        handler = AddVectoredExceptionHandler(1, commit_on_touch);
    return VirtualAlloc(NULL, size, MEM_RESERVE | (size > LARGEST_COMMITTED ? 0 : MEM_COMMIT),
                        protections[access]);
}

bool protect_pages(char *start, size_t size, page_access access)
{
    DWORD before;
    return VirtualAlloc(start, size, MEM_COMMIT, protections[access]) &&
           VirtualProtect(start, size, protections[access], &before);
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
