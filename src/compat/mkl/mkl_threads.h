/* Running on the caller's OpenMP threads. Workers of our own would compete with them for cores,
 * because they spin for a while after each parallel region. */
#ifndef NBL_MKL_THREADS_H
#define NBL_MKL_THREADS_H

#include "compat/host/host.h"

/* What MKL_NUM_THREADS asks for, or 0. */
size_t nbl_mkl_num_threads(void);

/* Until nbl_mkl_leave, this thread's calls use the OpenMP of the code at `caller`, if it has one.
 * A `wanted` count other than 0 limits that team, or else replaces the process's count. Returns
 * what nbl_mkl_leave must put back. */
nbl_threads nbl_mkl_enter(const char *function, const void *caller, size_t wanted);

NBL_INLINE void nbl_mkl_leave(nbl_threads previous) { nbl_set_local_threads(&previous, NULL); }

#endif
