/* AOCL's batches: groups in order, and a group's problems in parallel where that is safe. */
#include "compat/aocl/aocl_gemm.h"
#include "gemm/threads.h"

#include <stdlib.h>

/* Problems [first, first + count) of a batch, which differ only in their matrices. */
typedef struct group {
    const nbl_aocl_batch *batch;
    size_t index, first, count;
    nbl_epilogue epilogue;
    size_t threads_each;
    const char *_Atomic reason;
} group;

static void *pointer_at(const void *array, size_t i)
{
    void *pointer;
    memcpy(&pointer, (const char *)array + i * sizeof pointer, sizeof pointer);
    return pointer;
}

static double factor_at(const nbl_aocl_batch *b, const void *array, size_t i)
{
    return nbl_is_integer(b->form.a_type) ? (double)((const int32_t *)array)[i]
                                          : (double)((const float *)array)[i];
}

static nbl_aocl_call problem_of(const group *in, size_t i)
{
    const nbl_aocl_batch *const b = in->batch;
    const size_t g = in->index, at = in->first + i;
    return (nbl_aocl_call){b->form,
                           b->order[g],
                           b->transa[g],
                           b->transb[g],
                           b->format_a[g],
                           b->format_b[g],
                           b->m[g],
                           b->n[g],
                           b->k[g],
                           b->lda[g],
                           b->ldb[g],
                           b->ldc[g],
                           factor_at(b, b->alpha, g),
                           factor_at(b, b->beta, g),
                           pointer_at(b->a, at),
                           pointer_at(b->b, at),
                           pointer_at(b->c, at),
                           b->post_ops[g]};
}

static void run_share(void *argument, size_t first, size_t last)
{
    group *const g = argument;
    for (size_t i = first; i < last; i++) {
        const nbl_aocl_call call = problem_of(g, i);
        const char *const reason = call.form.run(&call, &g->epilogue, g->threads_each);
        if (reason)
            g->reason = reason;
    }
}

/* How a matrix lies in memory, in bytes. */
typedef struct extent {
    size_t line, stride, whole;
} extent;

/* Absurd sizes may wrap here, but are refused before anything is written. */
static extent extent_of(const nbl_aocl_call *call, char trans, dim_t rows, dim_t columns, dim_t ld,
                        nbl_type type)
{
    const bool down = nbl_aocl_by_columns(call, trans);
    const size_t size = nbl_type_size(type), line = (size_t)(down ? rows : columns) * size,
                 stride = (size_t)ld * size;
    return (extent){line, stride, (size_t)((down ? columns : rows) - 1) * stride + line};
}

static int by_address(const void *x, const void *y)
{
    const uintptr_t a = *(const uintptr_t *)x, b = *(const uintptr_t *)y;
    return (a > b) - (a < b);
}

/* Whether `size` bytes at `start` reach into the span of one of the sorted outputs. */
static bool meets_output(const uintptr_t *outputs, size_t count, extent c, const void *start,
                         size_t size)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (outputs[middle] + c.whole <= (uintptr_t)start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && outputs[low] < (uintptr_t)start + size;
}

/* Problems that accumulate in one C, or feed one another, must run in order. Outputs are known to
 * be apart if they follow one another, or lie side by side within a stride. */
static bool independent(const group *g)
{
    const nbl_aocl_call call = problem_of(g, 0);
    const extent a = extent_of(&call, call.transa, call.m, call.k, call.lda, call.form.a_type);
    const extent b = extent_of(&call, call.transb, call.k, call.n, call.ldb, NBL_S8);
    const extent c = extent_of(&call, 'n', call.m, call.n, call.ldc, call.form.c_type);
    uintptr_t *const outputs = calloc(g->count, sizeof *outputs);
    if (!outputs)
        return false;
    for (size_t i = 0; i < g->count; i++)
        outputs[i] = (uintptr_t)problem_of(g, i).c;
    qsort(outputs, g->count, sizeof *outputs, by_address);

    bool apart = true;
    for (size_t i = 1, leftmost = 0; i < g->count; i++)
        if (outputs[i] - outputs[i - 1] >= c.whole)
            leftmost = i;
        else
            apart &= outputs[i] - outputs[i - 1] >= c.line &&
                     outputs[i] - outputs[leftmost] + c.line <= c.stride;
    for (size_t i = 0; i < g->count; i++)
        apart &= !meets_output(outputs, g->count, c, problem_of(g, i).a, a.whole) &&
                 !(!nbl_aocl_is(call.format_b, 'r') &&
                   meets_output(outputs, g->count, c, problem_of(g, i).b, b.whole));
    for (size_t i = 0; i < g->epilogue.count; i++)
        apart &= !meets_output(outputs, g->count, c, g->epilogue.ops[i].x.data, 1);
    free(outputs);
    return apart;
}

static bool run_group(group *g)
{
    const char *const name = g->batch->form.name;
    for (size_t i = 0; i < g->count; i++) {
        const nbl_aocl_call call = problem_of(g, i);
        if (nbl_aocl_refuse_call(&call, true))
            return false;
    }
    const nbl_aocl_call call = problem_of(g, 0);
    nbl_op ops[NBL_AOCL_MAX_OPS];
    if (nbl_aocl_refuse(name, nbl_aocl_epilogue(&call, ops, &g->epilogue)))
        return false;

    /* Threads take whole problems when there are enough to go round, or each is too small to cut.
     */
    const double products_per_ns = 100,
                 each = (double)call.m * (double)call.n * (double)call.k / products_per_ns;
    const size_t threads = nbl_aocl_threads();
    size_t shares = nbl_threads_for(each * (double)g->count, nbl_min(threads, g->count));
    const bool evenly = g->count % threads == 0 || g->count > 4 * threads;
    if (shares > 1 && ((!evenly && nbl_threads_for(each, threads) >= shares) || !independent(g)))
        shares = 1;
    g->threads_each = shares > 1 ? 1 : threads;
    nbl_parallel_ranges(run_share, g, g->count, 1, shares);
    return !nbl_aocl_refuse(name, g->reason);
}

static bool refuse_count(const nbl_aocl_batch *b, dim_t count)
{
    return nbl_aocl_refuse(b->form.name, count < 0 ? "parameter 18: a count is negative" : NULL);
}

void nbl_aocl_batch_gemm(const nbl_aocl_batch *b)
{
    const void *const arrays[] = {b->order, b->transa,   b->transb,    b->format_a, b->format_b,
                                  b->m,     b->n,        b->k,         b->lda,      b->ldb,
                                  b->ldc,   b->alpha,    b->beta,      b->a,        b->b,
                                  b->c,     b->post_ops, b->group_size};
    if (refuse_count(b, b->group_count))
        return;
    for (size_t i = 0; b->group_count && i < NBL_COUNT(arrays); i++)
        if (nbl_aocl_refuse(b->form.name, arrays[i] ? NULL : "an array of arguments is null"))
            return;
    for (size_t index = 0, first = 0; index < (size_t)b->group_count; index++) {
        if (refuse_count(b, b->group_size[index]))
            return;
        group g = {
            .batch = b, .index = index, .first = first, .count = (size_t)b->group_size[index]};
        if (g.count && !run_group(&g))
            return;
        first += g.count;
    }
}
