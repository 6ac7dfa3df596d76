/* A model of a machine with many cores, run on one.
 *
 * The library cuts its work for that many threads, and a pool runs the tasks one after another.
 * Time outside the parallel regions counts in full. Time inside one is divided by its tasks, and a
 * barrier is added. Memory bandwidth and uneven pieces are left out, so a real machine is slower.
 */
#include "bench.h"

#include <math.h>

static const double barrier_seconds = 2e-6;

typedef struct tally {
    size_t regions;
    double saved; /* seconds, by running the tasks side by side */
} tally;

static void run_in_turn(void *context, nbl_task *task, void *argument, size_t count)
{
    tally *const so_far = context;
    const double start = now();
    for (size_t i = 0; i < count; i++)
        task(argument, i);
    so_far->saved += (now() - start) * (1 - 1 / (double)count) - barrier_seconds;
    so_far->regions++;
}

row model_many_cores(const settings *s, const trial *t, const nbl_weights *weights, row one_thread)
{
    tally so_far;
    const nbl_pool pool = {run_in_turn, &so_far};
    row r = one_thread;
    r.impl = "model";
    r.threads = s->model;
    r.seconds = HUGE_VAL;
    must(nbl_set_local_threads(&(nbl_threads){s->model, &pool}, NULL));
    for (const double end = now() + s->seconds; isinf(r.seconds) || now() < end;) {
        so_far = (tally){0};
        const double start = now();
        must(t->run(t, weights));
        r.seconds = fmin(r.seconds, now() - start - so_far.saved);
    }
    must(nbl_set_local_threads(NULL, NULL));
    r.regions = so_far.regions;
    r.limit = "ideal";
    r.share = fmin(one_thread.seconds / (double)s->model + barrier_seconds, one_thread.seconds) /
              r.seconds;
    return r;
}
