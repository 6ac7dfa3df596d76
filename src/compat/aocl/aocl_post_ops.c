/* AOCL's post-op chain as an epilogue. Clients leave unused fields uninitialised, so nothing is
 * read that the sequence does not need. */
#include "compat/aocl/aocl.h"

static nbl_type storage(AOCL_PARAMS_STORAGE_TYPES type, nbl_type otherwise)
{
    switch (type) {
    case AOCL_GEMM_F32:
        return NBL_F32;
    case AOCL_GEMM_BF16:
        return NBL_BF16;
    case AOCL_GEMM_INT8:
        return NBL_S8;
    case AOCL_GEMM_UINT8:
        return NBL_U8;
    case AOCL_GEMM_INT32:
        return NBL_S32;
    default:
        return otherwise;
    }
}

static const char *bias(const aocl_post_op_bias *entry, nbl_op *op)
{
    *op = (nbl_op){.kind = NBL_OP_ADD,
                   .x = nbl_per_column(entry->bias, storage(entry->stor_type, NBL_F32))};
    return entry->bias ? NULL : "BIAS has a null bias";
}

static const char *scale(const nbl_aocl_call *call, const aocl_post_op_sum *entry, nbl_op *ops)
{
    if (!entry->scale_factor || !entry->zero_point)
        return "SCALE has a null scale or zero point";
    if ((entry->scale_factor_len != 1 && entry->scale_factor_len < call->n) ||
        (entry->zero_point_len != 1 && entry->zero_point_len < call->n))
        return "SCALE has a length that is neither 1 nor at least n";
    ops[0] = (nbl_op){.kind = NBL_OP_MUL,
                      .x = nbl_strided(entry->scale_factor, storage(entry->sf_stor_type, NBL_F32),
                                       0, entry->scale_factor_len != 1)};
    ops[1] = (nbl_op){.kind = NBL_OP_ADD,
                      .x = nbl_strided(entry->zero_point, storage(entry->zp_stor_type, NBL_S8), 0,
                                       entry->zero_point_len != 1)};
    return NULL;
}

static const char *matrix(const nbl_aocl_call *call, const aocl_post_op_matrix_add *entry,
                          nbl_op_kind kind, nbl_op *op)
{
    if (!entry->matrix || !entry->scale_factor)
        return "MATRIX_ADD or MATRIX_MUL has a null matrix or scale";
    if (entry->ldm <= 0)
        return "MATRIX_ADD or MATRIX_MUL has an ldm that is not positive";
    const nbl_type type = storage(entry->stor_type, call->form.c_type == NBL_S8 ? NBL_S8 : NBL_S32);
    const size_t ldm = (size_t)entry->ldm;
    const bool by_rows = nbl_aocl_is(call->order, 'r');
    *op = (nbl_op){.kind = kind,
                   .x = nbl_strided(entry->matrix, type, by_rows ? ldm : 1, by_rows ? 1 : ldm),
                   .scale =
                       nbl_strided(entry->scale_factor, NBL_F32, 0, entry->scale_factor_len != 1)};
    return NULL;
}

static float parameter(const nbl_aocl_call *call, const void *from)
{
    float value;
    memcpy(&value, from, sizeof value);
    return nbl_is_float(call->form.c_type) ? value : (float)nbl_load_s32(from);
}

static const char *eltwise(const nbl_aocl_call *call, const aocl_eltwise_algo *algo, nbl_op *op)
{
    static const nbl_op_kind kinds[] = {
        [RELU] = NBL_OP_RELU,         [PRELU] = NBL_OP_LEAKY_RELU, [GELU_TANH] = NBL_OP_GELU_TANH,
        [GELU_ERF] = NBL_OP_GELU_ERF, [CLIP] = NBL_OP_CLIP,        [SWISH] = NBL_OP_SWISH,
        [TANH] = NBL_OP_TANH,         [SIGMOID] = NBL_OP_SIGMOID};
    if ((size_t)algo->algo_type >= NBL_COUNT(kinds))
        return "ELTWISE has an unknown algo_type";
    *op = (nbl_op){.kind = kinds[algo->algo_type]};
    const bool clips = algo->algo_type == CLIP;
    if (!clips && algo->algo_type != PRELU && algo->algo_type != SWISH)
        return NULL;
    if (!algo->alpha || (clips && !algo->beta))
        return "ELTWISE has a null alpha or beta";
    op->alpha = parameter(call, algo->alpha);
    op->beta = clips ? parameter(call, algo->beta) : 0;
    /* The native API takes this for a mistake, and AOCL computes it. */
    static const float half = 0.5F;
    if (op->kind == NBL_OP_SWISH && op->alpha == 0)
        *op = (nbl_op){.kind = NBL_OP_MUL, .x = nbl_per_tensor(&half, NBL_F32)};
    return NULL;
}

/* `nth` counts the earlier steps of this kind. */
static const char *translate_step(const nbl_aocl_call *call, AOCL_POST_OP_TYPE kind, size_t nth,
                                  nbl_op *ops)
{
    const aocl_post_op *const chain = call->post_ops;
    const char *const missing = "the array for a post-op is null";
    switch (kind) {
    case ELTWISE:
        return chain->eltwise ? eltwise(call, &chain->eltwise[nth].algo, ops) : missing;
    case BIAS:
        return chain->bias ? bias(&chain->bias[nth], ops) : missing;
    case SCALE:
        return chain->sum ? scale(call, &chain->sum[nth], ops) : missing;
    case MATRIX_ADD:
        return chain->matrix_add ? matrix(call, &chain->matrix_add[nth], NBL_OP_ADD, ops) : missing;
    case MATRIX_MUL:
        return chain->matrix_mul ? matrix(call, &chain->matrix_mul[nth], NBL_OP_MUL, ops) : missing;
    case SUM:
        return "SUM is not implemented, here or in AOCL";
    }
    return "unknown post-op";
}

const char *nbl_aocl_epilogue(const nbl_aocl_call *call, nbl_op *ops, nbl_epilogue *epilogue)
{
    const aocl_post_op *const chain = call->post_ops;
    *epilogue = (nbl_epilogue){.type = call->form.c_type, .ops = ops};
    if (!chain || chain->seq_length <= 0)
        return NULL;
    if (chain->seq_length > AOCL_MAX_POST_OPS)
        return "more than 8 post-ops";
    if (!chain->seq_vector)
        return "seq_vector is null";
    for (dim_t i = 0; i < chain->seq_length; i++) {
        const AOCL_POST_OP_TYPE kind = chain->seq_vector[i];
        size_t nth = 0;
        for (dim_t earlier = 0; earlier < i; earlier++)
            nth += chain->seq_vector[earlier] == kind;
        const char *const reason = translate_step(call, kind, nth, ops + epilogue->count);
        if (reason)
            return reason;
        epilogue->count += kind == SCALE ? 2 : 1;
    }
    return NULL;
}
