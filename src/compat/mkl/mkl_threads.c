#include "compat/mkl/mkl_threads.h"

#include "threads/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

size_t nbl_mkl_num_threads(void)
{
    static _Atomic size_t setting = SIZE_MAX;
    if (setting == SIZE_MAX) {
        const char *const text = getenv("MKL_NUM_THREADS");
        size_t count = 0;
        if (text && *text && !nbl_parse_threads(text, &count))
            nbl_host_print("ignoring a setting",
                           "MKL_NUM_THREADS is not a whole number from 0 to 4096");
        setting = count;
    }
    return setting;
}

nbl_threads nbl_mkl_enter(const char *function, const void *caller, size_t wanted)
{
    nbl_threads previous = {0};
    nbl_set_local_threads(NULL, &previous);
    nbl_host_mend_settings();

    nbl_threads threads = previous;
    const bool found = nbl_host_threads(caller, &threads);
    if (wanted && (!threads.count || (found && wanted < threads.count)))
        threads.count = wanted;
    nbl_set_local_threads(&threads, NULL);
    nbl_host_announce(function, nbl_get_num_threads(), found ? "the host's OpenMP" : "its own");
    return previous;
}
