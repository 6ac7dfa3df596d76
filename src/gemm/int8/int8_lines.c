/* A product with very few rows or columns, whose operands both lie along k: a matrix by a vector,
 * or a vector by plain weights. Packing would cost more than the products, so the few lines are
 * prepared as the kernel's A, whichever operand they are, and the many are read where they lie. */
#include "gemm/int8/int8_block.h"

enum { MOST_FEW = 8, BATCH = 16 };

bool nbl_int8_suits_lines(const nbl_int8_problem *pr, size_t m)
{
    const bool b_along_k = pr->plain_b.transposed || pr->plain_b.stride == 1;
    /* Each output ends in a sum across lanes, which only a long enough k repays. */
    const size_t few = nbl_min(m, pr->layout.n), shortest = few * (few == m ? 96 : 64);
    return !pr->payload && b_along_k && !pr->a.transposed && !pr->elementwise && few <= MOST_FEW &&
           pr->layout.k >= shortest;
}

typedef struct side {
    const char *data;
    size_t count, stride, sums_stride;
    nbl_type type;
} side;

/* The kernel sums x'y', where x' = x + dx has its type of A and y' = y - dy is s8. So
 *
 *     x y = x'y' - dx y' + dy x
 *
 * and the last two terms are dot products with a line of ones. */
static void sum_slice(const nbl_int8_kernel *kernel, side few, side many, size_t depth, bool first,
                      const nbl_block *block)
{
    const uint32_t dx = nbl_int8_offset_of(kernel, few.type), dy = many.type == NBL_U8 ? 128 : 0;
    const size_t stride = nbl_int8_prepared_stride(kernel, depth);
    char *const ones = block->scratch, *const prepared = ones + stride;
    if (dx || dy)
        kernel->prepare(1, depth, memset(prepared, 1, depth), 0, 0, ones, stride);
    kernel->prepare(few.count, depth, few.data, few.stride, dx ? 0x80 : 0, prepared, stride);
    uint32_t x_sums[MOST_FEW] = {0};
    if (dy)
        kernel->dot_lines(few.count, depth, ones, few.data, few.stride, 0, x_sums);

    for (size_t j = 0; j < many.count; j += BATCH) {
        const size_t count = nbl_min(BATCH, many.count - j);
        const char *const lines = many.data + j * many.stride;
        uint32_t y_sums[BATCH] = {0}, sums[BATCH];
        if (dx)
            kernel->dot_lines(count, depth, ones, lines, many.stride, (uint8_t)dy, y_sums);
        for (size_t i = 0; i < few.count; i++) {
            kernel->dot_lines(count, depth, prepared + i * stride, lines, many.stride, (uint8_t)dy,
                              sums);
            for (size_t l = 0; l < count; l++) {
                char *const to = block->sums + i * few.sums_stride + (j + l) * many.sums_stride;
                const uint32_t sum = sums[l] - dx * y_sums[l] + dy * x_sums[i] +
                                     (first ? 0 : (uint32_t)nbl_load_s32(to));
                memcpy(to, &sum, sizeof sum);
            }
        }
    }
}

void nbl_int8_sum_lines(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const bool few_rows = at.rows <= at.columns;
    const size_t per_line = block->scratch_size / (nbl_min(at.rows, at.columns) + 1) - NBL_LINE;
    const size_t deepest = per_line / pr->kernel->arrays / NBL_LINE * NBL_LINE;
    for (size_t p = 0; p < pr->layout.k; p += deepest) {
        const side a = {nbl_element(pr->a, at.row, p, 1), at.rows, pr->a.stride, block->stride,
                        pr->a_type};
        const side b = {nbl_element(pr->plain_b, p, at.column, 1), at.columns, pr->plain_b.stride,
                        4, NBL_S8};
        sum_slice(pr->kernel, few_rows ? a : b, few_rows ? b : a,
                  nbl_min(deepest, pr->layout.k - p), p == 0, block);
    }
}
