/* Memory that shows up a stray access, a stray allocation or a deep stack. */
#include "harness.h"
#include "pages.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct mapping {
    char *start;
    size_t size;
} mapping;

static mapping mappings[1 << 14];
static size_t mapped;

static char *map(size_t size, page_access access)
{
    char *const start = map_pages(size, access);
    assert_true(start && mapped < NBL_COUNT(mappings));
    mappings[mapped++] = (mapping){start, size};
    return start;
}

void *guarded(size_t size)
{
    const size_t page = page_size(), inside = nbl_round_up(size, page);
    char *const start = map(inside + 2 * page, NO_ACCESS) + page;
    assert_true(inside == 0 || protect_pages(start, inside, READ_WRITE));
    char *const memory = random_in(0, 2) ? start + inside - size : start;
    size_t i = 0;
    for (; i + 4 <= size; i += 4)
        memcpy(memory + i, &(uint32_t){random_u32()}, 4);
    for (; i < size; i++)
        memory[i] = (char)random_u32();
    return memory;
}

void *guarded_copy(const void *from, size_t size) { return memcpy(guarded(size), from, size); }

void *sparse_memory(size_t size) { return map(size, READ_WRITE); }

void seal(const void *memory)
{
    const size_t page = page_size();
    for (const mapping *m = mappings; m < mappings + mapped; m++)
        if ((uintptr_t)memory - (uintptr_t)m->start < m->size && m->size > 2 * page)
            assert_true(protect_pages(m->start + page, m->size - 2 * page, READ_ONLY));
}

void release_memory(void)
{
    for (; mapped; mapped--)
        unmap_pages(mappings[mapped - 1].start, mappings[mapped - 1].size);
}

_Atomic size_t allocations;
_Atomic bool deny_allocation;

bool admit_allocation(void)
{
    allocations++;
    return !deny_allocation;
}

void on_small_stack(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
#ifdef NBL_ADDRESS_SANITIZED
    const size_t bytes = 192 << 10; /* it pads every frame */
#else
    const size_t bytes = 128 << 10;
#endif
    assert_int_equal(pthread_attr_setstacksize(&attributes, bytes), 0);
    assert_int_equal(pthread_create(&thread, &attributes, function, argument), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}
