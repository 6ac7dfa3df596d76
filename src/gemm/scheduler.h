/* The one scheduler. It cuts a list of jobs into pieces, which threads claim from a counter, so a
 * slow or absent thread delays nobody. */
#ifndef NBL_SCHEDULER_H
#define NBL_SCHEDULER_H

#include "gemm/job.h"

/* Runs `count` jobs that lie `stride` bytes apart, on up to `threads` threads. They may run in any
 * order or at once, so none may touch what another writes. */
void nbl_run_jobs(nbl_job *jobs, size_t stride, size_t count, size_t threads);

NBL_INLINE void nbl_run_job(nbl_job *job, size_t threads) { nbl_run_jobs(job, 0, 1, threads); }

#endif
