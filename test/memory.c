/* Memory that shows up a stray access, a stray allocation or a deep stack. */
#include "harness.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
    char *start;
    size_t size;
} mapping;

static mapping mappings[1 << 14];
static size_t mapped;

static char *map(size_t size, int protection)
{
    char *const start =
        mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(start != MAP_FAILED && mapped < NBL_COUNT(mappings));
    mappings[mapped++] = (mapping){start, size};
    return start;
}

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *guarded(size_t size)
{
    const size_t page = page_size(), inside = nbl_round_up(size, page);
    char *const start = map(inside + 2 * page, PROT_NONE) + page;
    assert_true(inside == 0 || mprotect(start, inside, PROT_READ | PROT_WRITE) == 0);
    char *const memory = random_in(0, 2) ? start + inside - size : start;
    size_t i = 0;
    for (; i + 4 <= size; i += 4)
        memcpy(memory + i, &(uint32_t){random_u32()}, 4);
    for (; i < size; i++)
        memory[i] = (char)random_u32();
    return memory;
}

void *guarded_copy(const void *from, size_t size) { return memcpy(guarded(size), from, size); }

void *sparse_memory(size_t size) { return map(size, PROT_READ | PROT_WRITE); }

void seal(const void *memory)
{
    const size_t page = page_size();
    for (const mapping *m = mappings; m < mappings + mapped; m++)
        if ((uintptr_t)memory - (uintptr_t)m->start < m->size && m->size > 2 * page)
            assert_int_equal(mprotect(m->start + page, m->size - 2 * page, PROT_READ), 0);
}

void release_memory(void)
{
    for (; mapped; mapped--)
        munmap(mappings[mapped - 1].start, mappings[mapped - 1].size);
}

_Atomic size_t allocations;
_Atomic bool deny_allocation;

/* Takes the place of the C library's, which is the only allocator that narrowblas calls
 * (allocations.sh checks that). It is hidden, so other libraries in the process keep theirs. */
void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory;
    allocations++;
    return deny_allocation || posix_memalign(&memory, alignment, size) ? NULL
                                                                       : memset(memory, 0xa5, size);
}

void on_small_stack(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
    assert_int_equal(pthread_create(&thread, &attributes, function, argument), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}
