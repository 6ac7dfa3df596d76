/* The native kinds of weights, for the sweep. */
#include "sweep.h"

#define PLAIN_B(s) (s)->order, (s)->transb, (s)->k, (s)->n, (s)->b
#define INTO_BUFFER(s) (s)->buffer, (s)->size, &(s)->weights

static nbl_status size_s8(sample *s) { return nbl_reorder_size_s8(s->k, s->n, &s->size); }
static nbl_status reorder_s8(sample *s)
{
    return nbl_reorder_s8(PLAIN_B(s), s->ldb, INTO_BUFFER(s));
}

static nbl_status size_xnor(sample *s) { return nbl_reorder_size_xnor(s->k, s->n, &s->size); }
static nbl_status reorder_xnor(sample *s)
{
    return nbl_reorder_xnor(PLAIN_B(s), s->ldb, INTO_BUFFER(s));
}

static nbl_status size_lut(sample *s)
{
    return nbl_reorder_size_lut(s->k, s->n, s->kind->type, &s->size);
}

static nbl_status reorder_lut(sample *s)
{
    return nbl_reorder_lut(PLAIN_B(s), s->kind->type, s->ldb, INTO_BUFFER(s));
}

nbl_codebook sweep_codebook(const sample *s, int bits)
{
    nbl_codebook codebook = bits == 4 ? nbl_codebook_nf4() : nbl_codebook_uniform((unsigned)bits);
    codebook.group = SWEEP_GROUP;
    codebook.scale = nbl_strided(s->floats, NBL_F32, s->n, 1);
    return codebook;
}

static nbl_status size_codebook(sample *s)
{
    const nbl_codebook codebook = sweep_codebook(s, s->kind->variant);
    return nbl_reorder_size_codebook(s->k, s->n, &codebook, &s->size);
}

static nbl_status reorder_codebook(sample *s)
{
    const nbl_codebook codebook = sweep_codebook(s, s->kind->variant);
    return nbl_reorder_codebook(PLAIN_B(s), s->ldb, &codebook, INTO_BUFFER(s));
}

static nbl_status reorder_stream(sample *s)
{
    const nbl_codebook codebook = sweep_codebook(s, s->kind->variant);
    return nbl_reorder_codebook_stream(PLAIN_B(s), s->k * s->n, &codebook, INTO_BUFFER(s));
}

static nbl_status size_sparse(sample *s)
{
    return nbl_reorder_size_sparse(PLAIN_B(s), s->kind->type, s->ldb, NULL, &s->size);
}

static nbl_status reorder_sparse(sample *s)
{
    return nbl_reorder_sparse(PLAIN_B(s), s->kind->type, s->ldb, NULL, INTO_BUFFER(s));
}

static nbl_status size_floats(sample *s)
{
    const nbl_precision precision = {.bits = (unsigned)s->kind->variant};
    return nbl_reorder_size_floats(s->k, s->n, &precision, &s->size);
}

static nbl_status reorder_floats(sample *s)
{
    const nbl_precision precision = {.bits = (unsigned)s->kind->variant};
    return nbl_reorder_floats(s->k, s->n, s->b, s->kind->type, s->k, &precision, INTO_BUFFER(s));
}

static nbl_status size_gguf(sample *s)
{
    return nbl_reorder_size_gguf(s->kind->variant, s->k, s->n, &s->size);
}

static nbl_status reorder_gguf(sample *s)
{
    return nbl_reorder_gguf(s->kind->variant, s->k, s->n, s->b, 2 * s->k * s->n, INTO_BUFFER(s));
}

static nbl_packed packed_of(const sample *s)
{
    const nbl_array any = {s->bytes, s->k * (s->n + 8)};
    return (nbl_packed){.packing = (nbl_packing)s->kind->variant,
                        .bits = 4,
                        .group = SWEEP_GROUP,
                        .codes = any,
                        .scales = any,
                        .zeros = any,
                        .scale_type = NBL_F16};
}

static nbl_status size_packed(sample *s)
{
    const nbl_packed packed = packed_of(s);
    return nbl_reorder_size_packed(s->k, s->n, &packed, &s->size);
}

static nbl_status reorder_packed(sample *s)
{
    const nbl_packed packed = packed_of(s);
    return nbl_reorder_packed(s->k, s->n, &packed, INTO_BUFFER(s));
}

#define LUT .size = size_lut, .reorder = reorder_lut
#define CODEBOOK                                                                                   \
    .type = NBL_U8, .content = CODES, .size = size_codebook, .reorder = reorder_codebook
#define SPARSE .content = BLOCK_SPARSE, .size = size_sparse, .reorder = reorder_sparse
#define FLOATS .one_storage = true, .size = size_floats, .reorder = reorder_floats
#define GGUF .content = CODES, .one_storage = true, .size = size_gguf, .reorder = reorder_gguf
#define PACKED                                                                                     \
    .k_step = SWEEP_GROUP, .one_storage = true, .size = size_packed, .reorder = reorder_packed

const weights_kind sweep_weights[] = {
    [S8_WEIGHTS] = {"s8", .type = NBL_S8, .size = size_s8, .reorder = reorder_s8},
    [XNOR_WEIGHTS] = {"xnor", .type = NBL_BITS, .size = size_xnor, .reorder = reorder_xnor},
    [LUT_S8_WEIGHTS] = {"lut s8", .type = NBL_S8, LUT},
    [LUT_S16_WEIGHTS] = {"lut s16", .type = NBL_S16, .content = CODES, LUT},
    [LUT_F32_WEIGHTS] = {"lut f32", .type = NBL_F32, LUT},
    [NF4_WEIGHTS] = {"codebook nf4", .variant = 4, CODEBOOK},
    [UNIFORM_6_WEIGHTS] = {"codebook 6-bit", .variant = 6, CODEBOOK},
    [SPARSE_F32_WEIGHTS] = {"sparse f32", .type = NBL_F32, SPARSE},
    [SPARSE_S16_WEIGHTS] = {"sparse s16", .type = NBL_S16, SPARSE},
    [SPARSE_S8_WEIGHTS] = {"sparse s8", .type = NBL_S8, SPARSE},
    [FLOATS_8_WEIGHTS] = {"floats to 8 bits", .type = NBL_F32, .variant = 8, FLOATS},
    [Q4_0_WEIGHTS] = {"gguf q4_0", .variant = NBL_GGUF_Q4_0, .k_step = 32, GGUF},
    [Q4_K_WEIGHTS] = {"gguf q4_k", .variant = NBL_GGUF_Q4_K, .k_step = 256, GGUF},
    [Q6_K_WEIGHTS] = {"gguf q6_k", .variant = NBL_GGUF_Q6_K, .k_step = 256, GGUF},
    [GPTQ_WEIGHTS] = {"gptq", .variant = NBL_PACKING_GPTQ, .n_step = 8, PACKED},
    {"awq", .variant = NBL_PACKING_AWQ, .n_step = 8, PACKED},
    {"nbits", .variant = NBL_PACKING_NBITS, PACKED},
    {"floats to 4 bits", .type = NBL_BF16, .variant = 4, FLOATS},
    {"codebook stream", .variant = 3, .size = size_codebook, .reorder = reorder_stream},
    {0},
};
