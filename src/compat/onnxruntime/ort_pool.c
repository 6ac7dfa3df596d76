/* Lends ONNX Runtime's threads to the library.
 *
 * ONNX Runtime does not say how many there are, and work that is cut for too many is slower. So a
 * product is cut for the most that have been seen at work together. Now and then one is cut for
 * twice as many, to see whether more turn up. Each trial that finds none puts the next further off.
 */
#include "compat/onnxruntime/ort_layer.h"

#include <stdatomic.h>

/* In nanoseconds. Its threads spin, but the nodes around a small product leave their data in one
 * core's cache. Set on Zen 5, with MiniLM's short queries. */
enum { WAKE_TIME = 4000 };

typedef struct loan {
    nbl_ort_pool *pool;
    const OrtKernelContext *context;
} loan;

typedef struct trial {
    nbl_task *task;
    void *argument;
    _Atomic size_t working, most;
} trial;

void nbl_ort_raise(_Atomic size_t *most, size_t value)
{
    for (size_t old = *most; old < value && !atomic_compare_exchange_weak(most, &old, value);)
        ;
}

static void count_and_run(void *argument, size_t index)
{
    trial *const t = argument;
    nbl_ort_raise(&t->most, ++t->working);
    t->task(t->argument, index);
    t->working--;
}

static void parallel_for(void *context, nbl_task *task, void *argument, size_t count)
{
    const loan *const l = context;
    nbl_ort_pool *const pool = l->pool;
    if (count <= pool->size) {
        nbl_ort_ok(nbl_ort->KernelContext_ParallelFor(l->context, task, count, 0, argument));
        return;
    }
    trial t = {.task = task, .argument = argument};
    nbl_ort_ok(nbl_ort->KernelContext_ParallelFor(l->context, count_and_run, count, 0, &t));
    if (t.most > pool->size)
        nbl_ort_raise(&pool->size, t.most);
    else
        pool->next_trial = pool->products + ++pool->trials;
}

OrtStatus *nbl_ort_run_in_pool(const nbl_ort_layer *layer, OrtKernelContext *context)
{
    nbl_ort_pool *const pool = layer->pool;
    const size_t size = pool->size, count = pool->products++ < pool->next_trial ? size : 2 * size;
    nbl_timed_pool timed = {.pool = {parallel_for, &(loan){pool, context}},
                            .wake_nanoseconds = WAKE_TIME};
    const nbl_pool lent = nbl_pool_of(&timed);
    nbl_threads previous;
    nbl_set_local_threads(&(nbl_threads){nbl_min(count, NBL_MAX_THREADS), &lent}, &previous);
    OrtStatus *const status = nbl_ort_run(layer, context);
    nbl_set_local_threads(&previous, NULL);
    return status;
}
