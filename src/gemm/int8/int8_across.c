/* A few lines by a matrix that is stored across k: one row by a plain B that is stored by rows, or
 * a transposed A by a few plain columns. Packing or transposing the matrix would cost more than the
 * products, so it is read where it lies, once for each line. */
#include "gemm/int8/int8_block.h"

enum { NARROWEST = NBL_INT8_PLAIN_COLUMNS };
enum { TALLEST_BLOCK = 512 }; /* whose sums fit the stack */

static bool reads_b_across(const nbl_int8_problem *pr)
{
    return pr->job.m == 1 && pr->job.n >= pr->tuned->across_b_columns && !pr->plain_b.transposed;
}

static bool reads_a_across(const nbl_int8_problem *pr)
{
    return pr->job.n <= pr->tuned->across_a_columns && pr->job.m >= NARROWEST && pr->a.transposed;
}

/* The line's products with `count` lines of the matrix, from line `first` on. */
static const uint32_t *multiply(const nbl_int8_problem *pr, nbl_int8_line line,
                                nbl_int8_across matrix, size_t first, char *scratch)
{
    /* A last block that is too narrow takes in some lines from before it. */
    const size_t extra = NARROWEST - nbl_min(matrix.count, NARROWEST);
    uint32_t *const sums = (void *)scratch;
    matrix.data += first - extra;
    matrix.count += extra;
    pr->kernel->multiply_plain(pr->layout.k, &line, &matrix, sums);
    return sums + extra;
}

static uint32_t bias_of(const nbl_int8_problem *pr, size_t column)
{
    return pr->bias ? (uint32_t)nbl_load_s32(pr->bias + 4 * column) : 0;
}

static void sum_row(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const nbl_int8_line row = {pr->a.data, pr->a.transposed ? pr->a.stride : 1, pr->a_type};
    const nbl_int8_across b = {pr->plain_b.data, pr->plain_b.stride, at.columns, NBL_S8};
    const uint32_t *const sums = multiply(pr, row, b, at.column, block->scratch);
    for (size_t j = 0; j < at.columns; j++)
        memcpy(block->sums + 4 * j, &(uint32_t){sums[j] + bias_of(pr, at.column + j)}, 4);
}

static void sum_columns(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const nbl_int8_across a = {pr->a.data, pr->a.stride, at.rows, pr->a_type};
    for (size_t j = 0; j < at.columns; j++) {
        const nbl_int8_line column = {nbl_element(pr->plain_b, 0, at.column + j, 1),
                                      pr->plain_b.transposed ? 1 : pr->plain_b.stride, NBL_S8};
        const uint32_t *const sums = multiply(pr, column, a, at.row, block->scratch);
        const uint32_t bias = bias_of(pr, at.column + j);
        for (size_t i = 0; i < at.rows; i++)
            memcpy(block->sums + i * block->stride + 4 * j, &(uint32_t){sums[i] + bias}, 4);
    }
}

void nbl_int8_plan_across(nbl_int8_problem *pr)
{
    nbl_job *const job = &pr->job;
    if (!pr->kernel->multiply_plain || pr->payload || pr->elementwise || pr->layout.k == 0)
        return;
    if (reads_b_across(pr)) {
        job->sum_block = sum_row;
    } else if (reads_a_across(pr)) {
        job->sum_block = sum_columns;
        job->mr = NARROWEST;
        job->best = job->frugal = (nbl_blocking){
            .mc = TALLEST_BLOCK, .nc = job->nr, .scratch = 4 * (size_t)TALLEST_BLOCK};
    }
}
