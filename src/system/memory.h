/* The library's only way to allocate. */
#ifndef NBL_MEMORY_H
#define NBL_MEMORY_H

#include "base/base.h"

#include <stdlib.h>

/* Memory that starts a cache line, or NULL if there is none. A size of 0 is no failure. */
NBL_INLINE void *nbl_allocate(size_t size)
{
    const size_t whole_lines = nbl_round_up(nbl_max(size, 1), NBL_LINE);
#ifdef _WIN32
    return _aligned_malloc(whole_lines, NBL_LINE);
#else
    return aligned_alloc(NBL_LINE, whole_lines);
#endif
}

NBL_INLINE void nbl_free(void *memory)
{
#ifdef _WIN32
    _aligned_free(memory);
#else
    free(memory);
#endif
}

#endif
