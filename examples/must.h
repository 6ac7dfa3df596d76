/* An example's way with errors: say what went wrong, and stop. */
#ifndef MUST_H
#define MUST_H

#include <narrowblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void must(nbl_status status)
{
    if (status != NBL_OK) {
        fprintf(stderr, "%s\n", nbl_status_message(status));
        exit(1);
    }
}

/* Zeroed. */
static inline void *must_allocate(size_t count, size_t size)
{
    void *const memory = calloc(count ? count : 1, size);
    must(memory ? NBL_OK : NBL_ERR_MEMORY);
    return memory;
}

static inline double seconds_now(void)
{
#ifdef _WIN32 /* whose clock() tells the time that has passed */
    return (double)clock() / CLOCKS_PER_SEC;
#else
    struct timespec t;
    timespec_get(&t, TIME_UTC);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
#endif
}

#endif
