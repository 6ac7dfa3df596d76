#include "threads/pieces.h"

#include "system/float_mode.h"
#include "system/memory.h"
#include "threads/pool.h"

#include <stdatomic.h>

char *nbl_worker_memory(nbl_worker *worker, size_t size)
{
    if (size > worker->size) {
        nbl_free(worker->memory);
        worker->memory = nbl_allocate(size);
        worker->size = worker->memory ? size : 0;
    }
    return worker->memory;
}

/* The claims on a share: from its front in the low half, and from its back in the high. */
typedef struct claims {
    _Alignas(NBL_LINE) _Atomic uint64_t count;
} claims;

typedef struct region {
    nbl_pieces pieces;
    size_t threads, shares;
    nbl_float_mode mode; /* the caller's */
    claims *claims;
} region;

/* The owner goes forwards and the others backwards, so that it is not disturbed until they meet. */
static void drain(region *r, size_t share, bool owner, nbl_worker *worker)
{
    const size_t first = r->pieces.count * share / r->shares;
    const size_t size = r->pieces.count * (share + 1) / r->shares - first;
    _Atomic uint64_t *const count = &r->claims[share].count;
    for (uint64_t seen; seen = *count, (seen & UINT32_MAX) + (seen >> 32) < size;) {
        seen = atomic_fetch_add(count, owner ? 1 : (uint64_t)1 << 32);
        const size_t front = seen & UINT32_MAX, back = seen >> 32;
        if (front + back < size)
            r->pieces.run(r->pieces.argument, first + (owner ? front : size - 1 - back), worker);
    }
}

static void work(void *argument, nbl_worker *worker)
{
    region *const r = argument;
    nbl_float_mode own;
    nbl_get_float_mode(&own);
    nbl_set_float_mode(&r->mode);
    const size_t home = worker->index * r->shares / r->threads;
    for (size_t share = home; share < home + r->shares; share++)
        drain(r, share < r->shares ? share : share - r->shares, share == home, worker);
    nbl_set_float_mode(&own);
}

/* The threads of a caller's pool are not ours to leave memory with. */
static void work_as_guest(void *argument, size_t index)
{
    nbl_worker worker = {.index = index};
    work(argument, &worker);
    nbl_free(worker.memory);
}

NBL_NOINLINE void run_region(nbl_pieces pieces, size_t threads)
{
    /* If there is no memory for more, neighbouring threads have one share between them. */
    claims few[32];
    claims *const many = threads > NBL_COUNT(few) ? nbl_allocate(threads * sizeof *many) : NULL;
    region r = {.pieces = pieces,
                .threads = threads,
                .shares = many ? threads : nbl_min(threads, NBL_COUNT(few)),
                .claims = many ? many : few};
    nbl_get_float_mode(&r.mode);
    for (size_t share = 0; share < r.shares; share++)
        atomic_init(&r.claims[share].count, 0);

    const int deferred = nbl_defer_cancellation(); /* other threads will use this one's stack */
    const nbl_pool *const pool = nbl_current_pool();
    if (pool)
        pool->parallel_for(pool->context, work_as_guest, &r, threads);
    else
        nbl_pool_run(work, &r, threads);
    nbl_free(many);
    nbl_resume_cancellation(deferred);
}

void nbl_run_pieces(nbl_piece_task *run, void *argument, size_t pieces, size_t threads)
{
    if (threads > 1 && pieces > 1) {
        run_region((nbl_pieces){run, argument, pieces}, nbl_min(threads, pieces));
        return;
    }
    nbl_worker worker = {0};
    for (size_t piece = 0; piece < pieces; piece++)
        run(argument, piece, &worker);
    nbl_free(worker.memory);
}

static void run_part(void *argument, size_t part, nbl_worker *worker NBL_UNUSED)
{
    const nbl_chore *const c = argument;
    c->task(c->argument, nbl_share(c->total, c->step, part, c->parts),
            nbl_share(c->total, c->step, part + 1, c->parts));
}

nbl_chore nbl_cut_chore(nbl_range_task *task, void *argument, size_t total, size_t step,
                        size_t threads)
{
    const size_t parts =
        nbl_min(threads > 1 ? NBL_PIECES_PER_THREAD * threads : 1, nbl_ceil_div(total, step));
    return (nbl_chore){
        .task = task, .argument = argument, .total = total, .step = step, .parts = parts};
}

void nbl_parallel_ranges(nbl_range_task *task, void *argument, size_t total, size_t step,
                         size_t threads)
{
    nbl_chore c = nbl_cut_chore(task, argument, total, step, threads);
    nbl_run_pieces(run_part, &c, c.parts, threads);
}

void nbl_finish_chore(nbl_chore *chore)
{
    for (size_t part; chore->claimed < chore->parts && (part = chore->claimed++) < chore->parts;) {
        run_part(chore, part, NULL);
        chore->finished.value++;
        nbl_announce_change(&chore->finished);
    }
    for (uint32_t finished; (finished = chore->finished.value) < chore->parts;)
        nbl_await_change(&chore->finished, finished, false);
}
