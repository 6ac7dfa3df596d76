/* The native products, for the sweep. */
#include "sweep.h"

#define SHAPE(s) (s)->order, (s)->transa, (s)->m, (s)->n, (s)->k
#define INTO_C(s) (s)->c, (s)->ldc

static nbl_status int8_by(const sample *s, const nbl_weights *b, const nbl_quantisation *q,
                          const nbl_epilogue *epilogue)
{
    return s->call->a == NBL_S8
               ? nbl_gemm_s8s8s32(SHAPE(s), 1, s->a, s->lda, b, 0, INTO_C(s), q, epilogue)
               : nbl_gemm_u8s8s32(SHAPE(s), 1, s->a, s->lda, b, 0, INTO_C(s), q, epilogue);
}

static nbl_status int8(const sample *s) { return int8_by(s, &s->weights, NULL, NULL); }

static nbl_status int8_plain(const sample *s)
{
    nbl_weights b;
    must(nbl_wrap_s8(s->order, s->transb, s->k, s->n, s->b, s->ldb, &b));
    return int8_by(s, &b, NULL, NULL);
}

static nbl_status int8_layer(const sample *s)
{
    const nbl_op ops[] = {{.kind = NBL_OP_MUL, .x = nbl_per_column(s->floats, NBL_F32)},
                          {.kind = NBL_OP_ADD, .x = nbl_per_column(s->floats, NBL_F32)},
                          {.kind = NBL_OP_RELU}};
    return int8_by(s, &s->weights, NULL,
                   &(nbl_epilogue){.type = s->call->c, .ops = ops, .count = 3});
}

/* Unsigned activations also have zero points. */
static nbl_status int8_grouped(const sample *s)
{
    const size_t groups = (s->k + SWEEP_GROUP - 1) / SWEEP_GROUP;
    const nbl_quantisation q = {
        .group = SWEEP_GROUP,
        .a_scale = nbl_strided(s->floats, NBL_F32, groups, 1),
        .b_scale = nbl_strided(s->floats, NBL_F32, s->n, 1),
        .a_zero = nbl_strided(s->call->a == NBL_U8 ? s->bytes : NULL, NBL_U8, groups, 1)};
    return int8_by(s, &s->weights, &q, &(nbl_epilogue){.type = NBL_F32});
}

/* Two products, on the even and the odd rows. */
static nbl_status int8_batch(const sample *s)
{
    int32_t *const rows = s->spare;
    const size_t evens = (s->m + 1) / 2;
    for (size_t i = 0; i < s->m; i++)
        rows[i / 2 + i % 2 * evens] = (int32_t)i;
    nbl_product products[2];
    for (size_t i = 0; i < 2; i++)
        products[i] = (nbl_product){.m = i ? s->m - evens : evens,
                                    .a = s->a,
                                    .a_type = NBL_S8,
                                    .lda = s->lda,
                                    .b = &s->weights,
                                    .c = s->c,
                                    .ldc = s->ldc,
                                    .a_rows = {rows + i * evens, s->m},
                                    .c_rows = {rows + i * evens, s->m}};
    return nbl_gemm_batch(products, 2, NULL);
}

static nbl_status xnor(const sample *s)
{
    return nbl_gemm_xnor(SHAPE(s), s->a, s->lda, &s->weights, INTO_C(s),
                         &(nbl_epilogue){.type = s->call->c});
}

/* One line of m pixels with k channels, and a 1 x 1 filter. The order picks the images' layout. */
static nbl_status xnor_conv(const sample *s)
{
    const nbl_geometry geometry = {.batch = 1,
                                   .channels = s->k,
                                   .y = {.size = 1, .filter = 1, .stride = 1, .dilation = 1},
                                   .x = {.size = s->m, .filter = 1, .stride = 1, .dilation = 1}};
    const bool planar = s->order == NBL_COL_MAJOR;
    return nbl_conv_xnor(&geometry, NBL_SET_IF_POSITIVE, -1, s->n,
                         planar != (s->transa == NBL_TRANS) ? NBL_NCHW : NBL_NHWC, s->a, s->call->a,
                         s->lda, &s->weights, planar ? NBL_NCHW : NBL_NHWC, INTO_C(s), NULL);
}

static nbl_status lut(const sample *s)
{
    return nbl_gemm_lut(SHAPE(s), NBL_LUT_ZERO_ONE, (unsigned)s->call->variant, s->a, s->lda,
                        (s->m + 8) * (s->k + 8) / 8, &s->weights, INTO_C(s), NULL);
}

static nbl_status codebook(const sample *s)
{
    return nbl_gemm_codebook(SHAPE(s), 1, s->a, s->call->a, s->lda, &s->weights, 0, INTO_C(s),
                             NULL);
}

static nbl_status codebook_q8(const sample *s)
{
    return nbl_gemm_codebook_q8(SHAPE(s), 1, s->a, s->call->a, s->lda, &s->weights, 0, INTO_C(s),
                                NULL);
}

static nbl_status linear(const sample *s)
{
    return nbl_linear_q8(s->m, s->a, s->call->a, s->lda, &s->weights, INTO_C(s), NULL);
}

static nbl_status sparse(const sample *s)
{
    if (s->call->a == NBL_F32)
        return nbl_gemm_sparse_f32(SHAPE(s), 1, s->a, s->lda, &s->weights, 0, INTO_C(s), NULL);
    return s->call->a == NBL_S16
               ? nbl_gemm_sparse_s16(SHAPE(s), s->a, s->lda, &s->weights, INTO_C(s), NULL, NULL)
               : nbl_gemm_sparse_s8(SHAPE(s), s->a, s->lda, &s->weights, INTO_C(s), NULL, NULL);
}

static nbl_search top_ten(const sample *s)
{
    return (nbl_search){.top = 10, .indices = s->spare, .scores = s->c};
}

static nbl_status search_xnor(const sample *s)
{
    const nbl_search search = top_ten(s);
    return nbl_search_xnor(s->m, s->n, s->k, s->a, s->lda, &s->weights, &search);
}

static nbl_status search_scaled(const sample *s)
{
    const nbl_search search = top_ten(s);
    const nbl_factors factors = {.code_scales = s->floats, .code_offsets = s->floats};
    return nbl_search_scaled(s->m, s->n, s->k, s->a, s->lda, &s->weights, &factors, &search);
}

static nbl_status search_s8(const sample *s)
{
    const nbl_search search = top_ten(s);
    return nbl_search_s8(NBL_INNER_PRODUCT, s->m, s->n, s->k, s->a, s->lda, &s->weights, NULL,
                         &search);
}

#define ON(kind) .weights = (&sweep_weights[kind##_WEIGHTS])
/* A call that sets its own usual rate. */
#define OWN(title) .name = (title), .like = (title)

const sweep_call product_calls[] = {
    {OWN("s8s8s32"), .run = int8, ON(S8), .a = NBL_S8, .c = NBL_S32},
    {"u8s8s32", int8, "s8s8s32", ON(S8), .a = NBL_U8, .c = NBL_S32},
    {"s8s8s32 plain B", int8_plain, "s8s8s32", .a = NBL_S8, .b = NBL_S8, .c = NBL_S32},
    {"u8s8s32 epilogue to s8", int8_layer, "s8s8s32", ON(S8), .a = NBL_U8, .c = NBL_S8},
    {"s8s8s32 groups", int8_grouped, "s8s8s32", ON(S8), .a = NBL_S8, .c = NBL_F32},
    {"u8s8s32 groups and zeros", int8_grouped, "s8s8s32", ON(S8), .a = NBL_U8, .c = NBL_F32},
    {"batch s8s8s32", int8_batch, "s8s8s32", ON(S8), .a = NBL_S8, .c = NBL_S32,
     .one_storage = true},
    {OWN("xnor"), .run = xnor, ON(XNOR), .a = NBL_BITS, .c = NBL_S32},
    {"xnor to bits", xnor, "xnor", ON(XNOR), .a = NBL_BITS, .c = NBL_BITS},
    {"xnor conv f32", xnor_conv, "xnor", ON(XNOR), .a = NBL_F32, .c = NBL_S32},
    {OWN("lut s8"), .run = lut, ON(LUT_S8), .a = NBL_BITS, .c = NBL_S32, .variant = 1},
    {OWN("lut s8 3-bit"), .run = lut, ON(LUT_S8), .a = NBL_BITS, .c = NBL_S32, .variant = 3},
    {OWN("lut s16"), .run = lut, ON(LUT_S16), .a = NBL_BITS, .c = NBL_S32, .variant = 1},
    {OWN("lut f32 2-bit"), .run = lut, ON(LUT_F32), .a = NBL_BITS, .c = NBL_F32, .variant = 2},
    {OWN("codebook nf4"), .run = codebook, ON(NF4), .a = NBL_F32, .c = NBL_F32},
    {"codebook 6-bit", codebook, "codebook nf4", ON(UNIFORM_6), .a = NBL_BF16, .c = NBL_F32},
    {"codebook on q4_k", codebook, "codebook nf4", ON(Q4_K), .a = NBL_F32, .c = NBL_F32},
    {OWN("linear q4_0"), .run = linear, ON(Q4_0), .a = NBL_F32, .c = NBL_F32, .one_storage = true},
    {"linear q4_k", linear, "linear q4_0", ON(Q4_K), .a = NBL_F32, .c = NBL_F32,
     .one_storage = true},
    {"linear q6_k", linear, "linear q4_0", ON(Q6_K), .a = NBL_F16, .c = NBL_F32,
     .one_storage = true},
    {"linear gptq", linear, "linear q4_0", ON(GPTQ), .a = NBL_F16, .c = NBL_F32,
     .one_storage = true},
    {"linear 8-bit", linear, "linear q4_0", ON(FLOATS_8), .a = NBL_BF16, .c = NBL_F32,
     .one_storage = true},
    {"codebook_q8 nf4", codebook_q8, "linear q4_0", ON(NF4), .a = NBL_F32, .c = NBL_F32},
    {OWN("sparse f32"), .run = sparse, ON(SPARSE_F32), .a = NBL_F32, .c = NBL_F32},
    {OWN("sparse s16"), .run = sparse, ON(SPARSE_S16), .a = NBL_S16, .c = NBL_S32},
    {OWN("sparse s8"), .run = sparse, ON(SPARSE_S8), .a = NBL_S8, .c = NBL_S32},
    {"search xnor", search_xnor, "xnor", ON(XNOR), .a = NBL_BITS, .one_storage = true},
    {OWN("search scaled"), .run = search_scaled, ON(XNOR), .a = NBL_S8, .small_a = true,
     .one_storage = true},
    {"search s8", search_s8, "s8s8s32", ON(S8), .a = NBL_S8, .one_storage = true,
     .most_k = NBL_MAX_INNER_PRODUCT_K},
    {0},
};
