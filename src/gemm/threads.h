/* How many threads a job gets, and the one place that starts them. */
#ifndef NBL_THREADS_H
#define NBL_THREADS_H

#include "base/base.h"

/* NBL_ERR_THREADS while a malformed NBL_NUM_THREADS is in force. It then counts as 1. */
nbl_status nbl_check_threads(void);

/* Reads a thread count as a person would set it. False if `text` is not one. */
bool nbl_parse_threads(const char *text, size_t *count);

/* The least work worth a thread. A sleeping worker takes tens of microseconds to start; a spinning
 * one, about two. It is a variable so that tests can have small problems cut up. */
enum { NBL_NANOSECONDS_PER_THREAD = 20000 };
extern double nbl_nanoseconds_per_thread;

/* How many of `limit` threads repay their waking, for a job that takes one this long. */
size_t nbl_threads_for(double nanoseconds, size_t limit);

/* Calls task(argument, i) for each i below count, in parallel if that can be done. */
void nbl_parallel(nbl_task *task, void *argument, size_t count);

/* The same for [0, total), cut evenly into at most `shares` ranges at multiples of `step`. */
typedef void nbl_range_task(void *argument, size_t first, size_t last);
void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t shares);

/* Where share `index` of `count` starts, when `total` is cut evenly at multiples of `step`. */
NBL_INLINE size_t nbl_share(size_t total, size_t step, size_t index, size_t count)
{
    return nbl_min(total, nbl_ceil_div(total, step) * index / count * step);
}

#endif
