#include "gemm/scheduler.h"

#include "gemm/driver.h"
#include "gemm/threads.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct job_list {
    char *jobs;
    size_t stride, count, pieces;
    _Atomic size_t next_piece;
} job_list;

static nbl_job *job_at(const job_list *list, size_t index)
{
    return (nbl_job *)(list->jobs + index * list->stride);
}

static bool is_empty(const nbl_job *job) { return job->m == 0 || job->n == 0; }

/* Cutting a job into pieces */

typedef struct grid {
    size_t down, across;
    size_t work; /* of its largest piece, in elements of C */
} grid;

/* The grid of at most `pieces` whose largest piece is least work. A piece must also read its
 * columns of B and prepare its rows of A, which is charged as a few more rows and columns. */
static grid best_grid(const nbl_job *job, size_t pieces)
{
    enum { ROWS_TO_READ_B = 4, COLUMNS_TO_PREPARE_A = 8 };
    const size_t m = job->m, n = job->n, mr = nbl_row_step(job);
    const size_t most_down = job->rows_in_order ? 1 : nbl_min(pieces, nbl_ceil_div(m, mr));
    grid best = {.work = SIZE_MAX};
    for (size_t down = 1; down <= most_down; down++) {
        const size_t across = nbl_min(pieces / down, nbl_ceil_div(n, job->nr));
        const size_t rows = nbl_min(m, nbl_round_up(nbl_ceil_div(m, down), mr));
        const size_t columns = nbl_min(n, nbl_round_up(nbl_ceil_div(n, across), job->nr));
        const size_t work =
            (rows + ROWS_TO_READ_B + job->setup_rows) * (columns + COLUMNS_TO_PREPARE_A);
        if (work < best.work)
            best = (grid){down, across, work};
    }
    return best;
}

/* Pieces are a fixed share of the work that is `left`, so they shrink towards the end of a list and
 * the threads finish together. More than one for each thread must cost next to nothing. */
static grid cut(const nbl_job *job, double left, size_t threads)
{
    const double tolerated = 1.02;
    const double share = left > job->nanoseconds ? job->nanoseconds / left : 1;
    const size_t wanted = (size_t)ceil(share * (double)(NBL_PIECES_PER_THREAD * threads));
    const size_t pieces = nbl_threads_for(job->nanoseconds, nbl_max(wanted, 1));
    const grid coarse = best_grid(job, nbl_min(pieces, threads));
    for (size_t rounds = pieces / threads; rounds > 1; rounds--) {
        const grid fine = best_grid(job, rounds * threads);
        if ((double)rounds * (double)fine.work <= tolerated * (double)coarse.work)
            return fine;
    }
    return coarse;
}

/* Returns how many of `threads` the list is worth. */
static size_t cut_all(job_list *list, size_t threads)
{
    double left = 0;
    for (size_t i = 0; i < list->count; i++)
        left += is_empty(job_at(list, i)) ? 0 : job_at(list, i)->nanoseconds;
    threads = nbl_threads_for(left, threads);
    for (size_t i = 0; i < list->count; i++) {
        nbl_job *const job = job_at(list, i);
        job->down = job->across = !is_empty(job);
        if (!is_empty(job) && threads > 1) {
            const grid g = cut(job, left, threads);
            job->down = g.down;
            job->across = g.across;
            left -= job->nanoseconds;
        }
        list->pieces += job->down * job->across;
    }
    return nbl_min(threads, list->pieces);
}

static size_t left_edge(const nbl_job *job, size_t index)
{
    return job->column_share ? job->column_share(job, index, job->across)
                             : nbl_share(job->n, job->nr, index, job->across);
}

static nbl_rect piece_of(const nbl_job *job, size_t index)
{
    if (job->down * job->across == 1)
        return (nbl_rect){0, 0, job->m, job->n};
    const size_t down = index % job->down, across = index / job->down, mr = nbl_row_step(job);
    const size_t top = nbl_share(job->m, mr, down, job->down), left = left_edge(job, across);
    return (nbl_rect){top, left, nbl_share(job->m, mr, down + 1, job->down) - top,
                      left_edge(job, across + 1) - left};
}

/* Sharing prepared A */

static bool have_same_a(const nbl_job *x, const nbl_job *y)
{
    const nbl_shared_a *const a = &x->shared_a, *const b = &y->shared_a;
    return !is_empty(x) && !is_empty(y) && x->m == y->m && a->size == b->size &&
           a->prepare == b->prepare && a->form == b->form && a->source.data == b->source.data &&
           a->source.stride == b->source.stride && a->source.transposed == b->source.transposed;
}

static void prepare_rows(void *argument, size_t first, size_t last)
{
    const nbl_job *const job = argument;
    job->shared_a.prepare(job, first, last, job->prepared);
}

/* Prepares A now wherever several pieces, blocks or jobs would each have to. */
static void share_a(const job_list *list, size_t threads)
{
    for (size_t i = 0; i < list->count; i++) {
        nbl_job *const job = job_at(list, i);
        job->prepared = NULL;
        if (is_empty(job) || !job->shared_a.size)
            continue;
        if (i > 0 && have_same_a(job_at(list, i - 1), job)) {
            job->prepared = job_at(list, i - 1)->prepared;
            continue;
        }
        /* A job that one thread takes whole is left to it, so as not to hold up the others. */
        const bool alone = threads == 1 || list->count == 1;
        if (job->across > 1 || (alone && job->n > job->best.nc) ||
            (i + 1 < list->count && have_same_a(job, job_at(list, i + 1))))
            job->prepared = aligned_alloc(NBL_LINE, nbl_round_up(job->shared_a.size, NBL_LINE));
        /* The workers are about to be woken anyway, so they are worth using for less work. */
        const double worth = NBL_PIECES_PER_THREAD * job->shared_a.nanoseconds;
        if (job->prepared)
            nbl_parallel_ranges(prepare_rows, job, job->m, job->shared_a.step,
                                nbl_threads_for(worth, threads));
    }
}

static void free_shared_a(const job_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        char *const prepared = job_at(list, i)->prepared;
        if (prepared && (i + 1 == list->count || prepared != job_at(list, i + 1)->prepared))
            free(prepared);
    }
}

/* Running */

static void claim_pieces(void *argument, size_t index)
{
    job_list *const list = argument;
    nbl_worker worker = {.index = index};
    const nbl_job *job = job_at(list, 0);
    size_t jobs_passed = 0, pieces_passed = 0;
    for (size_t piece = list->next_piece++; piece < list->pieces; piece = list->next_piece++) {
        while (piece >= pieces_passed + job->down * job->across) {
            pieces_passed += job->down * job->across;
            job = job_at(list, ++jobs_passed);
        }
        const nbl_rect part = piece_of(job, piece - pieces_passed);
        if (part.rows && part.columns)
            nbl_drive(job, part, &worker);
    }
    free(worker.memory);
}

void nbl_run_jobs(nbl_job *jobs, size_t stride, size_t count, size_t threads)
{
    /* The usual small call, which takes so little time that even the counter would show. */
    if (count == 1 && !is_empty(jobs) && !jobs->shared_a.size &&
        (threads == 1 || nbl_threads_for(jobs->nanoseconds, threads) == 1)) {
        nbl_worker worker = {0};
        jobs->prepared = NULL;
        nbl_drive(jobs, (nbl_rect){0, 0, jobs->m, jobs->n}, &worker);
        free(worker.memory);
        return;
    }
    job_list list = {.jobs = (char *)jobs, .stride = stride, .count = count};
    threads = cut_all(&list, threads);
    share_a(&list, threads);
    nbl_parallel(claim_pieces, &list, threads);
    free_shared_a(&list);
}
