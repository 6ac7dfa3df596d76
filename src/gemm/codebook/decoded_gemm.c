#include "gemm/codebook/decoded_gemm.h"

#include "gemm/codebook/decoded_block.h"

enum { STRIP = NBL_CODEBOOK_STRIP, BLOCK = NBL_CODEBOOK_BLOCK };

/* Set on Zen 3. */
enum {
    FEW_ROWS = 16,          /* these are never cut up, and never allocate */
    FUSED_BYTES = 20 << 10, /* of prepared A, which stays in L1 while B streams past */
    PANEL_BYTES = 24 << 10, /* at most, and no more than half of L1 */
    TALLEST_BLOCK = 512,
    WIDEST_BLOCK = 1024,
    DECODING_ROWS = 3 /* decoding a weight takes about as long as this many products */
};

nbl_status nbl_decoded_start(const nbl_call *call, nbl_decoded_problem *p)
{
    if (!nbl_is_float(call->a_type))
        return NBL_ERR_TYPE;
    p->a = (nbl_activations){.type = call->a_type, .k = call->k};
    p->kernel = nbl_pick_kernel(nbl_codebook_kernels, call->m);
    NBL_TRY(nbl_check_a(call, call->a_type, &p->a.matrix));
    return nbl_start_job(call, NBL_F32, &p->job);
}

static size_t choose_depth(const nbl_decoded_problem *p)
{
    const size_t panel_bytes = nbl_min(nbl_cache_size(1) / 2, PANEL_BYTES);
    const size_t deepest =
        p->fused ? FUSED_BYTES / (p->job.m * sizeof(float))
                 : nbl_min(panel_bytes / (p->kernel->nr * sizeof(float)), NBL_CODEBOOK_PANEL_DEPTH);
    return nbl_even_piece(nbl_round_up(nbl_max(p->a.k, 1), BLOCK), nbl_max(deepest, BLOCK), BLOCK);
}

/* A block's rows are prepared once for all its columns, and B is decoded once for all its rows. */
static void plan_blocks(nbl_decoded_problem *p)
{
    nbl_job *const job = &p->job;
    const size_t m = job->m, mr = job->mr;
    const size_t mc = m <= FEW_ROWS ? nbl_round_up(m, 8) : nbl_round_up(FEW_ROWS, mr);
    const size_t rows = nbl_min(m, mc), scratch = nbl_decoded_scratch(p, rows);
    const size_t fitting = (NBL_STACK_SCRATCH - scratch) / (rows * sizeof(float));
    job->best = job->frugal =
        (nbl_blocking){.mc = mc, .nc = fitting - fitting % job->nr, .scratch = scratch};
    if (m <= FEW_ROWS) {
        job->mr = mc;
        return;
    }
    /* Prepared A takes up to half of L2. */
    const size_t tall = nbl_min(nbl_cache_size(2) / 2 / NBL_CODEBOOK_PANEL_STRIDE, TALLEST_BLOCK);
    const size_t tallest = nbl_max(tall - tall % mr, mc);
    job->best = (nbl_blocking){
        .mc = tallest, .nc = WIDEST_BLOCK, .scratch = nbl_decoded_scratch(p, nbl_min(m, tallest))};
}

void nbl_decoded_plan(nbl_decoded_problem *p)
{
    nbl_job *const job = &p->job;
    if (job->m == 0 || job->n == 0)
        return;
    p->fused = job->m <= p->decoder.fused_rows;
    p->depth = choose_depth(p);
    job->mr = p->kernel->mr;
    job->nr = p->fused ? STRIP : p->kernel->nr;
    job->nanoseconds = (double)(job->m + DECODING_ROWS) * (double)job->n * (double)p->a.k /
                       p->kernel->products_per_ns;
    job->sum_block = nbl_decoded_sum_block;
    plan_blocks(p);
}
