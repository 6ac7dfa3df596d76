/* Sparse GEMM: the checks, and the plan handed to the driver. */
#include "gemm/check.h"
#include "gemm/driver.h"
#include "sparse/traverse.h"

#include <narrowblas/sparse.h>

enum { NR = NBL_SPARSE_GROUP_COLUMNS };

static void sum_block(const void *problem, const nbl_block *block)
{
    nbl_sparse_sum(problem, block->at, block->sums, block->stride, block->scratch,
                   block->scratch_size, !block->first);
}

static size_t column_share(const void *problem, size_t index, size_t count)
{
    return nbl_sparse_share(&((const nbl_sparse_problem *)problem)->b, NR, index, count);
}

/* Every tile of rows reads a panel of B, and packs A again for it. A panel takes half of L2 if that
 * repays the packing. Otherwise it is streamed from L3, and may as well be larger. */
static size_t panel_width(const nbl_sparse_problem *p)
{
    enum { USES_OF_PACKED_A = 32 };
    const nbl_sparse_layout *const b = &p->b.layout;
    const size_t cached = nbl_cache_size(2) / 2 / b->block_size;
    const size_t fewest = USES_OF_PACKED_A * p->depth / NBL_SPARSE_SIDE;
    const size_t blocks = cached >= fewest ? cached : nbl_max(8 * cached, fewest);
    const size_t in_strip = b->blocks / (b->strips * p->slices) + 1;
    return nbl_min(nbl_round_up(blocks / in_strip * NBL_SPARSE_SIDE + 1, NR), NBL_SPARSE_WIDEST);
}

static void plan_blocks(const nbl_sparse_problem *p, const nbl_output *output, nbl_product *product)
{
    enum { MANY_ROWS = 96, BUFFERED_COLUMNS = 1024 };
    const size_t mr = p->routine.mr;
    const size_t nc = p->m <= mr ? NBL_SPARSE_WIDEST : panel_width(p);
    if (nbl_is_plain(output)) {
        product->best = (nbl_blocking){MANY_ROWS, nc, p->best_scratch};
        product->frugal = (nbl_blocking){MANY_ROWS, nc, p->frugal_scratch};
        return;
    }
    const size_t mc = nbl_round_up(NBL_SPARSE_MOST_ROWS, mr), wide = nbl_min(nc, BUFFERED_COLUMNS);
    const size_t fitting = (NBL_STACK_SCRATCH - p->frugal_scratch) / (4 * nbl_min(p->m, mc));
    product->best = product->frugal =
        (nbl_blocking){mc, nbl_min(wide, fitting - fitting % NR), p->frugal_scratch};
    /* The ends of slices are found once for all the rows of a block. */
    if (p->m > NBL_SPARSE_FEW_ROWS)
        product->best = (nbl_blocking){p->slices > 1 ? MANY_ROWS / 2 : mc, wide, p->best_scratch};
}

static nbl_status check_operands(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                 const void *a, nbl_type type, size_t lda, const nbl_weights *b,
                                 nbl_sparse_problem *problem)
{
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_check_matrix(order, transa, m, k, a, type, lda, &problem->a));
    NBL_TRY(nbl_check_weights(b, NBL_FAMILY_SPARSE, k, n));
    if (b->type != type)
        return NBL_ERR_TYPE;
    problem->m = m;
    problem->b = nbl_sparse_index_of(b);
    return NBL_OK;
}

/* Kernels can saturate to s16 themselves, when no partial sums have to wait in C. */
static void fuse_narrowing(nbl_sparse_problem *p, nbl_output *output)
{
    if (output->epilogue.type != NBL_S16)
        return;
    nbl_output narrowed = *output;
    narrowed.sums = NBL_S16;
    p->finish.narrow =
        output->sums == NBL_S32 && nbl_is_plain(&narrowed) && p->slices == 1 && !p->gathers;
    if (p->finish.narrow)
        *output = narrowed;
}

static void run(nbl_sparse_problem *problem, nbl_output *output)
{
    const nbl_sparse_layout *const b = &problem->b.layout;
    if (problem->m == 0 || b->n == 0)
        return;
    const nbl_sparse_kernel *const kernel = nbl_pick_kernel(nbl_sparse_kernels, problem->m);
    problem->routine = b->type == NBL_F32   ? kernel->f32
                       : b->type == NBL_S16 ? kernel->s16
                                            : kernel->s8;
    nbl_sparse_plan(problem);
    fuse_narrowing(problem, output);
    /* Reading a block takes as long as multiplying a row or two by it. */
    const double work =
        (double)(problem->m + 1) * (double)(b->blocks + NBL_SPARSE_STRIP_COST * b->strips);
    nbl_product product = {.m = problem->m,
                           .n = b->n,
                           .mr = 1,
                           .nr = NR,
                           .nanoseconds = work / kernel->blocks_per_ns,
                           .clips = true,
                           .sum_block = sum_block,
                           .problem = problem,
                           .column_share = column_share};
    plan_blocks(problem, output, &product);
    nbl_drive(&product, output, nbl_get_num_threads());
}

/* Takes a leading bias and relu from the epilogue for the kernel, which gives the same bits. */
static nbl_sparse_finish fuse(nbl_output *output)
{
    nbl_epilogue *const e = &output->epilogue;
    nbl_sparse_finish finish = {0};
    if (output->alpha != 1 || output->beta != 0)
        return finish;
    /* An operand may be C itself, which the sums must then not overwrite first. */
    if (e->count && e->ops->kind == NBL_OP_ADD && !e->ops->scale.data &&
        e->ops->x.type == NBL_F32 && e->ops->x.row_stride == 0 && e->ops->x.column_stride == 1 &&
        e->ops->x.data != output->c) {
        finish.bias = e->ops->x.data;
        e->ops++;
        e->count--;
    }
    if (e->count && e->ops->kind == NBL_OP_RELU) {
        finish.relu = true;
        e->ops++;
        e->count--;
    }
    return finish;
}

nbl_status nbl_gemm_sparse_f32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                               float alpha, const float *a, size_t lda, const nbl_weights *b,
                               float beta, void *c, size_t ldc, const nbl_epilogue *epilogue)
{
    nbl_sparse_problem problem;
    nbl_output output;
    NBL_TRY(check_operands(order, transa, m, n, k, a, NBL_F32, lda, b, &problem));
    NBL_TRY(nbl_check_output(order, m, n, NBL_F32, (double)alpha, (double)beta, c, ldc, epilogue,
                             &output));
    problem.finish = fuse(&output);
    run(&problem, &output);
    return NBL_OK;
}

static nbl_status gemm_integers(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                const void *a, nbl_type type, size_t lda, const nbl_weights *b,
                                void *c, size_t ldc, const nbl_fixed_point *fixed,
                                const nbl_epilogue *epilogue)
{
    nbl_sparse_problem problem;
    nbl_output output;
    NBL_TRY(check_operands(order, transa, m, n, k, a, type, lda, b, &problem));
    NBL_TRY(nbl_check_output(order, m, n, NBL_S32, 1, 0, c, ldc, epilogue, &output));
    problem.finish = (nbl_sparse_finish){0};
    if (fixed)
        problem.finish =
            (nbl_sparse_finish){(const char *)fixed->bias, fixed->shift, fixed->relu, false};
    if (problem.finish.shift > 31)
        return NBL_ERR_SHIFT;
    run(&problem, &output);
    return NBL_OK;
}

nbl_status nbl_gemm_sparse_s16(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                               const int16_t *a, size_t lda, const nbl_weights *b, void *c,
                               size_t ldc, const nbl_fixed_point *fixed,
                               const nbl_epilogue *epilogue)
{
    return gemm_integers(order, transa, m, n, k, a, NBL_S16, lda, b, c, ldc, fixed, epilogue);
}

nbl_status nbl_gemm_sparse_s8(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                              const int8_t *a, size_t lda, const nbl_weights *b, void *c,
                              size_t ldc, const nbl_fixed_point *fixed,
                              const nbl_epilogue *epilogue)
{
    return gemm_integers(order, transa, m, n, k, a, NBL_S8, lda, b, c, ldc, fixed, epilogue);
}

const char *nbl_kernel_sparse(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_sparse_kernels, m))->name;
}
