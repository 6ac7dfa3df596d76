#include "compat/mkl/mkl_threads.h"

nbl_threads nbl_mkl_enter(const char *function, const void *caller)
{
    nbl_threads previous = {0};
    nbl_set_local_threads(NULL, &previous);
    nbl_host_mend_settings();

    nbl_threads threads = previous;
    const bool found = nbl_host_threads(caller, &threads);
    nbl_set_local_threads(&threads, NULL);
    nbl_host_announce(function, nbl_get_num_threads(), found ? "the host's OpenMP" : "its own");
    return previous;
}
