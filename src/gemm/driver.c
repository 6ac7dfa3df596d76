#include "gemm/driver.h"

#include "gemm/threads.h"

#include <stdlib.h>

typedef struct job {
    const nbl_product *product;
    const nbl_output *output;
    bool direct;
    size_t mr;
    size_t down, across; /* the grid of threads */
} job;

/* The fewest blocks of at most `limit` that cover `total`, made as even as `step` allows. */
static size_t even_block(size_t total, size_t limit, size_t step)
{
    if (total <= limit)
        return total;
    limit -= limit % step;
    return nbl_round_up(nbl_ceil_div(total, nbl_ceil_div(total, limit)), step);
}

/* Packed columns of bits must be cut between bytes. */
static bool cuts_bytes(const nbl_output *output)
{
    return output->transposed && output->epilogue.type == NBL_BITS;
}

static nbl_blocking fit(const job *j, nbl_blocking blocking, nbl_rect part)
{
    return (nbl_blocking){even_block(part.rows, blocking.mc, j->mr <= blocking.mc ? j->mr : 8),
                          even_block(part.columns, blocking.nc, j->product->nr), blocking.scratch};
}

static size_t sums_stride(nbl_blocking blocking) { return nbl_round_up(blocking.nc * 4, NBL_LINE); }

static size_t workspace_size(const job *j, nbl_blocking blocking)
{
    return (j->direct ? 0 : blocking.mc * sums_stride(blocking)) +
           nbl_round_up(blocking.scratch, NBL_LINE);
}

static void run_blocks(const job *j, nbl_rect part, nbl_blocking blocking, char *workspace)
{
    const nbl_output *const output = j->output;
    const nbl_epilogue_kernel *const epilogue = j->direct ? NULL : nbl_pick_epilogue();
    nbl_block block = {.stride = j->direct ? output->stride : sums_stride(blocking),
                       .exact = j->direct,
                       .scratch_size = blocking.scratch,
                       .first = true};
    block.scratch = nbl_carve(&workspace, blocking.scratch);
    for (size_t column = 0; column < part.columns; column += blocking.nc)
        for (size_t row = 0; row < part.rows; row += blocking.mc) {
            block.at = (nbl_rect){part.row + row, part.column + column,
                                  nbl_min(blocking.mc, part.rows - row),
                                  nbl_min(blocking.nc, part.columns - column)};
            block.sums = j->direct ? output->c + block.at.row * block.stride +
                                         block.at.column * nbl_type_size(output->sums)
                                   : workspace;
            j->product->sum_block(j->product->problem, &block);
            if (epilogue)
                epilogue->finish(output, block.at, block.sums, block.stride);
            block.first = false;
        }
}

NBL_NOINLINE void run_on_stack(const job *j, nbl_rect part, nbl_blocking blocking)
{
    _Alignas(NBL_LINE) char workspace[NBL_STACK_SCRATCH];
    if (workspace_size(j, blocking) > sizeof workspace)
        __builtin_trap(); /* a family's frugal blocking is wrong; no input can cause this */
    run_blocks(j, part, blocking, workspace);
}

static void run_part(const job *j, nbl_rect part)
{
    const nbl_blocking best = fit(j, j->product->best, part);
    const size_t size = workspace_size(j, best);
    if (size <= NBL_STACK_SCRATCH) {
        run_on_stack(j, part, best);
        return;
    }
    char *const workspace = aligned_alloc(NBL_LINE, size);
    if (workspace)
        run_blocks(j, part, best, workspace);
    else
        run_on_stack(j, part, fit(j, j->product->frugal, part));
    free(workspace);
}

static size_t column_share(const job *j, size_t index)
{
    const nbl_product *const p = j->product;
    return p->column_share ? p->column_share(p->problem, index, j->across)
                           : nbl_share(p->n, p->nr, index, j->across);
}

static void run_share(const job *j, size_t index)
{
    const size_t down = index % j->down, across = index / j->down, m = j->product->m;
    const size_t top = nbl_share(m, j->mr, down, j->down), left = column_share(j, across);
    const nbl_rect part = {top, left, nbl_share(m, j->mr, down + 1, j->down) - top,
                           column_share(j, across + 1) - left};
    if (part.rows && part.columns)
        run_part(j, part);
}

static void run_shares(void *argument, size_t first, size_t last)
{
    for (size_t i = first; i < last; i++)
        run_share(argument, i);
}

/* The grid whose largest rectangle is least work. Its rows of A and columns of B must also be
 * read and prepared, which is charged as a few more columns and rows. */
static void choose_grid(job *j, size_t threads)
{
    enum { EXTRA_ROWS = 4, EXTRA_COLUMNS = 8 };
    const nbl_product *const p = j->product;
    size_t least = SIZE_MAX;
    for (size_t down = 1; down <= nbl_min(threads, nbl_ceil_div(p->m, j->mr)); down++) {
        const size_t across = nbl_min(threads / down, nbl_ceil_div(p->n, p->nr));
        const size_t rows = nbl_min(p->m, nbl_round_up(nbl_ceil_div(p->m, down), j->mr));
        const size_t columns = nbl_min(p->n, nbl_round_up(nbl_ceil_div(p->n, across), p->nr));
        const size_t work = (rows + EXTRA_ROWS) * (columns + EXTRA_COLUMNS);
        if (work < least) {
            least = work;
            j->down = down;
            j->across = across;
        }
    }
}

void nbl_drive(const nbl_product *product, const nbl_output *output, size_t threads)
{
    if (product->m == 0 || product->n == 0)
        return;
    job j = {.product = product,
             .output = output,
             .direct = product->clips && nbl_is_plain(output),
             .mr = product->mr,
             .down = 1,
             .across = 1};
    while (cuts_bytes(output) && j.mr % 8)
        j.mr *= 2;
    threads = nbl_threads_for(product->nanoseconds, threads);
    if (threads == 1) {
        run_part(&j, (nbl_rect){0, 0, product->m, product->n});
        return;
    }
    choose_grid(&j, threads);
    nbl_parallel_ranges(run_shares, &j, j.down * j.across, 1, threads);
}
