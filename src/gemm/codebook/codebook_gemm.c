/* Codebook GEMM: the checks, and the plan handed to the driver. */
#include "gemm/codebook/codebook_gemm.h"

#include "gemm/check.h"

enum {
    STRIP = NBL_CODEBOOK_STRIP,
    BLOCK = NBL_CODEBOOK_BLOCK,
    FEW_ROWS = 16,             /* these are never cut up, and never allocate */
    FEW_ROWS_BYTES = 20 << 10, /* of their prepared A */
    PANEL_BYTES = 24 << 10,    /* at most */
    MANY_COLUMNS = 1024,
    DECODING_ROWS = 3 /* decoding a weight takes about as long as this many products */
};

/* Slices are as deep as L1 allows, and then evened out. */
static size_t choose_depth(const nbl_codebook_problem *problem, size_t m)
{
    size_t deepest;
    if (problem->path == NBL_PANELS)
        deepest = nbl_min(NBL_CODEBOOK_PANEL_DEPTH, nbl_min(nbl_cache_size(1) / 2, PANEL_BYTES) /
                                                        (problem->kernel->nr * sizeof(float)));
    else if (problem->path == NBL_FUSED)
        deepest = FEW_ROWS_BYTES / (m * sizeof(float));
    else
        deepest = m <= problem->q8_kernel->fused_rows
                      ? FEW_ROWS_BYTES / m / sizeof(nbl_q8_block) * BLOCK
                      : NBL_Q8_PANEL_DEPTH;
    const size_t blocks = nbl_ceil_div(nbl_max(problem->layout.k, 1), BLOCK);
    return nbl_ceil_div(blocks, nbl_ceil_div(blocks, nbl_max(deepest / BLOCK, 1))) * BLOCK;
}

/* A block's rows are prepared once for all its columns, and B is decoded once for all its rows. */
static void plan_blocks(const nbl_codebook_problem *problem, nbl_product *product)
{
    const size_t m = product->m, mr = product->mr, nr = product->nr;
    const size_t mc = m <= FEW_ROWS ? nbl_round_up(m, 8) : nbl_round_up(FEW_ROWS, mr);
    const size_t rows = nbl_min(m, mc), scratch = nbl_codebook_scratch(problem, rows);
    const size_t fitting = (NBL_STACK_SCRATCH - scratch) / (rows * sizeof(float));
    product->best = product->frugal = (nbl_blocking){mc, fitting - fitting % nr, scratch};
    if (m <= FEW_ROWS) {
        product->mr = mc;
        return;
    }
    /* Prepared A takes up to half of L2. */
    const size_t tall = nbl_min(nbl_cache_size(2) / 2 / NBL_CODEBOOK_PANEL_STRIDE, 512);
    const size_t tallest = nbl_max(tall - tall % mr, mc);
    product->best =
        (nbl_blocking){tallest, MANY_COLUMNS, nbl_codebook_scratch(problem, nbl_min(m, tallest))};
}

static void drive(nbl_codebook_problem *problem, size_t m, const nbl_output *output, size_t threads)
{
    const bool q8 = problem->path == NBL_Q8;
    const double rate = q8 ? problem->q8_kernel->products_per_ns : problem->kernel->products_per_ns;
    const size_t n = problem->layout.n;
    if (m == 0 || n == 0)
        return;
    problem->elementwise = nbl_pick_epilogue();
    problem->depth = choose_depth(problem, m);
    nbl_product product = {.m = m,
                           .n = n,
                           .mr = q8 ? problem->q8_kernel->mr : problem->kernel->mr,
                           .nr = problem->path == NBL_PANELS ? problem->kernel->nr : STRIP,
                           .nanoseconds = (double)(m + (q8 ? 0 : DECODING_ROWS)) * (double)n *
                                          (double)problem->layout.k / rate,
                           .sum_block = nbl_codebook_sum_block,
                           .problem = problem};
    plan_blocks(problem, &product);
    nbl_drive(&product, output, threads);
}

static nbl_status check_call(const nbl_codebook_call *call, nbl_codebook_problem *problem,
                             nbl_output *output)
{
    if (!nbl_is_float(call->a_type))
        return NBL_ERR_TYPE;
    problem->a_type = call->a_type;
    NBL_TRY(nbl_check_matrix(call->order, call->transa, call->m, call->k, call->a, call->a_type,
                             call->lda, &problem->a));
    return nbl_check_output(call->order, call->m, call->n, NBL_F32, (double)call->alpha,
                            (double)call->beta, call->c, call->ldc, call->epilogue, output);
}

static nbl_status gemm(const nbl_codebook_call *call, const nbl_weights *b, bool q8)
{
    nbl_codebook_problem problem;
    nbl_output output;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(check_call(call, &problem, &output));
    NBL_TRY(nbl_check_weights(b, NBL_FAMILY_CODEBOOK, call->k, call->n));
    const nbl_codebook_layout layout = nbl_codebook_layout_of(b);
    if (q8) {
        if (layout.bits > NBL_Q8_MAX_BITS)
            return NBL_ERR_WIDTH;
        if (layout.group < layout.k && layout.group % BLOCK)
            return NBL_ERR_GROUP;
        problem.q8_kernel = nbl_pick_kernel(nbl_codebook_q8_kernels, call->m);
        problem.path = NBL_Q8;
    } else {
        problem.kernel = nbl_pick_kernel(nbl_codebook_kernels, call->m);
        problem.path = call->m <= NBL_CODEBOOK_FUSED_ROWS ? NBL_FUSED : NBL_PANELS;
    }
    nbl_codebook_describe(b, &problem);
    drive(&problem, call->m, &output, nbl_get_num_threads());
    return NBL_OK;
}

nbl_status nbl_s4_gemm(const nbl_codebook_call *call, const nbl_s4_slice *b, size_t threads)
{
    nbl_codebook_problem problem = {.path = call->m == 1 ? NBL_FUSED : NBL_PANELS,
                                    .kernel = nbl_pick_kernel(nbl_codebook_kernels, call->m),
                                    .layout = {.k = call->k, .n = call->n},
                                    .s4 = b};
    nbl_output output;
    NBL_TRY(check_call(call, &problem, &output));
    drive(&problem, call->m, &output, threads);
    return NBL_OK;
}

nbl_status nbl_gemm_codebook(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                             float alpha, const void *a, nbl_type type, size_t lda,
                             const nbl_weights *b, float beta, void *c, size_t ldc,
                             const nbl_epilogue *epilogue)
{
    return gemm(
        &(nbl_codebook_call){order, transa, m, n, k, alpha, beta, a, type, lda, c, ldc, epilogue},
        b, false);
}

nbl_status nbl_gemm_codebook_q8(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                float alpha, const void *a, nbl_type type, size_t lda,
                                const nbl_weights *b, float beta, void *c, size_t ldc,
                                const nbl_epilogue *epilogue)
{
    return gemm(
        &(nbl_codebook_call){order, transa, m, n, k, alpha, beta, a, type, lda, c, ldc, epilogue},
        b, true);
}

const char *nbl_kernel_codebook(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_codebook_kernels, m))->name;
}

const char *nbl_kernel_codebook_q8(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_codebook_q8_kernels, m))->name;
}
