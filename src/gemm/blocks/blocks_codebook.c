/* The importer of indices and their codebook. */
#include "base/finite.h"
#include "base/shuffle.h"
#include "gemm/blocks/blocks_weights.h"
#include "gemm/check.h"
#include "reorder/codes.h"
#include "reorder/header.h"

enum { STRIP = NBL_BLOCKS_STRIP };

typedef struct codebook_importer {
    nbl_importer importer;
    const nbl_codebook *codebook;
    size_t groups;
    nbl_indices source;
} codebook_importer;

nbl_status nbl_check_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                              nbl_blocks_format *format)
{
    if (!codebook)
        return NBL_ERR_NULL;
    const nbl_operand scale = codebook->scale;
    *format = (nbl_blocks_format){
        .bits = codebook->bits,
        .levels = NBL_LEVELS_STORED,
        .count = codebook->count,
        .group = nbl_blocks_group(k, codebook->group),
        .scale_type = scale.data && nbl_is_float(scale.type) ? scale.type : NBL_F32,
        .offsets = codebook->zero.data ? NBL_FLOAT_ZEROS : NBL_NO_OFFSETS};
    NBL_TRY(nbl_blocks_payload_size(format, k, n, &(size_t){0}));
    NBL_TRY(nbl_check_operand(&scale, nbl_ceil_div(k, format->group), n));
    NBL_TRY(nbl_check_operand(&codebook->zero, nbl_ceil_div(k, format->group), n));
    return codebook->levels ? NBL_OK : NBL_ERR_NULL;
}

/* An operand of floats with contiguous rows or columns, as a matrix. False for any other. */
static bool as_matrix(const nbl_operand *x, nbl_matrix *matrix)
{
    const bool transposed = x->column_stride != 1;
    const size_t stride = transposed ? x->column_stride : x->row_stride;
    *matrix = (nbl_matrix){x->data, stride * nbl_type_size(x->type), transposed};
    return nbl_is_float(x->type) && (!transposed || x->row_stride == 1);
}

static bool operand_finite(const nbl_operand *x, size_t groups, size_t n)
{
    nbl_matrix matrix;
    if (!x->data || !nbl_is_float(x->type) || n == 0)
        return true;
    if (as_matrix(x, &matrix))
        return nbl_matrix_is_finite(matrix, x->type, groups, n);
    float values[256];
    for (size_t g = 0; g < groups; g++)
        for (size_t j = 0; j < n; j += NBL_COUNT(values)) {
            const size_t count = nbl_min(NBL_COUNT(values), n - j);
            nbl_pick_epilogue()->gather(x, g, j, count, values, NBL_F32);
            if (!nbl_all_finite(values, NBL_F32, count))
                return false;
        }
    return true;
}

/* A strip's scales or zero points. */
static void store_values(const codebook_importer *from, const nbl_operand *x, size_t column,
                         nbl_type type, char *to)
{
    const size_t groups = from->groups, size = nbl_type_size(type);
    const size_t columns = nbl_min(STRIP, from->importer.n - column), stride = STRIP * size;
    nbl_matrix matrix;
    if (columns < STRIP)
        memset(to, 0, groups * stride);
    if (x->type == type && as_matrix(x, &matrix)) {
        const char *const first = nbl_element(matrix, 0, column, size);
        if (matrix.transposed)
            nbl_transpose(size, columns, groups, first, matrix.stride, to, stride);
        else
            nbl_copy_rows(groups, columns * size, first, matrix.stride, to, stride);
        return;
    }
    const nbl_epilogue_kernel *const elementwise = nbl_pick_epilogue();
    float values[STRIP] = {0};
    for (size_t g = 0; g < groups; g++) {
        if (g == 0 || x->row_stride)
            elementwise->gather(x, g, column, columns, values, NBL_F32);
        elementwise->convert(values, NBL_F32, to + g * stride, type, STRIP);
    }
}

static void pack(const nbl_importer *importer, size_t first, size_t end, char *strips)
{
    static const float one = 1;
    const codebook_importer *const from = (const codebook_importer *)importer;
    const nbl_codebook *const codebook = from->codebook;
    const nbl_strip_map map = nbl_blocks_map(&importer->format, importer->k);
    const nbl_operand scale =
        codebook->scale.data ? codebook->scale : nbl_per_tensor(&one, NBL_F32);
    nbl_pack_codes(&from->source, codebook->bits, first, end, strips, map.stride);
    for (size_t column = first; column < end; column += STRIP) {
        char *const strip = strips + column / STRIP * map.stride;
        memset(strip + map.offsets - NBL_LINE, 0, NBL_LINE);
        store_values(from, &scale, column, importer->format.scale_type, strip + map.scales);
        if (codebook->zero.data)
            store_values(from, &codebook->zero, column, NBL_F32, strip + map.offsets);
    }
}

/* The matrix's stride counts indices, which have `width` bits. */
static nbl_status reorder(const nbl_importer *shape, const nbl_codebook *codebook, nbl_matrix b,
                          unsigned width, void *buffer, size_t size, nbl_weights *weights)
{
    const size_t k = shape->k, n = shape->n, groups = nbl_ceil_div(k, shape->format.group);
    const codebook_importer from = {*shape,
                                    codebook,
                                    groups,
                                    {.data = (const uint8_t *)b.data,
                                     .k = k,
                                     .n = n,
                                     .width = width,
                                     .stride = b.stride,
                                     .transposed = b.transposed}};
    NBL_TRY(nbl_check_import(shape, buffer, size));
    if (!nbl_all_finite(codebook->levels, NBL_F32, codebook->count) ||
        !operand_finite(&codebook->scale, groups, n) || !operand_finite(&codebook->zero, groups, n))
        return NBL_ERR_VALUE;
    if (!nbl_indices_below(&from.source, codebook->count))
        return NBL_ERR_INDEX;
    char *const levels = (char *)buffer + NBL_HEADER_SIZE;
    memset(levels, 0, nbl_blocks_map(&shape->format, k).strips);
    memcpy(levels, codebook->levels, codebook->count * sizeof(float));
    return nbl_import(&from.importer, pack, buffer, weights);
}

nbl_status nbl_reorder_size_codebook(size_t k, size_t n, const nbl_codebook *codebook, size_t *size)
{
    nbl_importer shape = {.k = k, .n = n};
    NBL_TRY(nbl_check_codebook(k, n, codebook, &shape.format));
    return nbl_import_size(&shape, size);
}

nbl_status nbl_reorder_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                const uint8_t *b, size_t ldb, const nbl_codebook *codebook,
                                void *buffer, size_t size, nbl_weights *weights)
{
    nbl_importer shape = {.k = k, .n = n};
    nbl_matrix matrix;
    NBL_TRY(nbl_check_codebook(k, n, codebook, &shape.format));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, NBL_U8, ldb, &matrix));
    return reorder(&shape, codebook, matrix, 8, buffer, size, weights);
}

nbl_status nbl_reorder_codebook_stream(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                       const void *stream, size_t stream_size,
                                       const nbl_codebook *codebook, void *buffer, size_t size,
                                       nbl_weights *weights)
{
    nbl_importer shape = {.k = k, .n = n};
    nbl_matrix matrix;
    NBL_TRY(nbl_check_codebook(k, n, codebook, &shape.format));
    NBL_TRY(nbl_check_matrix(order, trans, 0, 0, stream, NBL_U8, 0, &matrix));
    if (k && n && !stream)
        return NBL_ERR_NULL;
    if (stream_size < nbl_ceil_div(k * n * codebook->bits, 8))
        return NBL_ERR_SHORT;
    matrix.stride = matrix.transposed ? k : n;
    return reorder(&shape, codebook, matrix, codebook->bits, buffer, size, weights);
}
