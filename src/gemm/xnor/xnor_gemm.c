/* XNOR GEMM: the checks, the plan handed to the driver, and the walk along k. */
#include "gemm/xnor/xnor_gemm.h"

#include "gemm/scheduler.h"

enum { FEW_ROWS = 16 };

/* The line of zeros that kernels need also keeps the stride from being a power of two. */
static size_t row_stride(size_t depth)
{
    return nbl_round_up(nbl_bit_bytes(depth), NBL_LINE) + NBL_LINE;
}

/* Every panel of B passes over the rows and their partial sums, which take up to half of L2. */
nbl_xnor_slicing nbl_xnor_best_slicing(size_t m, size_t k)
{
    enum { MANY_ROWS = 256, DEPTH = 8192 };
    const nbl_xnor_kernel *const kernel = nbl_pick_xnor(m);
    const size_t depth = nbl_even_piece(k, m <= 2 ? NBL_XNOR_DEEPEST : DEPTH, 8 * NBL_LINE);
    if (m <= FEW_ROWS)
        return (nbl_xnor_slicing){kernel, m, depth};
    const size_t fitting = nbl_cache_size(2) / 2 / (row_stride(depth) + kernel->scratch_per_row);
    const size_t rows = nbl_min(MANY_ROWS, nbl_max(FEW_ROWS, fitting - fitting % 8));
    return (nbl_xnor_slicing){kernel, nbl_min(m, rows), depth};
}

nbl_xnor_slicing nbl_xnor_frugal_slicing(nbl_xnor_slicing best)
{
    return (nbl_xnor_slicing){best.kernel, FEW_ROWS, nbl_min(best.depth, 2048)};
}

size_t nbl_xnor_scratch(nbl_xnor_slicing slicing)
{
    const size_t per_row = row_stride(slicing.depth) + slicing.kernel->scratch_per_row;
    return nbl_round_up(nbl_round_up(slicing.rows, 2) * per_row + slicing.kernel->scratch,
                        NBL_LINE);
}

/* A row that is alone waits for B to arrive, and takes about as long as two. */
double nbl_xnor_nanoseconds(nbl_xnor_slicing slicing, size_t m, size_t n, size_t k)
{
    const double per_sum = 0.2 + (double)k / slicing.kernel->products_per_ns;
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

nbl_xnor_task nbl_xnor_start_task(const nbl_weights *b, const nbl_block *block)
{
    const nbl_rect at = block->at;
    for (size_t i = 0; b->k == 0 && i < at.rows; i++)
        memset(block->sums + i * block->stride, 0, at.columns * sizeof(int32_t));
    return (nbl_xnor_task){.rows = at.rows,
                           .columns = at.columns,
                           .b_stride = nbl_xnor_strip_size(b->k),
                           .c = block->sums,
                           .c_stride = block->stride,
                           .scratch = block->scratch};
}

void nbl_xnor_slice_task(nbl_xnor_task *task, const nbl_weights *b, const nbl_block *block,
                         size_t top, size_t depth)
{
    const size_t strip = (b->first_column + block->at.column) / NBL_XNOR_STRIP;
    task->depth = nbl_min(depth, b->k - top);
    task->same_a = block->same_rows && depth >= b->k;
    task->b = (const char *)b->data + strip * task->b_stride + nbl_xnor_strip_size(top);
    task->accumulate = top > 0;
}

void nbl_xnor_sum(nbl_xnor_slicing slicing, nbl_xnor_fetch *fetch, const void *source,
                  const nbl_weights *b, const nbl_block *block)
{
    const nbl_rect at = block->at;
    nbl_xnor_task task = nbl_xnor_start_task(b, block);
    task.a_stride = row_stride(slicing.depth);
    task.a = nbl_carve(&task.scratch, nbl_round_up(at.rows, 2) * task.a_stride);
    for (size_t top = 0; top < b->k; top += slicing.depth) {
        nbl_xnor_slice_task(&task, b, block, top, slicing.depth);
        if (!task.same_a) {
            fetch(source, (nbl_rect){at.row, top, at.rows, task.depth}, task.a, task.a_stride);
            pad_rows(task.a, task.a_stride, at.rows, task.depth);
        }
        slicing.kernel->multiply(&task);
    }
}

static void fetch_rows(const void *a, nbl_rect part, char *to, size_t stride)
{
    nbl_copy_bits(*(const nbl_matrix *)a, part, to, stride);
}

static void sum_block(const void *problem, const nbl_block *block)
{
    const nbl_xnor_problem *const p = problem;
    nbl_xnor_sum(block->frugal ? nbl_xnor_frugal_slicing(p->best) : p->best, fetch_rows, &p->a,
                 p->b, block);
}

nbl_status nbl_xnor_plan(const nbl_call *call, nbl_xnor_problem *p)
{
    const size_t m = call->m, n = call->n, k = call->k;
    nbl_job *const job = &p->job;
    if (call->a_type != NBL_BITS)
        return NBL_ERR_TYPE;
    NBL_TRY(nbl_check_matrix(call->order, call->transa, m, k, call->a, NBL_BITS, call->lda, &p->a));
    NBL_TRY(nbl_check_weights(call->b, NBL_FAMILY_XNOR, k, n));
    NBL_TRY(nbl_start_job(call, NBL_S32, job));
    if (m == 0 || n == 0)
        return NBL_OK;

    /* Blocks of a few rows are as wide as lets their sums stay on the stack. */
    enum { STACK_SUMS = 16 << 10 };
    const size_t panels = STACK_SUMS / sizeof(int32_t) / NBL_XNOR_PANEL / nbl_min(m, FEW_ROWS);
    const size_t nc = panels * NBL_XNOR_PANEL;
    p->b = call->b;
    p->best = nbl_xnor_best_slicing(m, k);
    job->mr = p->a.transposed ? 8 : p->best.kernel->mr;
    job->nr = nbl_xnor_column_step(n);
    job->nanoseconds = nbl_xnor_nanoseconds(p->best, m, n, k);
    job->best = (nbl_blocking){nbl_round_up(p->best.rows, 8), nc, nbl_xnor_scratch(p->best)};
    job->frugal = (nbl_blocking){FEW_ROWS, nc, nbl_xnor_scratch(nbl_xnor_frugal_slicing(p->best))};
    job->can_sum_in_c = true;
    job->sum_block = sum_block;
    return NBL_OK;
}

nbl_status nbl_gemm_xnor(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                         const void *a, size_t lda, const nbl_weights *b, void *c, size_t ldc,
                         const nbl_epilogue *epilogue)
{
    const nbl_call call = {.order = order,
                           .transa = transa,
                           .m = m,
                           .n = n,
                           .k = k,
                           .alpha = 1,
                           .a = a,
                           .a_type = NBL_BITS,
                           .lda = lda,
                           .b = b,
                           .c = c,
                           .ldc = ldc,
                           .epilogue = epilogue};
    nbl_xnor_problem problem;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_xnor_plan(&call, &problem));
    nbl_run_job(&problem.job, nbl_get_num_threads());
    return NBL_OK;
}

const char *nbl_kernel_xnor(size_t m) { return nbl_pick_xnor(m)->kernel.name; }
