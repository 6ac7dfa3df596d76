/* The library's own worker threads. */
#ifndef NBL_POOL_H
#define NBL_POOL_H

#include "threads/pieces.h"

typedef void nbl_worker_task(void *argument, nbl_worker *worker);

/* Runs the task on this thread with index 0, and offers the indices from 1 to count - 1 to workers.
 * Any that has not been taken up when the first returns is dropped, so each task must go on until
 * no work is left. Returns when every task that started has finished. */
void nbl_pool_run(nbl_worker_task *task, void *argument, size_t count);

/* Whether the workers are still watching after their last call. */
bool nbl_pool_is_awake(void);

#endif
