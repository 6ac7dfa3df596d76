/* The library's only way to allocate. */
#ifndef NBL_MEMORY_H
#define NBL_MEMORY_H

#include "base/base.h"

#include <stdlib.h>

/* Memory that starts a cache line, or NULL if there is none. A size of 0 is no failure. */
NBL_INLINE void *nbl_allocate(size_t size)
{
    return aligned_alloc(NBL_LINE, nbl_round_up(nbl_max(size, 1), NBL_LINE));
}

NBL_INLINE void nbl_free(void *memory) { free(memory); }

#endif
