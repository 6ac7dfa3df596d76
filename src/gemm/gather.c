#include "gemm/gather.h"

#include "gemm/threads.h"

static size_t row_bytes(const nbl_call *call)
{
    return call->a_type == NBL_BITS ? nbl_ceil_div(call->k, 8)
                                    : call->k * nbl_type_size(call->a_type);
}

/* Bytes in a unit of lda. */
static size_t unit(const nbl_call *call) { return nbl_max(nbl_type_size(call->a_type), 1); }

static size_t planes(const nbl_call *call) { return nbl_max(call->bits, 1); }

static size_t groups(const nbl_call *call)
{
    return nbl_ceil_div(call->k, nbl_group_length(call->quantisation->group, call->k));
}

nbl_status nbl_check_gather(const nbl_call *call, nbl_rows rows)
{
    nbl_matrix a;
    NBL_TRY(nbl_check_rows(rows, call->m));
    NBL_TRY(nbl_check_matrix(NBL_ROW_MAJOR, NBL_NO_TRANS, rows.height, call->k, call->a,
                             call->a_type, call->lda, &a));
    if (!call->quantisation)
        return NBL_OK;
    NBL_TRY(nbl_check_operand(&call->quantisation->a_zero, rows.height, groups(call)));
    return nbl_check_operand(&call->quantisation->a_scale, rows.height, groups(call));
}

static bool follow_one_another(const int32_t *rows, size_t m)
{
    for (size_t i = 1; i < m; i++)
        if (rows[i] - 1 != rows[i - 1])
            return false;
    return true;
}

static size_t operand_bytes(const nbl_call *call, const nbl_operand *x)
{
    return x->data && x->row_stride
               ? nbl_round_up(call->m * groups(call) * nbl_type_size(x->type), NBL_LINE)
               : 0;
}

/* Rows of whole cache lines. */
static size_t copy_stride(const nbl_call *call) { return nbl_round_up(row_bytes(call), NBL_LINE); }

size_t nbl_gather_size(const nbl_call *call, const int32_t *rows)
{
    if (follow_one_another(rows, call->m))
        return 0;
    const nbl_quantisation *const q = call->quantisation;
    return planes(call) * call->m * copy_stride(call) +
           (q ? operand_bytes(call, &q->a_zero) + operand_bytes(call, &q->a_scale) : 0);
}

static void start_at_row(nbl_operand *x, size_t row)
{
    if (x->data)
        x->data = (const char *)x->data + row * x->row_stride * nbl_type_size(x->type);
}

static void copy_operand(const nbl_call *call, const int32_t *rows, nbl_operand *x, char **memory)
{
    if (!operand_bytes(call, x))
        return;
    const size_t count = groups(call), size = nbl_type_size(x->type);
    char *const copy = nbl_carve(memory, operand_bytes(call, x));
    for (size_t i = 0; i < call->m; i++) {
        const char *const row = (const char *)x->data + (size_t)rows[i] * x->row_stride * size;
        for (size_t g = 0; g < count; g++)
            memcpy(copy + (i * count + g) * size, row + g * x->column_stride * size, size);
    }
    *x = nbl_strided(copy, x->type, count, 1);
}

typedef struct copying {
    const nbl_call *call;
    const int32_t *rows;
    char *to;
} copying;

static void copy_rows(void *argument, size_t first, size_t last)
{
    const copying *const c = argument;
    const nbl_call *const call = c->call;
    const char *const a = call->a;
    for (size_t q = 0; q < planes(call); q++)
        for (size_t i = first; i < last; i++)
            memcpy(c->to + (q * call->m + i) * copy_stride(call),
                   a + q * call->plane_stride + (size_t)c->rows[i] * call->lda * unit(call),
                   row_bytes(call));
}

void nbl_gather(nbl_call *call, const int32_t *rows, nbl_quantisation *quantisation, char *memory,
                size_t threads)
{
    const double bytes_per_ns = 10;
    if (call->m == 0 || call->k == 0)
        return;
    *quantisation = call->quantisation ? *call->quantisation : (nbl_quantisation){0};
    if (call->quantisation)
        call->quantisation = quantisation;
    if (follow_one_another(rows, call->m)) {
        call->a = (const char *)call->a + (size_t)rows[0] * call->lda * unit(call);
        start_at_row(&quantisation->a_zero, (size_t)rows[0]);
        start_at_row(&quantisation->a_scale, (size_t)rows[0]);
        return;
    }
    const size_t plane = call->m * copy_stride(call), bytes = planes(call) * plane;
    copying c = {.call = call, .rows = rows, .to = nbl_carve(&memory, bytes)};
    nbl_parallel_ranges(copy_rows, &c, call->m, 1,
                        nbl_threads_for((double)bytes / bytes_per_ns, threads));
    copy_operand(call, rows, &quantisation->a_zero, &memory);
    copy_operand(call, rows, &quantisation->a_scale, &memory);
    call->a = c.to;
    call->lda = copy_stride(call) / unit(call);
    call->plane_stride = plane;
}
