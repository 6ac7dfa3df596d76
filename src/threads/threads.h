/* Which threads a call may use, and how many of them a piece of work repays. */
#ifndef NBL_THREADS_H
#define NBL_THREADS_H

#include "base/base.h"

/* NBL_ERR_THREADS while a malformed NBL_NUM_THREADS is in force. It then counts as 1. */
nbl_status nbl_check_threads(void);

/* Reads a thread count as a person would set it. False if `text` is not one. */
bool nbl_parse_threads(const char *text, size_t *count);

/* The pool in force for the calling thread, or NULL for the library's workers. */
const nbl_pool *nbl_current_pool(void);

/* What waking a pool costs, if it does not say. A sleeping worker takes tens of microseconds to
 * start, and a watching one about one. It is a variable so that tests can have small problems cut
 * up. */
enum { NBL_NANOSECONDS_PER_THREAD = 8000 };
extern _Atomic double nbl_nanoseconds_per_thread;

/* What waking the pool in force costs, in nanoseconds. */
double nbl_wake_time(void);

/* How many of `limit` threads repay their waking, for work that takes one thread this long. */
size_t nbl_threads_for(double nanoseconds, size_t limit);

#endif
