/* For the files that have yet to include threads/pieces.h. */
#ifndef NBL_GEMM_THREADS_H
#define NBL_GEMM_THREADS_H

#include "threads/pieces.h"

NBL_INLINE void nbl_run_task(void *argument, size_t piece, nbl_worker *worker NBL_UNUSED)
{
    const nbl_pieces *const p = argument;
    ((nbl_task *)(void (*)(void))p->run)(p->argument, piece);
}

NBL_INLINE void nbl_parallel(nbl_task *task, void *argument, size_t threads)
{
    nbl_pieces p = {(nbl_piece_task *)(void (*)(void))task, argument, 0};
    nbl_run_pieces(nbl_run_task, &p, threads, threads);
}

#endif
