/* int8 GEMM: the checks, and the plan handed to the driver. */
#include "gemm/int8/int8_gemm.h"

#include "gemm/scheduler.h"
#include "reorder/header.h"

/* Stored sums are 128 times the true ones, in 32 bits, so they wrap beyond this. */
enum { LONGEST_SUMMED_GROUP = 1 << 17 };

static nbl_status check_quantisation(const nbl_call *call, nbl_int8_problem *problem)
{
    nbl_quantisation *const q = &problem->quantisation;
    *q = *call->quantisation;
    q->group = nbl_group_length(q->group, call->k);
    if (q->group < call->k && q->group % NBL_INT8_QUAD)
        return NBL_ERR_GROUP;
    if ((q->a_zero.data && !nbl_is_integer(q->a_zero.type)) ||
        (q->b_zero.data && !nbl_is_integer(q->b_zero.type)))
        return NBL_ERR_TYPE;
    const size_t groups = nbl_ceil_div(call->k, q->group);
    NBL_TRY(nbl_check_operand(&q->a_zero, call->m, groups));
    NBL_TRY(nbl_check_operand(&q->a_scale, call->m, groups));
    NBL_TRY(nbl_check_operand(&q->b_zero, groups, call->n));
    NBL_TRY(nbl_check_operand(&q->b_scale, groups, call->n));
    problem->zero_points = q->a_zero.data || q->b_zero.data;
    problem->scales = q->a_scale.data || q->b_scale.data;
    if (problem->zero_points || problem->scales)
        problem->elementwise = nbl_pick_epilogue();
    else
        q->group = nbl_max(call->k, 1);
    return NBL_OK;
}

static void describe_weights(const nbl_weights *b, nbl_int8_problem *problem)
{
    const size_t n = nbl_stored_columns(b);
    problem->layout = (nbl_int8_layout){b->k, n, NBL_INT8_BLOCK, 0};
    if (b->variant != NBL_INT8_PACKED) {
        problem->plain_b = nbl_int8_plain_matrix(b);
        return;
    }
    problem->payload = b->data;
    problem->first_column = b->first_column;
    /* The blocks of a lone strip follow one another, so it can be read as one. */
    const bool lone = nbl_int8_strip_columns(n, 0) == n;
    problem->layout.block = lone ? nbl_round_up(b->k + 1, NBL_LINE) : b->detail[0];
    if (b->detail[1] == problem->quantisation.group && b->detail[1] <= LONGEST_SUMMED_GROUP)
        problem->layout.group = b->detail[1];
}

static bool reads_a_for_free(const nbl_int8_problem *pr)
{
    return nbl_int8_in_place(pr) && (pr->layout.k % NBL_INT8_QUAD == 0) &&
           (pr->a_type == pr->kernel->a_type || nbl_cpu_has(NBL_SPARE_PIPES));
}

/* A block's rows are prepared once for all its columns, and B is read once for all its rows. */
static void plan_blocks(nbl_int8_problem *problem)
{
    nbl_job *const job = &problem->job;
    const nbl_output *const output = &job->output;
    enum {
        FEW_ROWS = 32,
        MANY_ROWS = 128,
        FEW_COLUMNS = 256,
        SHORT_K = 1024,
        STACK_SUMS = 24 << 10
    };
    const size_t m = job->m, n = job->n, mr = problem->kernel->mr;
    const size_t mc = nbl_max(FEW_ROWS - FEW_ROWS % mr, mr), rows = m < mc ? m : mc;

    size_t nc = NBL_INT8_PANEL;
    if (nbl_is_plain(output) && !problem->scales) {
        job->frugal = (nbl_blocking){mc, nc, NBL_STACK_SCRATCH};
    } else {
        /* Scales need a second set of sums, in the scratch. */
        const size_t fitting = STACK_SUMS / (problem->scales ? 6 : 4) / rows;
        nc = nbl_min(nc, fitting - fitting % NBL_INT8_STRIP);
        job->frugal = (nbl_blocking){mc, nc, NBL_STACK_SCRATCH - rows * nc * 4};
    }
    job->best = job->frugal;
    if (m <= 8 || n <= nbl_min(nc, FEW_COLUMNS) || (m <= mc && nc == NBL_INT8_PANEL))
        return;

    /* Prepared A takes up to half of L2. Blocks are small where the sums are read again often, or
     * soon enough for it to matter that they are still in cache: narrow if A needs no preparing,
     * and otherwise low. */
    const bool grouped = problem->scales && problem->quantisation.group < problem->layout.k;
    const bool soon = grouped || (!nbl_is_plain(output) && problem->layout.k <= SHORT_K);
    const bool narrow = soon && reads_a_for_free(problem);
    const size_t tall = nbl_min(m, soon && !narrow ? mc : nbl_round_up(MANY_ROWS, mr));
    const size_t wide = narrow ? NBL_INT8_STRIP : grouped ? FEW_COLUMNS : NBL_INT8_PANEL;
    const size_t depth = nbl_cache_size(2) / 2 / (tall * problem->kernel->planes);
    job->best = (nbl_blocking){
        nbl_max(tall, mc), wide,
        nbl_int8_scratch(problem, tall, wide,
                         nbl_min(nbl_min(depth, NBL_INT8_BLOCK), problem->quantisation.group))};
}

nbl_status nbl_int8_plan(const nbl_call *call, nbl_int8_problem *problem)
{
    const size_t m = call->m, n = call->n, k = call->k;
    nbl_job *const job = &problem->job;
    if (call->a_type != NBL_S8 && call->a_type != NBL_U8)
        return NBL_ERR_TYPE;
    *problem = (nbl_int8_problem){.a_type = call->a_type, .quantisation.group = nbl_max(k, 1)};
    NBL_TRY(nbl_check_matrix(call->order, call->transa, m, k, call->a, call->a_type, call->lda,
                             &problem->a));
    NBL_TRY(nbl_check_weights(call->b, NBL_FAMILY_INT8, k, n));
    if (call->quantisation)
        NBL_TRY(check_quantisation(call, problem));
    if (problem->scales && !call->epilogue)
        return NBL_ERR_C_TYPE;
    NBL_TRY(nbl_start_job(call, problem->scales ? NBL_F32 : NBL_S32, job));
    if (m == 0 || n == 0)
        return NBL_OK;

    describe_weights(call->b, problem);
    const bool lines = nbl_int8_suits_lines(problem, m);
    problem->kernel = nbl_pick_kernel(nbl_int8_kernels, lines ? 1 : m);
    job->mr = problem->kernel->mr;
    job->nr = NBL_INT8_STRIP;
    job->nanoseconds = nbl_int8_nanoseconds(problem->kernel, m, n, k);
    job->can_sum_in_c = !problem->scales;
    job->sum_block = lines ? nbl_int8_sum_lines : nbl_int8_sum_block;
    plan_blocks(problem);
    return NBL_OK;
}

static nbl_status gemm(const nbl_call *call)
{
    nbl_int8_problem problem;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_int8_plan(call, &problem));
    nbl_run_job(&problem.job, nbl_get_num_threads());
    return NBL_OK;
}

nbl_status nbl_gemm_s8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                            int32_t alpha, const int8_t *a, size_t lda, const nbl_weights *b,
                            int32_t beta, void *c, size_t ldc, const nbl_quantisation *quantisation,
                            const nbl_epilogue *epilogue)
{
    return gemm(&(nbl_call){.order = order,
                            .transa = transa,
                            .m = m,
                            .n = n,
                            .k = k,
                            .alpha = alpha,
                            .beta = beta,
                            .a = a,
                            .a_type = NBL_S8,
                            .lda = lda,
                            .b = b,
                            .c = c,
                            .ldc = ldc,
                            .epilogue = epilogue,
                            .quantisation = quantisation});
}

nbl_status nbl_gemm_u8s8s32(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                            int32_t alpha, const uint8_t *a, size_t lda, const nbl_weights *b,
                            int32_t beta, void *c, size_t ldc, const nbl_quantisation *quantisation,
                            const nbl_epilogue *epilogue)
{
    return gemm(&(nbl_call){.order = order,
                            .transa = transa,
                            .m = m,
                            .n = n,
                            .k = k,
                            .alpha = alpha,
                            .beta = beta,
                            .a = a,
                            .a_type = NBL_U8,
                            .lda = lda,
                            .b = b,
                            .c = c,
                            .ldc = ldc,
                            .epilogue = epilogue,
                            .quantisation = quantisation});
}

const char *nbl_kernel_s8(size_t m)
{
    return ((const nbl_kernel *)nbl_pick_kernel(nbl_int8_kernels, m))->name;
}
