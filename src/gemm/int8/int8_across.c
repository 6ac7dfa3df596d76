/* A few lines by a matrix that is stored across k: one row by a plain B that is stored by rows, or
 * a transposed A by a few plain columns. Packing or transposing the matrix would cost more than the
 * products, so it is read where it lies, once for each line. */
#include "gemm/int8/int8_block.h"

#include "base/shuffle.h"

enum { NARROWEST = NBL_INT8_PLAIN_COLUMNS };

static bool can_go_across(const nbl_int8_problem *pr)
{
    return pr->kernel->multiply_plain && !pr->payload && !pr->elementwise && pr->layout.k > 0;
}

bool nbl_int8_suits_across_b(const nbl_int8_problem *pr)
{
    return can_go_across(pr) && pr->job.m == 1 && pr->job.n >= pr->tuned->across_b_columns &&
           !pr->plain_b.transposed;
}

bool nbl_int8_suits_across_a(const nbl_int8_problem *pr)
{
    return can_go_across(pr) && pr->job.n <= pr->tuned->across_a_columns &&
           pr->job.m >= NARROWEST && pr->a.transposed;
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

void nbl_int8_sum_across_b(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const nbl_int8_line row = {pr->a.data, pr->a.transposed ? pr->a.stride : 1, pr->a_type};
    const nbl_int8_across b = {pr->plain_b.data, pr->plain_b.stride, at.columns, NBL_S8};
    memcpy(block->sums, multiply(pr, row, b, at.column, block->scratch), 4 * at.columns);
}

void nbl_int8_sum_across_a(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const nbl_int8_across a = {pr->a.data, pr->a.stride, at.rows, pr->a_type};
    for (size_t j = 0; j < at.columns; j++) {
        const nbl_int8_line column = {nbl_element(pr->plain_b, 0, at.column + j, 1),
                                      pr->plain_b.transposed ? 1 : pr->plain_b.stride, NBL_S8};
        const uint32_t *const sums = multiply(pr, column, a, at.row, block->scratch);
        nbl_copy_rows(at.rows, 4, sums, 4, block->sums + 4 * j, block->stride);
    }
}
