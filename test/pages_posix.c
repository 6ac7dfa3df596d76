#include "pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

char *map_pages(size_t size, page_access access)
{
    char *const start =
        mmap(NULL, size, protections[access], MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

bool protect_pages(char *start, size_t size, page_access access)
{
    return mprotect(start, size, protections[access]) == 0;
}

void unmap_pages(char *start, size_t size) { munmap(start, size); }

/* This is the only allocator that narrowblas calls (allocations.sh checks that). It is hidden, so
 * other libraries in the process keep the C library's. */
void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory;
    return admit_allocation() && posix_memalign(&memory, alignment, size) == 0
               ? memset(memory, 0xa5, size)
               : NULL;
}
