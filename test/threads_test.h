#ifndef THREADS_TEST_H
#define THREADS_TEST_H

#include "harness.h"

#include <pthread.h>

/* Starts a thread for each task, up to 64. */
extern const nbl_pool spawning_pool;

size_t live_threads(void);

/* Whether ones by ones comes out right. It does not assert, so that a child can call it. */
bool multiply_ones(size_t side);

void nap(long microseconds);

/* Runs `observe` on each of `count` threads at once, with the worker's index. */
bool holds_on_all_threads(size_t count, bool (*observe)(size_t worker));

void run_pool_tests(void);
void run_system_tests(void);

#endif
