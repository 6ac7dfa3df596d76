/* XNOR GEMM: the checks, the plan handed to the driver, and the walk along k. */
#include "gemm/xnor/xnor_gemm.h"

#include "gemm/check.h"

enum { FEW_ROWS = 16 };

/* The line of zeros that kernels need also keeps the stride from being a power of two. */
static size_t row_stride(size_t depth)
{
    return nbl_round_up(nbl_bit_bytes(depth), NBL_LINE) + NBL_LINE;
}

/* The length of the fewest even pieces of k that are at most `limit` long, in whole lines. */
static size_t even_depth(size_t k, size_t limit)
{
    return k <= limit ? k : nbl_round_up(nbl_ceil_div(k, nbl_ceil_div(k, limit)), 8 * NBL_LINE);
}

/* Every panel of B passes over the rows and their partial sums, which take up to half of L2. */
nbl_xnor_plan nbl_xnor_best_plan(size_t m, size_t k)
{
    enum { MANY_ROWS = 256, DEPTH = 8192 };
    const nbl_xnor_kernel *const kernel = nbl_pick_xnor(m);
    const size_t depth = even_depth(k, m <= 2 ? NBL_XNOR_DEEPEST : DEPTH);
    if (m <= FEW_ROWS)
        return (nbl_xnor_plan){kernel, m, depth};
    const size_t fitting = nbl_cache_size(2) / 2 / (row_stride(depth) + kernel->scratch_per_row);
    const size_t rows = nbl_min(MANY_ROWS, nbl_max(FEW_ROWS, fitting - fitting % 8));
    return (nbl_xnor_plan){kernel, nbl_min(m, rows), depth};
}

nbl_xnor_plan nbl_xnor_frugal_plan(nbl_xnor_plan best)
{
    return (nbl_xnor_plan){best.kernel, FEW_ROWS, nbl_min(best.depth, 2048)};
}

size_t nbl_xnor_scratch(nbl_xnor_plan plan)
{
    const size_t per_row = row_stride(plan.depth) + plan.kernel->scratch_per_row;
    return nbl_round_up(nbl_round_up(plan.rows, 2) * per_row + plan.kernel->scratch, NBL_LINE);
}

/* A row that is alone waits for B to arrive, and takes about as long as two. */
double nbl_xnor_nanoseconds(nbl_xnor_plan plan, size_t m, size_t n, size_t k)
{
    const double per_sum = 0.2 + (double)k / plan.kernel->products_per_ns;
    return (double)nbl_max(m, 2) * (double)n * per_sum;
}

static void pad_rows(char *a, size_t stride, size_t rows, size_t depth)
{
    for (size_t i = 0; i < rows; i++) {
        uint8_t *const end = (uint8_t *)a + i * stride + nbl_bit_bytes(depth);
        if (depth % 8)
            end[-1] &= (uint8_t)nbl_low_bits(depth % 8);
        memset(end, 0, NBL_LINE);
    }
    if (rows % 2)
        memset(a + rows * stride, 0, stride);
}

void nbl_xnor_sum(nbl_xnor_plan plan, nbl_xnor_fetch *fetch, const void *source,
                  const nbl_weights *b, const nbl_block *block)
{
    const nbl_rect at = block->at;
    nbl_xnor_task task = {.rows = at.rows,
                          .columns = at.columns,
                          .a_stride = row_stride(plan.depth),
                          .b_stride = nbl_xnor_strip_size(b->k),
                          .c = block->sums,
                          .c_stride = block->stride,
                          .scratch = block->scratch};
    task.a = nbl_carve(&task.scratch, nbl_round_up(at.rows, 2) * task.a_stride);
    for (size_t i = 0; b->k == 0 && i < at.rows; i++)
        memset(block->sums + i * block->stride, 0, at.columns * sizeof(int32_t));
    for (size_t top = 0; top < b->k; top += plan.depth) {
        task.depth = nbl_min(plan.depth, b->k - top);
        task.b = (const char *)b->data + at.column / NBL_XNOR_STRIP * task.b_stride +
                 nbl_xnor_strip_size(top);
        task.accumulate = top > 0;
        fetch(source, (nbl_rect){at.row, top, at.rows, task.depth}, task.a, task.a_stride);
        pad_rows(task.a, task.a_stride, at.rows, task.depth);
        plan.kernel->multiply(&task);
    }
}

typedef struct problem {
    nbl_matrix a;
    const nbl_weights *b;
    nbl_xnor_plan best;
} problem;

static void fetch_rows(const void *a, nbl_rect part, char *to, size_t stride)
{
    nbl_copy_bits(*(const nbl_matrix *)a, part, to, stride);
}

static void sum_block(const void *argument, const nbl_block *block)
{
    const problem *const p = argument;
    const bool roomy = block->scratch_size >= nbl_xnor_scratch(p->best);
    nbl_xnor_sum(roomy ? p->best : nbl_xnor_frugal_plan(p->best), fetch_rows, &p->a, p->b, block);
}

nbl_status nbl_gemm_xnor(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                         const void *a, size_t lda, const nbl_weights *b, void *c, size_t ldc,
                         const nbl_epilogue *epilogue)
{
    problem p = {.b = b};
    nbl_output output;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_check_matrix(order, transa, m, k, a, NBL_BITS, lda, &p.a));
    NBL_TRY(nbl_check_weights(b, NBL_FAMILY_XNOR, k, n));
    NBL_TRY(nbl_check_output(order, m, n, NBL_S32, 1, 0, c, ldc, epilogue, &output));
    if (m == 0 || n == 0)
        return NBL_OK;

    /* Blocks of a few rows are as wide as lets their sums stay on the stack. */
    enum { STACK_SUMS = 16 << 10 };
    p.best = nbl_xnor_best_plan(m, k);
    const size_t panels = STACK_SUMS / sizeof(int32_t) / NBL_XNOR_PANEL / nbl_min(m, FEW_ROWS);
    const size_t nc = panels * NBL_XNOR_PANEL;
    const nbl_product product = {
        .m = m,
        .n = n,
        .mr = p.a.transposed ? 8 : p.best.kernel->mr,
        .nr = nbl_xnor_column_step(n),
        .nanoseconds = nbl_xnor_nanoseconds(p.best, m, n, k),
        .best = {nbl_round_up(p.best.rows, 8), nc, nbl_xnor_scratch(p.best)},
        .frugal = {FEW_ROWS, nc, nbl_xnor_scratch(nbl_xnor_frugal_plan(p.best))},
        .clips = true,
        .sum_block = sum_block,
        .problem = &p};
    nbl_drive(&product, &output, nbl_get_num_threads());
    return NBL_OK;
}

const char *nbl_kernel_xnor(size_t m) { return nbl_pick_xnor(m)->kernel.name; }
