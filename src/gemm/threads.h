/* How many threads a piece of work gets, and the one place that puts them to it. */
#ifndef NBL_THREADS_H
#define NBL_THREADS_H

#include "base/base.h"

/* NBL_ERR_THREADS while a malformed NBL_NUM_THREADS is in force. It then counts as 1. */
nbl_status nbl_check_threads(void);

/* Reads a thread count as a person would set it. False if `text` is not one. */
bool nbl_parse_threads(const char *text, size_t *count);

/* The least work worth a thread. A sleeping worker takes tens of microseconds to start, and a
 * watching one about one. It is a variable so that tests can have small problems cut up. */
enum { NBL_NANOSECONDS_PER_THREAD = 8000 };
extern _Atomic double nbl_nanoseconds_per_thread;

/* Work is cut into up to this many pieces for each thread, so that a slow thread can take fewer. */
enum { NBL_PIECES_PER_THREAD = 4 };

/* How many of `limit` threads repay their waking, for work that takes one thread this long. */
size_t nbl_threads_for(double nanoseconds, size_t limit);

/* Calls task(argument, worker) on up to `threads` threads, each with its own index below `threads`
 * and the caller's floating-point mode. Only one call is certain, so each must go on claiming work
 * until none is left. */
void nbl_parallel(nbl_task *task, void *argument, size_t threads);

/* For work that is not a product, such as a reorder. Covers [0, total) with ranges that are cut at
 * multiples of `step`, on up to `threads` threads. */
typedef void nbl_range_task(void *argument, size_t first, size_t last);
void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t threads);

#endif
