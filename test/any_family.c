#include "any_family.h"

static const struct {
    nbl_family family;
    nbl_type a, b, c;
} kinds[LAYER_KINDS] = {[INT8_LAYER] = {NBL_FAMILY_INT8, NBL_S8, NBL_S8, NBL_S32},
                        [INT8_PLAIN_LAYER] = {NBL_FAMILY_INT8, NBL_U8, NBL_S8, NBL_S32},
                        [XNOR_LAYER] = {NBL_FAMILY_XNOR, NBL_BITS, NBL_BITS, NBL_S32},
                        [LUT_S8_LAYER] = {NBL_FAMILY_LUT, NBL_BITS, NBL_S8, NBL_S32},
                        [LUT_S16_LAYER] = {NBL_FAMILY_LUT, NBL_BITS, NBL_S16, NBL_S32},
                        [LUT_F32_LAYER] = {NBL_FAMILY_LUT, NBL_BITS, NBL_F32, NBL_F32},
                        [CODEBOOK_LAYER] = {NBL_FAMILY_CODEBOOK, NBL_F32, NBL_U8, NBL_F32},
                        [SPARSE_F32_LAYER] = {NBL_FAMILY_SPARSE, NBL_F32, NBL_F32, NBL_F32},
                        [SPARSE_S16_LAYER] = {NBL_FAMILY_SPARSE, NBL_S16, NBL_S16, NBL_S32},
                        [SPARSE_S8_LAYER] = {NBL_FAMILY_SPARSE, NBL_S8, NBL_S8, NBL_S32}};

static const float levels[1 << LAYER_CODE_BITS] = {-7, -3, -1, 0, 2, 5, 6, 9};

static double scale_at(size_t g, size_t j) { return 1 + (g + j) % 3; }

static void fill_small(matrix x, int low, int high)
{
    for (size_t i = 0; x.type != NBL_BITS && i < x.rows; i++)
        for (size_t j = 0; j < x.columns; j++)
            put(x, i, j, low + (int)random_in(0, high - low));
}

static void drop_blocks(matrix b)
{
    const size_t salt = random_u32();
    for (size_t p = 0; p < b.rows; p++)
        for (size_t j = 0; j < b.columns; j++)
            if ((p / 4 * 31 + j / 4 * 17 + salt) % 7 > 1)
                put(b, p, j, 0);
}

static nbl_codebook codebook_for(size_t k, size_t n)
{
    const matrix scales = tight_matrix(NBL_F32, nbl_ceil_div(k, LAYER_GROUP), n);
    for (size_t g = 0; g < scales.rows; g++)
        for (size_t j = 0; j < n; j++)
            put(scales, g, j, scale_at(g, j));
    return (nbl_codebook){.bits = LAYER_CODE_BITS,
                          .levels = levels,
                          .count = NBL_COUNT(levels),
                          .group = LAYER_GROUP,
                          .scale = as_operand(scales)};
}

static void reorder(any_layer *l)
{
    const matrix b = l->b;
    const size_t k = b.rows, n = b.columns;
    size_t *const size = &l->size;
    void *buffer;
    switch (kinds[l->kind].family) {
    case NBL_FAMILY_INT8:
        assert_ok(nbl_reorder_size_s8(k, n, size));
        buffer = guarded(*size);
        assert_ok(nbl_reorder_s8(b.order, b.trans, k, n, b.data, b.ld, buffer, *size, NULL));
        break;
    case NBL_FAMILY_XNOR:
        assert_ok(nbl_reorder_size_xnor(k, n, size));
        buffer = guarded(*size);
        assert_ok(nbl_reorder_xnor(b.order, b.trans, k, n, b.data, b.ld, buffer, *size, NULL));
        break;
    case NBL_FAMILY_LUT:
        assert_ok(nbl_reorder_size_lut(k, n, b.type, size));
        buffer = guarded(*size);
        assert_ok(
            nbl_reorder_lut(b.order, b.trans, k, n, b.data, b.type, b.ld, buffer, *size, NULL));
        break;
    case NBL_FAMILY_CODEBOOK: {
        const nbl_codebook codebook = codebook_for(k, n);
        assert_ok(nbl_reorder_size_codebook(k, n, &codebook, size));
        buffer = guarded(*size);
        assert_ok(nbl_reorder_codebook(b.order, b.trans, k, n, b.data, b.ld, &codebook, buffer,
                                       *size, NULL));
        break;
    }
    default:
        drop_blocks(b);
        assert_ok(
            nbl_reorder_size_sparse(b.order, b.trans, k, n, b.data, b.type, b.ld, NULL, size));
        buffer = guarded(*size);
        assert_ok(nbl_reorder_sparse(b.order, b.trans, k, n, b.data, b.type, b.ld, NULL, buffer,
                                     *size, NULL));
    }
    seal(buffer);
    l->buffer = buffer;
    assert_ok(nbl_open(buffer, *size, &l->weights));
    assert_int_equal(l->weights.family, kinds[l->kind].family);
}

any_layer random_layer(layer_kind kind, size_t k, size_t n)
{
    any_layer l = {.kind = kind,
                   .a_type = kinds[kind].a,
                   .c_type = kinds[kind].c,
                   .b = random_matrix(kinds[kind].b, k, n, NBL_ROW_MAJOR, random_trans())};
    const bool codes = kind == CODEBOOK_LAYER;
    fill_small(l.b, codes ? 0 : -9, codes ? (int)NBL_COUNT(levels) - 1 : 9);
    if (kind == INT8_PLAIN_LAYER)
        assert_ok(nbl_wrap_s8(l.b.order, l.b.trans, k, n, l.b.data, l.b.ld, &l.weights));
    else
        reorder(&l);
    return l;
}

static size_t planes_of(const any_layer *layer)
{
    return layer->weights.family == NBL_FAMILY_LUT ? LAYER_PLANES : 1;
}

matrix random_input(const any_layer *layer, size_t rows)
{
    const matrix a = random_matrix(layer->a_type, rows * planes_of(layer), layer->b.rows,
                                   NBL_ROW_MAJOR, NBL_NO_TRANS);
    fill_small(a, a.type == NBL_U8 ? 0 : -9, 9);
    return a;
}

nbl_product product_of(const any_layer *layer, matrix a, matrix c)
{
    nbl_product p = {.m = a.rows / planes_of(layer),
                     .a = a.data,
                     .a_type = a.type,
                     .lda = a.ld,
                     .b = &layer->weights,
                     .c = c.data,
                     .ldc = c.ld};
    if (planes_of(layer) > 1) {
        p.mode = NBL_LUT_MINUS_PLUS;
        p.bits = LAYER_PLANES;
        p.plane_stride = p.m * a.ld;
    }
    return p;
}

double layer_sum(const any_layer *layer, matrix a, size_t i, size_t j)
{
    double sum = 0;
    for (size_t p = 0; p < a.columns; p++) {
        const double x = get(a, i, p), b = get(layer->b, p, j);
        if (layer->kind == XNOR_LAYER)
            sum += x == b ? 1 : -1;
        else if (layer->kind == CODEBOOK_LAYER)
            sum += x * levels[(size_t)b] * scale_at(p / LAYER_GROUP, j);
        else if (planes_of(layer) > 1)
            sum += (2 * x - 1 + 2 * (2 * get(a, a.rows / LAYER_PLANES + i, p) - 1)) * b;
        else
            sum += x * b;
    }
    return sum;
}
