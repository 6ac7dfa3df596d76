#include "gemm/s4/s4_gemm.h"

static nbl_s4_slice locate(const nbl_s4_problem *p, const nbl_slice *slice)
{
    nbl_s4_slice b = p->b;
    const size_t g = slice->top / b.group, column = slice->column;
    b.next = nbl_s4_strip_size(p->decoded.a.k);
    b.pairs += column / NBL_S4_STRIP * b.next + nbl_s4_strip_size(slice->top);
    b.depth = slice->depth;
    b.first = b.group - slice->top % b.group;
    b.columns = p->decoded.job.n - column;
    b.scales +=
        (g * b.scale_stride + (b.scale_stride > 1 ? column : 0)) * nbl_type_size(b.scale_type);
    if (b.zeros)
        b.zeros += g * b.zero_stride + (b.zero_stride > 1 ? column : 0);
    return b;
}

static void decode(const void *problem, const nbl_slice *slice, float *panel)
{
    const nbl_s4_problem *const p = problem;
    const nbl_s4_slice b = locate(p, slice);
    p->kernel->decode(&b, panel);
}

static void multiply(const void *problem, const nbl_slice *slice, const nbl_decoded_rows *rows,
                     float *group_sums NBL_UNUSED)
{
    const nbl_s4_problem *const p = problem;
    const nbl_s4_slice b = locate(p, slice);
    p->kernel->multiply(&b, rows);
}

nbl_status nbl_s4_plan(const nbl_call *call, const nbl_s4_slice *b, nbl_s4_problem *p)
{
    NBL_TRY(nbl_decoded_start(call, &p->decoded));
    p->kernel = nbl_pick_kernel(nbl_s4_kernels, call->m);
    p->b = *b;
    p->decoded.decoder = (nbl_decoder){.decode = decode, .multiply = multiply, .fused_rows = 1};
    nbl_decoded_plan(&p->decoded);
    return NBL_OK;
}
