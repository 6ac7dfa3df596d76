/* The checks that all of AOCL's GEMMs share, in its order, and batches. */
#include "aocl/aocl.h"
#include "gemm/threads.h"

#include <stdio.h>
#include <stdlib.h>

/* Parameters by their position in a single GEMM. */
enum {
    ORDER = 1,
    TRANSA,
    TRANSB,
    M,
    N,
    K,
    A = 8,
    LDA,
    FORMAT_A,
    B,
    LDB,
    FORMAT_B,
    C = 15,
    LDC,
    COUNT
};

static bool too_short(const nbl_aocl_call *call, char trans, dim_t rows, dim_t columns, dim_t ld)
{
    return ld < (nbl_aocl_is(call->order, 'c') != nbl_aocl_is(trans, 't') ? rows : columns);
}

static bool is_plain(char format) { return nbl_aocl_is(format, 'n') || nbl_aocl_is(format, 'p'); }

/* The position of the first bad parameter, or 0. */
static int first_fault(const nbl_aocl_call *call)
{
    return !nbl_aocl_order(call->order)                                     ? ORDER
           : !nbl_aocl_trans(call->transa)                                  ? TRANSA
           : !nbl_aocl_trans(call->transb)                                  ? TRANSB
           : call->m <= 0                                                   ? M
           : call->n <= 0                                                   ? N
           : call->k <= 0                                                   ? K
           : !call->a                                                       ? A
           : too_short(call, call->transa, call->m, call->k, call->lda)     ? LDA
           : !is_plain(call->format_a)                                      ? FORMAT_A
           : !call->b                                                       ? B
           : too_short(call, call->transb, call->k, call->n, call->ldb)     ? LDB
           : !is_plain(call->format_b) && !nbl_aocl_is(call->format_b, 'r') ? FORMAT_B
           : !call->c                                                       ? C
           : too_short(call, 'n', call->m, call->n, call->ldc)              ? LDC
                                                                            : 0;
}

/* As nbl_aocl_refuse. AOCL numbers a batch's parameters one higher from m on. */
static bool refuse_parameter(const char *function, int position, bool batch)
{
    static const char *const faults[] = {
        [ORDER] = "order is not r or c",
        [TRANSA] = "transa is not n or t",
        [TRANSB] = "transb is not n or t",
        [M] = "m is not positive",
        [N] = "n is not positive",
        [K] = "k is not positive",
        [A] = "a is null",
        [LDA] = "lda is too short",
        [FORMAT_A] = "mem_format_a is not n or p",
        [B] = "b is null",
        [LDB] = "ldb is too short",
        [FORMAT_B] = "mem_format_b is not n, p or r",
        [C] = "c is null",
        [LDC] = "ldc is too short",
        [COUNT] = "a count is negative",
    };
    if (position == 0)
        return false;
    char reason[64];
    (void)snprintf(reason, sizeof reason, "parameter %d: %s", position + (batch && position >= M),
                   faults[position]);
    return nbl_aocl_refuse(function, reason);
}

void nbl_aocl_gemm(const nbl_aocl_call *call)
{
    const char *const name = call->form.name;
    nbl_op ops[NBL_AOCL_MAX_OPS];
    nbl_epilogue epilogue;
    if (!refuse_parameter(name, first_fault(call), false) &&
        !nbl_aocl_refuse(name, nbl_aocl_epilogue(call, ops, &epilogue)))
        nbl_aocl_refuse(name, call->form.run(call, &epilogue, nbl_aocl_threads()));
}

/* Problems [first, first + count) of a batch, which differ only in their matrices. */
typedef struct group {
    const nbl_aocl_batch *batch;
    size_t index, first, count;
    nbl_epilogue epilogue;
    size_t shares, threads_each;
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

static void run_share(void *argument, size_t index)
{
    group *const g = argument;
    for (size_t i = nbl_share(g->count, 1, index, g->shares);
         i < nbl_share(g->count, 1, index + 1, g->shares); i++) {
        const nbl_aocl_call call = problem_of(g, i);
        const char *const reason = call.form.run(&call, &g->epilogue, g->threads_each);
        if (reason)
            g->reason = reason;
    }
}

/* Problems that write the same C, to accumulate in it, must run in order. Comparing every pair
 * would cost a large batch more than its products, so the addresses go through a hash table. */
static bool outputs_differ(const group *g)
{
    const void **const seen = calloc(2 * g->count, sizeof *seen);
    bool differ = seen != NULL;
    for (size_t i = 0; differ && i < g->count; i++) {
        const void *const c = pointer_at(g->batch->c, g->first + i);
        size_t slot = ((uintptr_t)c * 0x9e3779b97f4a7c15 >> 20) % (2 * g->count);
        while (seen[slot] && seen[slot] != c)
            slot = (slot + 1) % (2 * g->count);
        differ = !seen[slot];
        seen[slot] = c;
    }
    free((void *)seen);
    return differ;
}

static bool run_group(group *g)
{
    const char *const name = g->batch->form.name;
    for (size_t i = 0; i < g->count; i++) {
        const nbl_aocl_call call = problem_of(g, i);
        if (refuse_parameter(name, first_fault(&call), true))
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
    g->shares = nbl_threads_for(each * (double)g->count, nbl_min(threads, g->count));
    const bool evenly = g->count % threads == 0 || g->count > 4 * threads;
    if (g->shares > 1 &&
        ((!evenly && nbl_threads_for(each, threads) >= g->shares) || !outputs_differ(g)))
        g->shares = 1;
    g->threads_each = g->shares > 1 ? 1 : threads;
    nbl_parallel(run_share, g, g->shares);
    return !nbl_aocl_refuse(name, g->reason);
}

void nbl_aocl_batch_gemm(const nbl_aocl_batch *b)
{
    const void *const arrays[] = {b->order, b->transa,   b->transb,    b->format_a, b->format_b,
                                  b->m,     b->n,        b->k,         b->lda,      b->ldb,
                                  b->ldc,   b->alpha,    b->beta,      b->a,        b->b,
                                  b->c,     b->post_ops, b->group_size};
    if (refuse_parameter(b->form.name, b->group_count < 0 ? COUNT : 0, true))
        return;
    for (size_t i = 0; b->group_count && i < NBL_COUNT(arrays); i++)
        if (nbl_aocl_refuse(b->form.name, arrays[i] ? NULL : "an array of arguments is null"))
            return;
    for (size_t index = 0, first = 0; index < (size_t)b->group_count; index++) {
        if (refuse_parameter(b->form.name, b->group_size[index] < 0 ? COUNT : 0, true))
            return;
        group g = {
            .batch = b, .index = index, .first = first, .count = (size_t)b->group_size[index]};
        if (g.count && !run_group(&g))
            return;
        first += g.count;
    }
}
