/* Running on the caller's OpenMP threads. Workers of our own would compete with them for cores,
 * because they spin for a while after each parallel region. */
#ifndef NBL_MKL_THREADS_H
#define NBL_MKL_THREADS_H

#include "compat/host/host.h"

/* Until nbl_mkl_leave, this thread's calls use the OpenMP of the code at `caller`, if it has one.
 * Returns what nbl_mkl_leave must put back. */
nbl_threads nbl_mkl_enter(const char *function, const void *caller);

NBL_INLINE void nbl_mkl_leave(nbl_threads previous) { nbl_set_local_threads(&previous, NULL); }

#endif
