/* Codebook GEMM: the checks, and the plan handed to the driver. */
#include "gemm/codebook/codebook_gemm.h"

#include "gemm/blocks/blocks_operand.h"
#include "gemm/scheduler.h"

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
    else
        deepest = FEW_ROWS_BYTES / (m * sizeof(float));
    const size_t blocks = nbl_ceil_div(nbl_max(problem->layout.k, 1), BLOCK);
    return nbl_ceil_div(blocks, nbl_ceil_div(blocks, nbl_max(deepest / BLOCK, 1))) * BLOCK;
}

/* A block's rows are prepared once for all its columns, and B is decoded once for all its rows. */
static void plan_blocks(nbl_codebook_problem *problem)
{
    nbl_job *const job = &problem->job;
    const size_t m = job->m, mr = job->mr, nr = job->nr;
    const size_t mc = m <= FEW_ROWS ? nbl_round_up(m, 8) : nbl_round_up(FEW_ROWS, mr);
    const size_t rows = nbl_min(m, mc), scratch = nbl_codebook_scratch(problem, rows);
    const size_t fitting = (NBL_STACK_SCRATCH - scratch) / (rows * sizeof(float));
    job->best = job->frugal = (nbl_blocking){mc, fitting - fitting % nr, scratch};
    if (m <= FEW_ROWS) {
        job->mr = mc;
        return;
    }
    /* Prepared A takes up to half of L2. */
    const size_t tall = nbl_min(nbl_cache_size(2) / 2 / NBL_CODEBOOK_PANEL_STRIDE, 512);
    const size_t tallest = nbl_max(tall - tall % mr, mc);
    job->best =
        (nbl_blocking){tallest, MANY_COLUMNS, nbl_codebook_scratch(problem, nbl_min(m, tallest))};
}

static void plan_job(nbl_codebook_problem *problem)
{
    nbl_job *const job = &problem->job;
    if (job->m == 0 || job->n == 0)
        return;
    problem->elementwise = nbl_pick_epilogue();
    problem->depth = choose_depth(problem, job->m);
    job->mr = problem->kernel->mr;
    job->nr = problem->path == NBL_PANELS ? problem->kernel->nr : STRIP;
    job->nanoseconds = (double)(job->m + DECODING_ROWS) * (double)job->n *
                       (double)problem->layout.k / problem->kernel->products_per_ns;
    job->sum_block = nbl_codebook_sum_block;
    plan_blocks(problem);
}

static nbl_status check_call(const nbl_call *call, nbl_codebook_problem *problem)
{
    if (!nbl_is_float(call->a_type))
        return NBL_ERR_TYPE;
    problem->a = (nbl_activations){.type = call->a_type, .k = call->k};
    NBL_TRY(nbl_check_matrix(call->order, call->transa, call->m, call->k, call->a, call->a_type,
                             call->lda, &problem->a.matrix));
    return nbl_start_job(call, NBL_F32, &problem->job);
}

nbl_status nbl_codebook_plan(const nbl_call *call, nbl_codebook_problem *problem)
{
    NBL_TRY(check_call(call, problem));
    NBL_TRY(nbl_check_decodable(call->b, call->k, call->n));
    problem->kernel = nbl_pick_kernel(nbl_codebook_kernels, call->m);
    const bool fused = call->m <= NBL_CODEBOOK_FUSED_ROWS && call->b->family == NBL_FAMILY_CODEBOOK;
    problem->path = fused ? NBL_FUSED : NBL_PANELS;
    nbl_codebook_describe(call->b, problem);
    plan_job(problem);
    return NBL_OK;
}

nbl_status nbl_s4_plan(const nbl_call *call, const nbl_s4_slice *b, nbl_codebook_problem *problem)
{
    *problem = (nbl_codebook_problem){.path = call->m == 1 ? NBL_FUSED : NBL_PANELS,
                                      .kernel = nbl_pick_kernel(nbl_codebook_kernels, call->m),
                                      .layout = {.k = call->k, .n = call->n},
                                      .s4 = *b};
    NBL_TRY(check_call(call, problem));
    plan_job(problem);
    return NBL_OK;
}

static nbl_status gemm(const nbl_call *call)
{
    nbl_codebook_problem problem;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_codebook_plan(call, &problem));
    nbl_run_job(&problem.job, nbl_get_num_threads());
    return NBL_OK;
}

nbl_status nbl_gemm_codebook(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                             float alpha, const void *a, nbl_type type, size_t lda,
                             const nbl_weights *b, float beta, void *c, size_t ldc,
                             const nbl_epilogue *epilogue)
{
    return gemm(&(nbl_call){.order = order,
                            .transa = transa,
                            .m = m,
                            .n = n,
                            .k = k,
                            .alpha = (double)alpha,
                            .beta = (double)beta,
                            .a = a,
                            .a_type = type,
                            .lda = lda,
                            .b = b,
                            .c = c,
                            .ldc = ldc,
                            .epilogue = epilogue});
}

const char *nbl_kernel_codebook(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_codebook_kernels, m))->name;
}
