/* The one place that puts threads to work. Each call here is one parallel region. */
#ifndef NBL_PIECES_H
#define NBL_PIECES_H

#include "threads/signal.h"
#include "threads/threads.h"

/* A thread that runs pieces. No two that run at once in one region have the same index. */
typedef struct nbl_worker {
    size_t index;
    char *memory;
    size_t size;
} nbl_worker;

/* At least `size` aligned bytes, or NULL. The worker keeps them, but not what they hold. */
char *nbl_worker_memory(nbl_worker *worker, size_t size);

/* Work is cut into up to this many pieces for each thread, so that a slow thread can take fewer. */
enum { NBL_PIECES_PER_THREAD = 4 };

typedef void nbl_piece_task(void *argument, size_t piece, nbl_worker *worker);

/* Runs each piece once, on up to `threads` threads, in the caller's floating-point mode. Worker i
 * starts with the i-th share of the pieces, so that a repeated call finds the same data in the same
 * cache. It then takes what others have left. There must be fewer than 2^31 pieces. */
void nbl_run_pieces(nbl_piece_task *run, void *argument, size_t pieces, size_t threads);

/* What a pool's `argument` starts with, for the tests' pool, which shuffles the pieces. */
typedef struct nbl_pieces {
    nbl_piece_task *run;
    void *argument;
    size_t count;
} nbl_pieces;

/* Covers [0, total) with ranges that are cut at multiples of `step`. */
typedef void nbl_range_task(void *argument, size_t first, size_t last);
void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t threads);

/* Ranges of work that some pieces need before they can start, such as preparing A. */
typedef struct nbl_chore {
    nbl_range_task *task;
    void *argument;
    size_t total, step, parts;
    _Atomic size_t claimed;
    nbl_signal finished;
} nbl_chore;

/* Covers [0, total) with ranges that are cut at multiples of `step`, a few for each thread. */
nbl_chore nbl_cut_chore(nbl_range_task *task, void *argument, size_t total, size_t step,
                        size_t threads);

/* Runs the parts that nobody has claimed, and waits for those that others are running. */
void nbl_finish_chore(nbl_chore *chore);

#endif
