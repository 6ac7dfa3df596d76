/* One row by a plain B that is stored by rows, which is then read where it lies. */
#include "gemm/int8/int8_block.h"

/* A narrower B packs as fast as it is read. Tuned on Zen 5. */
enum { FEWEST_COLUMNS = 4 * NBL_INT8_PLAIN_COLUMNS };

bool nbl_int8_suits_plain_row(const nbl_int8_problem *pr)
{
    return pr->job.m == 1 && pr->job.n >= FEWEST_COLUMNS && pr->layout.k > 0 &&
           pr->kernel->multiply_plain && !pr->payload && !pr->plain_b.transposed &&
           (!pr->a.transposed || pr->a.stride == 1) && !pr->elementwise;
}

void nbl_int8_sum_plain_row(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    /* A last block that is too narrow takes in some columns from before it. */
    const size_t extra = NBL_INT8_PLAIN_COLUMNS - nbl_min(at.columns, NBL_INT8_PLAIN_COLUMNS);
    const nbl_int8_rows a = {
        .rows = 1, .depth = pr->layout.k, .data = pr->a.data, .type = pr->a_type};
    const nbl_matrix b = {.data = pr->plain_b.data + at.column - extra,
                          .stride = pr->plain_b.stride};
    uint32_t *const sums = (void *)block->scratch;
    pr->kernel->multiply_plain(&a, b, extra + at.columns, sums);
    for (size_t j = 0; pr->bias && j < at.columns; j++)
        sums[extra + j] += (uint32_t)nbl_load_s32(pr->bias + 4 * (at.column + j));
    memcpy(block->sums, sums + extra, 4 * at.columns);
}
