/* Runs a layer: works out the shapes as numpy.matmul does, and calls the library. */
#include "compat/onnxruntime/ort_layer.h"

#include "system/memory.h"

#include <narrowblas/batch.h>

/* `count` products of m x k by k x n, whose results fill y in turn. */
typedef struct call {
    const nbl_ort_layer *layer;
    nbl_ort_tensor in[ORT_ROLES];
    size_t m, n, k, count;
    int64_t shape[NBL_ORT_MOST_RANK]; /* of y; the first `stacked` count the products */
    size_t rank, stacked;
    void *y;
} call;

/* The length of an axis, counted from the last, which is 1. Axes that are missing broadcast. */
static size_t length(nbl_ort_tensor t, size_t axis)
{
    return axis <= t.rank ? (size_t)t.shape[t.rank - axis] : 1;
}

static bool find_shape(call *c)
{
    const nbl_ort_tensor a = c->in[ORT_A], b = c->in[ORT_B];
    c->m = length(a, 2);
    c->k = length(a, 1);
    c->n = b.rank > 1 ? length(b, 1) : 1;
    c->count = 1;
    if (!a.rank || !b.rank || nbl_max(a.rank, b.rank) > NBL_ORT_MOST_RANK ||
        c->k != length(b, nbl_min(b.rank, 2)))
        return false;
    for (size_t axis = nbl_max(a.rank, b.rank); axis > 2; axis--) {
        const size_t in_a = length(a, axis), in_b = length(b, axis), both = in_a == 1 ? in_b : in_a;
        if (in_b != 1 && in_b != both)
            return false;
        c->shape[c->rank++] = (int64_t)both;
        c->count *= both;
    }
    c->stacked = c->rank;
    if (a.rank > 1)
        c->shape[c->rank++] = (int64_t)c->m;
    if (b.rank > 1)
        c->shape[c->rank++] = (int64_t)c->n;
    /* Matrices that share one B are one tall matrix. */
    if (b.rank <= 2) {
        c->m *= c->count;
        c->count = 1;
        c->stacked = 0;
    }
    return true;
}

/* Which of a tensor's matrices a product takes. */
static size_t matrix_of(const call *c, nbl_ort_tensor t, size_t product)
{
    size_t matrix = 0, stride = 1;
    for (size_t i = 0; i < c->stacked; i++) {
        const size_t all = (size_t)c->shape[c->stacked - 1 - i], own = length(t, 3 + i);
        matrix += product % all % own * stride;
        product /= all;
        stride *= own;
    }
    return matrix;
}

static bool is_by_row(nbl_ort_role role) { return role == ORT_A_ZERO || role == ORT_A_SCALE; }

/* An input holds one value, or one for each row of A or column of B. For a batch it may instead
 * have the shape of A or B, with 1 in place of k. */
static bool fits(const call *c, nbl_ort_role role)
{
    const bool by_row = is_by_row(role);
    const nbl_ort_tensor t = c->in[role], of = c->in[by_row ? ORT_A : ORT_B];
    const size_t lines = by_row ? c->m : c->n, lines_axis = by_row ? 2 : 1, k_axis = 3 - lines_axis;
    if (!t.type || t.count == 1 ||
        (t.count == lines && (t.rank <= 1 || length(t, lines_axis) == lines)))
        return true;
    bool fit = of.rank > 2 && role != ORT_BIAS;
    for (size_t axis = 1; axis <= nbl_max(t.rank, of.rank); axis++)
        fit &= length(t, axis) == (axis == k_axis ? 1 : length(of, axis));
    return fit;
}

static nbl_operand operand_of(const call *c, nbl_ort_role role, size_t matrix)
{
    const nbl_ort_tensor t = c->in[role];
    const bool by_row = is_by_row(role);
    const size_t lines = by_row ? c->m : c->n;
    if (t.count <= 1)
        return nbl_per_tensor(t.data, t.type);
    const char *const data =
        (const char *)t.data + matrix * lines % t.count * nbl_type_size(t.type);
    return by_row ? nbl_per_row(data, t.type) : nbl_per_column(data, t.type);
}

static nbl_status multiply(const call *c)
{
    enum { AT_ONCE = 32 };
    nbl_product products[AT_ONCE];
    nbl_quantisation quantisations[AT_ONCE];
    nbl_weights weights[AT_ONCE];
    const nbl_ort_tensor a = c->in[ORT_A], b = c->in[ORT_B];
    const nbl_op bias = {.kind = NBL_OP_ADD, .x = operand_of(c, ORT_BIAS, 0)};
    const nbl_epilogue epilogue = {
        .type = c->layer->output_type, .ops = &bias, .count = !!bias.x.data};
    const bool int8 = nbl_is_integer(a.type);
    for (size_t p = 0; p < c->count; p++) {
        const size_t i = p % AT_ONCE, in_a = matrix_of(c, a, p), in_b = matrix_of(c, b, p);
        weights[i] = c->layer->weights;
        if (!weights[i].family)
            NBL_TRY(nbl_wrap_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, c->k, c->n,
                                (const int8_t *)b.data + in_b * c->k * c->n, c->n, &weights[i]));
        quantisations[i] = (nbl_quantisation){.a_zero = operand_of(c, ORT_A_ZERO, in_a),
                                              .b_zero = operand_of(c, ORT_B_ZERO, in_b),
                                              .a_scale = operand_of(c, ORT_A_SCALE, in_a),
                                              .b_scale = operand_of(c, ORT_B_SCALE, in_b)};
        products[i] =
            (nbl_product){.m = c->m,
                          .a = (const char *)a.data + in_a * c->m * c->k,
                          .a_type = a.type,
                          .lda = c->k,
                          .b = &weights[i],
                          .c = (char *)c->y + p * c->m * c->n * nbl_type_size(epilogue.type),
                          .ldc = c->n,
                          .epilogue = &epilogue,
                          .quantisation = int8 ? &quantisations[i] : NULL,
                          .q8 = !int8 && c->layer->q8};
        if (i == AT_ONCE - 1 || p == c->count - 1)
            NBL_TRY(i ? nbl_gemm_batch(products, i + 1, NULL) : nbl_gemm(products));
    }
    return NBL_OK;
}

static nbl_status quantise_and_multiply(call c)
{
    float scale;
    uint8_t zero, *const q = nbl_allocate(c.in[ORT_A].count);
    if (!q)
        return NBL_ERR_MEMORY;
    nbl_ort_quantise(c.in[ORT_A].data, c.in[ORT_A].count, q, &scale, &zero);
    c.in[ORT_A].data = q;
    c.in[ORT_A].type = NBL_U8;
    c.in[ORT_A_SCALE] = (nbl_ort_tensor){.type = NBL_F32, .count = 1, .data = &scale};
    c.in[ORT_A_ZERO] = (nbl_ort_tensor){.type = NBL_U8, .count = 1, .data = &zero};
    const nbl_status status = multiply(&c);
    nbl_free(q);
    return status;
}

OrtStatus *nbl_ort_run(const nbl_ort_layer *layer, OrtKernelContext *context)
{
    call c = {.layer = layer};
    OrtStatus *failure;
    for (size_t role = 0; role < ORT_ROLES; role++) {
        const OrtValue *input = NULL;
        if (layer->names[role] &&
            (failure = nbl_ort->KernelContext_GetInput(context, layer->places[role], &input)))
            return failure;
        c.in[role] = input ? nbl_ort_tensor_of(input) : layer->constants[role];
    }
    const int64_t b_shape[] = {(int64_t)layer->weights.k, (int64_t)layer->weights.n};
    if (layer->weights.family)
        c.in[ORT_B] = (nbl_ort_tensor){.rank = 2, .shape = b_shape};
    else if (c.in[ORT_B].type != NBL_S8) /* ONNX Runtime does not check a supplied value's type */
        return nbl_ort->CreateStatus(ORT_INVALID_ARGUMENT, "B is not s8, as the model declares");
    if (!find_shape(&c))
        return nbl_ort->CreateStatus(ORT_INVALID_ARGUMENT, "the shapes of A and B do not match");

    OrtValue *y;
    if ((failure = nbl_ort->KernelContext_GetOutput(context, 0, c.shape, c.rank, &y)) ||
        (failure = nbl_ort->GetTensorMutableData(y, &c.y)) || !c.count || !c.m || !c.n)
        return failure;
    if (!fits(&c, ORT_A_ZERO) || !fits(&c, ORT_A_SCALE) || !fits(&c, ORT_B_ZERO) ||
        !fits(&c, ORT_B_SCALE) || !fits(&c, ORT_BIAS))
        return nbl_ort->CreateStatus(ORT_INVALID_ARGUMENT,
                                     "a zero point, scale or bias must have one value, or one for "
                                     "each row of A or column of B");
    const bool dynamic = c.in[ORT_A].type == NBL_F32 && layer->weights.family != NBL_FAMILY_BLOCKS;
    const nbl_status status = dynamic ? quantise_and_multiply(c) : multiply(&c);
    return status ? nbl_ort->CreateStatus(ORT_FAIL, nbl_status_message(status)) : NULL;
}
