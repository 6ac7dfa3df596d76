/* The calls of AOCL, MKL and oneDNN, for the sweep. Most return nothing, and report on stderr. */
#include "sweep.h"

#include <narrowblas-aocl.h>
#include <narrowblas-mkl.h>

static char order_of(const sample *s) { return s->order == NBL_ROW_MAJOR ? 'r' : 'c'; }
static char letter(nbl_trans trans) { return trans == NBL_TRANS ? 't' : 'n'; }

#define AOCL_B(s) order_of(s), letter((s)->transb), 'B'
#define AOCL_KN(s) (dim_t)(s)->k, (dim_t)(s)->n
#define AOCL_GEMM(s, format)                                                                       \
    order_of(s), letter((s)->transa), letter((s)->transb), (dim_t)(s)->m, (dim_t)(s)->n,           \
        (dim_t)(s)->k, 1, (s)->a, (dim_t)(s)->lda, 'n', (format) == 'r' ? (s)->buffer : (s)->b,    \
        (dim_t)(s)->ldb, format, 0, (s)->c, (dim_t)(s)->ldc

static AOCL_SYMM_STAT_QUANT groups = {SWEEP_GROUP};

enum { AOCL_S8, AOCL_SYM_QUANT, AOCL_BF16S4, AOCL_U8S4, MKL_PACKED };

static nbl_status size_aocl(sample *s)
{
    const int form = s->kind->variant;
    s->size = form == AOCL_S8       ? aocl_get_reorder_buf_size_s8s8s32os32(AOCL_B(s), AOCL_KN(s))
              : form == AOCL_BF16S4 ? aocl_get_reorder_buf_size_bf16s4f32of32(AOCL_B(s), AOCL_KN(s))
              : form == AOCL_U8S4
                  ? aocl_get_reorder_buf_size_u8s4s32os32(AOCL_B(s), AOCL_KN(s))
                  : aocl_get_reorder_buf_size_s8s8s32os32_sym_quant(AOCL_B(s), AOCL_KN(s), &groups);
    return s->size ? NBL_OK : NBL_ERR_SHAPE;
}

static nbl_status reorder_aocl(sample *s)
{
    const int form = s->kind->variant;
    if (form == AOCL_SYM_QUANT)
        aocl_reorder_s8s8s32os32_sym_quant(AOCL_B(s), s->b, s->buffer, AOCL_KN(s), (dim_t)s->ldb,
                                           &groups);
    else
        (form == AOCL_S8 ? aocl_reorder_s8s8s32os32
         : form == AOCL_BF16S4
             ? aocl_reorder_bf16s4f32of32
             : aocl_reorder_u8s4s32os32)(AOCL_B(s), s->b, s->buffer, AOCL_KN(s), (dim_t)s->ldb);
    return NBL_OK;
}

static nbl_status aocl_s8(const sample *s)
{
    aocl_gemm_s8s8s32os32(AOCL_GEMM(s, s->kind ? 'r' : 'n'), NULL);
    return NBL_OK;
}

static nbl_status aocl_post_ops(const sample *s)
{
    AOCL_POST_OP_TYPE steps[] = {BIAS, ELTWISE};
    aocl_post_op_bias bias = {.bias = s->spare, .stor_type = AOCL_GEMM_INT32};
    aocl_post_op_eltwise relu = {.algo.algo_type = RELU};
    aocl_post_op post_ops = {.bias = &bias, .eltwise = &relu, .seq_length = 2, .seq_vector = steps};
    aocl_gemm_u8s8s32obf16(AOCL_GEMM(s, 'n'), &post_ops);
    return NBL_OK;
}

static aocl_pre_op_sf scales_of(const sample *s)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): AOCL's structures lack const */
    return (aocl_pre_op_sf){.scale_factor = (void *)(uintptr_t)s->floats,
                            .scale_factor_len = (dim_t)s->n};
}

static nbl_status aocl_sym_quant(const sample *s)
{
    aocl_pre_op_sf scales = scales_of(s);
    aocl_group_post_op group = {
        .group_size = SWEEP_GROUP, .seq_length = 1, .a_scl = &scales, .b_scl = &scales};
    aocl_gemm_s8s8s32of32_sym_quant(AOCL_GEMM(s, 'r'), &(aocl_post_op){.post_op_grp = &group});
    return NBL_OK;
}

static nbl_status aocl_bf16s4(const sample *s)
{
    aocl_pre_op_sf scales = scales_of(s);
    aocl_pre_op pre = {.b_scl = &scales, .seq_length = 1, .group_size = SWEEP_GROUP};
    aocl_gemm_bf16s4f32of32(AOCL_GEMM(s, 'r'), &(aocl_post_op){.pre_ops = &pre});
    return NBL_OK;
}

static nbl_status aocl_batch(const sample *s)
{
    const char order = order_of(s), transa = letter(s->transa), transb = letter(s->transb);
    const dim_t m = (dim_t)s->m, n = (dim_t)s->n, k = (dim_t)s->k, one = 1;
    const dim_t lda = (dim_t)s->lda, ldb = (dim_t)s->ldb, ldc = (dim_t)s->ldc;
    const int8_t *a = s->a, *b = s->buffer;
    int32_t *c = s->c;
    aocl_batch_gemm_s8s8s32os32(&order, &transa, &transb, &m, &n, &k, &(int32_t){1}, &a, &lda, &b,
                                &ldb, &(int32_t){0}, &c, &ldc, 1, &one, "n", "r",
                                &(aocl_post_op *){NULL});
    return NBL_OK;
}

static nbl_status aocl_unreorder(const sample *s)
{
    aocl_unreorder_s8s8s32os32_reference(order_of(s), 'B', s->buffer, s->c, AOCL_KN(s),
                                         (dim_t)(s->order == NBL_ROW_MAJOR ? s->n : s->k));
    return NBL_OK;
}

#define MKL_MNK(s) (int)(s)->m, (int)(s)->n, (int)(s)->k

static nbl_status size_mkl(sample *s)
{
    s->size = cblas_gemm_s8u8s32_pack_get_size(NBL_MKL_B_MATRIX, MKL_MNK(s));
    return s->size ? NBL_OK : NBL_ERR_SHAPE;
}

static nbl_status pack_mkl(sample *s)
{
    cblas_gemm_s8u8s32_pack(s->order, NBL_MKL_B_MATRIX, s->transb, MKL_MNK(s), s->b, (int)s->ldb,
                            s->buffer);
    return NBL_OK;
}

/* The variant is the offset of both operands, and also asks for an alpha that is not 1. */
static nbl_status mkl(const sample *s)
{
    const int8_t offset = (int8_t)s->call->variant;
    (s->kind ? cblas_gemm_s8u8s32_compute : cblas_gemm_s8u8s32)(
        s->order, s->transa, s->kind ? NBL_MKL_PACKED : (int)s->transb, NBL_MKL_ROW_OFFSET,
        MKL_MNK(s), offset ? 0.5F : 1, s->a, (int)s->lda, offset, s->kind ? s->buffer : s->b,
        (int)s->ldb, offset, 0, s->c, (int)s->ldc, s->bytes);
    return NBL_OK;
}

static nbl_status dnnl(const sample *s)
{
    return dnnl_gemm_s8s8s32(letter(s->transa), letter(s->transb), 'F', MKL_MNK(s), 1, s->a,
                             (int)s->lda, 0, s->b, (int)s->ldb, 0, 0, s->c, (int)s->ldc,
                             &(int32_t){0}) == NBL_DNNL_SUCCESS
               ? NBL_OK
               : NBL_ERR_FLAG;
}

#define AOCL(form)                                                                                 \
    .type = NBL_S8, .variant = (form), .foreign = true, .size = size_aocl, .reorder = reorder_aocl

const weights_kind compat_weights[] = {
    [AOCL_S8] = {"aocl s8", AOCL(AOCL_S8)},
    [AOCL_SYM_QUANT] = {"aocl sym_quant", AOCL(AOCL_SYM_QUANT)},
    [AOCL_BF16S4] = {"aocl bf16s4", AOCL(AOCL_BF16S4)},
    [AOCL_U8S4] = {"aocl u8s4", AOCL(AOCL_U8S4)},
    [MKL_PACKED] = {"mkl", .type = NBL_S8, .foreign = true, .size = size_mkl, .reorder = pack_mkl},
    {0},
};

#define ON(kind) .weights = (&compat_weights[kind])

const sweep_call compat_calls[] = {
    {"aocl s8s8s32", aocl_s8, "s8s8s32", ON(AOCL_S8), .a = NBL_S8, .c = NBL_S32},
    {"aocl s8s8s32 plain B", aocl_s8, "s8s8s32", .a = NBL_S8, .b = NBL_S8, .c = NBL_S32},
    {"aocl u8s8 post-ops plain B", aocl_post_ops, "s8s8s32", .a = NBL_U8, .b = NBL_S8,
     .c = NBL_BF16},
    {"aocl sym_quant", aocl_sym_quant, "s8s8s32", ON(AOCL_SYM_QUANT), .a = NBL_S8, .c = NBL_F32},
    {"aocl bf16s4", aocl_bf16s4, "codebook nf4", ON(AOCL_BF16S4), .a = NBL_BF16, .c = NBL_F32},
    {"aocl batch", aocl_batch, "s8s8s32", ON(AOCL_S8), .a = NBL_S8, .c = NBL_S32},
    {"aocl unreorder", aocl_unreorder, ON(AOCL_S8), .new_b = NBL_S8},
    {"mkl plain B", mkl, "s8s8s32", .a = NBL_U8, .b = NBL_S8, .c = NBL_S32},
    {"mkl packed", mkl, "s8s8s32", ON(MKL_PACKED), .a = NBL_U8, .c = NBL_S32},
    {"mkl packed with offsets", mkl, "s8s8s32", ON(MKL_PACKED), .a = NBL_U8, .c = NBL_S32,
     .variant = 3},
    {"dnnl s8s8s32", dnnl, "s8s8s32", .a = NBL_S8, .b = NBL_S8, .c = NBL_S32, .plain_order = true},
    {0},
};
