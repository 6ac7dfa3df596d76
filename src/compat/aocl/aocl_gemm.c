/* The checks that all of AOCL's GEMMs share, in its order. */
#include "compat/aocl/aocl_gemm.h"

#include "gemm/scheduler.h"

#include <stdio.h>

/* Parameters by their position in a single GEMM. */
enum { ORDER = 1, TRANSA, TRANSB, M, N, K, A = 8, LDA, FORMAT_A, B, LDB, FORMAT_B, C = 15, LDC };

static bool too_short(const nbl_aocl_call *call, char trans, dim_t rows, dim_t columns, dim_t ld)
{
    return ld < (nbl_aocl_by_columns(call, trans) ? rows : columns);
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

bool nbl_aocl_refuse_call(const nbl_aocl_call *call, bool batch)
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
    };
    const int position = first_fault(call);
    if (position == 0)
        return false;
    char reason[64];
    (void)snprintf(reason, sizeof reason, "parameter %d: %s", position + (batch && position >= M),
                   faults[position]);
    return nbl_aocl_refuse(call->form.name, reason);
}

void nbl_aocl_gemm(const nbl_aocl_call *call)
{
    const char *const name = call->form.name;
    nbl_op ops[NBL_AOCL_MAX_OPS];
    nbl_epilogue epilogue;
    nbl_aocl_problem problem;
    if (!nbl_aocl_refuse_call(call, false) &&
        !nbl_aocl_refuse(name, nbl_aocl_epilogue(call, ops, &epilogue)) &&
        !nbl_aocl_refuse(name, call->form.plan(call, &epilogue, &problem)))
        nbl_run_job(&problem.job, nbl_aocl_threads());
}
