/* The library's own worker threads. */
#ifndef NBL_POOL_H
#define NBL_POOL_H

#include "base/base.h"

/* Calls task(argument, 0) on this thread, and offers the indices from 1 to count - 1 to workers.
 * Any that no worker has taken when the first returns are dropped, so the tasks must draw their
 * work from a common store. Returns when every task that started has finished. */
void nbl_pool_run(nbl_task *task, void *argument, size_t count);

/* For the child of a fork, in which the workers do not exist. */
void nbl_pool_forget(void);

#endif
