/* Codebook weights in: reorder and open. */
#include "gemm/codebook/codebook_weights.h"

#include "base/finite.h"
#include "base/shuffle.h"
#include "gemm/check.h"
#include "gemm/threads.h"
#include "reorder/header.h"

enum { STRIP = NBL_CODEBOOK_STRIP, WEIGHTS_PER_NANOSECOND = 12 /* reordered, on Zen 5 */ };

nbl_status nbl_check_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                              nbl_codebook_layout *layout, size_t *payload)
{
    if (!codebook)
        return NBL_ERR_NULL;
    const nbl_operand scale = codebook->scale;
    *layout = (nbl_codebook_layout){
        .k = k,
        .n = n,
        .bits = codebook->bits,
        .count = codebook->count,
        .group = nbl_group_length(codebook->group, k),
        .scale_type = scale.data && nbl_is_float(scale.type) ? scale.type : NBL_F32,
        .zero_points = codebook->zero.data != NULL};
    NBL_TRY(nbl_codebook_payload_size(layout, payload));
    NBL_TRY(nbl_check_operand(&scale, nbl_ceil_div(k, layout->group), n));
    NBL_TRY(nbl_check_operand(&codebook->zero, nbl_ceil_div(k, layout->group), n));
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

static bool operand_finite(const nbl_operand *x, const nbl_codebook_layout *layout)
{
    const size_t groups = nbl_ceil_div(layout->k, layout->group);
    nbl_matrix matrix;
    if (!x->data || !nbl_is_float(x->type) || layout->n == 0)
        return true;
    if (as_matrix(x, &matrix))
        return nbl_matrix_is_finite(matrix, x->type, groups, layout->n);
    float values[256];
    for (size_t g = 0; g < groups; g++)
        for (size_t j = 0; j < layout->n; j += NBL_COUNT(values)) {
            const size_t count = nbl_min(NBL_COUNT(values), layout->n - j);
            nbl_pick_epilogue()->gather(x, g, j, count, values, NBL_F32);
            if (!nbl_all_finite(values, NBL_F32, count))
                return false;
        }
    return true;
}

typedef struct reorder_job {
    nbl_codebook_layout layout;
    const nbl_codebook *codebook;
    nbl_indices source;
    char *payload;
} reorder_job;

/* A strip's scales or zero points. */
static void store_values(const nbl_codebook_layout *layout, const nbl_operand *x, size_t column,
                         nbl_type type, char *to)
{
    const size_t groups = nbl_ceil_div(layout->k, layout->group), size = nbl_type_size(type);
    const size_t columns = nbl_min(STRIP, layout->n - column), stride = STRIP * size;
    nbl_matrix matrix;
    if (columns < STRIP)
        memset(to, 0, groups * stride);
    if (x->type == type && as_matrix(x, &matrix)) {
        const char *const from = nbl_element(matrix, 0, column, size);
        if (matrix.transposed)
            nbl_transpose(size, columns, groups, from, matrix.stride, to, stride);
        else
            nbl_copy_rows(groups, columns * size, from, matrix.stride, to, stride);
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

static void reorder_share(void *argument, size_t first, size_t last)
{
    static const float one = 1;
    const reorder_job *const j = argument;
    const nbl_codebook_layout *const layout = &j->layout;
    const nbl_codebook_offsets at = nbl_codebook_locate(layout);
    const nbl_operand scale =
        j->codebook->scale.data ? j->codebook->scale : nbl_per_tensor(&one, NBL_F32);
    nbl_codebook_pack(&j->source, layout->bits, first, last, j->payload + at.strips, at.stride);
    for (size_t column = first; column < last; column += STRIP) {
        char *const strip = j->payload + at.strips + column / STRIP * at.stride;
        memset(strip + at.zeros - NBL_LINE, 0, NBL_LINE);
        store_values(layout, &scale, column, layout->scale_type, strip + at.scales);
        if (layout->zero_points)
            store_values(layout, &j->codebook->zero, column, NBL_F32, strip + at.zeros);
    }
}

static nbl_status reorder(reorder_job *j, size_t payload, void *buffer, size_t size,
                          nbl_weights *weights)
{
    const nbl_codebook_layout *const layout = &j->layout;
    const nbl_codebook *const codebook = j->codebook;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_check_buffer(buffer, size, payload));
    if (!nbl_all_finite(codebook->levels, NBL_F32, layout->count) ||
        !operand_finite(&codebook->scale, layout) || !operand_finite(&codebook->zero, layout))
        return NBL_ERR_VALUE;
    if (!nbl_indices_below(&j->source, layout->count))
        return NBL_ERR_INDEX;

    j->payload = (char *)buffer + NBL_HEADER_SIZE;
    const nbl_weights view = nbl_codebook_view(layout, j->payload);
    nbl_write_header(buffer, &view, payload);
    memset(j->payload, 0, nbl_codebook_locate(layout).strips);
    memcpy(j->payload, codebook->levels, layout->count * sizeof(float));
    if (layout->k && layout->n)
        nbl_parallel_ranges(
            reorder_share, j, layout->n, STRIP,
            nbl_threads_for((double)(layout->k * layout->n) / WEIGHTS_PER_NANOSECOND,
                            nbl_get_num_threads()));
    if (weights)
        *weights = view;
    return NBL_OK;
}

static nbl_indices source_of(const nbl_codebook_layout *layout, nbl_matrix b, unsigned width)
{
    return (nbl_indices){.data = (const uint8_t *)b.data,
                         .k = layout->k,
                         .n = layout->n,
                         .width = width,
                         .stride = b.stride,
                         .transposed = b.transposed};
}

nbl_status nbl_reorder_size_codebook(size_t k, size_t n, const nbl_codebook *codebook, size_t *size)
{
    nbl_codebook_layout layout;
    size_t payload;
    NBL_TRY(nbl_check_codebook(k, n, codebook, &layout, &payload));
    return nbl_buffer_size(payload, size);
}

nbl_status nbl_reorder_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                const uint8_t *b, size_t ldb, const nbl_codebook *codebook,
                                void *buffer, size_t size, nbl_weights *weights)
{
    reorder_job job = {.codebook = codebook};
    nbl_matrix matrix;
    size_t payload;
    NBL_TRY(nbl_check_codebook(k, n, codebook, &job.layout, &payload));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, NBL_U8, ldb, &matrix));
    job.source = source_of(&job.layout, matrix, 8);
    return reorder(&job, payload, buffer, size, weights);
}

nbl_status nbl_reorder_codebook_stream(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                       const void *stream, size_t stream_size,
                                       const nbl_codebook *codebook, void *buffer, size_t size,
                                       nbl_weights *weights)
{
    reorder_job job = {.codebook = codebook};
    nbl_matrix matrix;
    size_t payload;
    NBL_TRY(nbl_check_codebook(k, n, codebook, &job.layout, &payload));
    NBL_TRY(nbl_check_matrix(order, trans, 0, 0, stream, NBL_U8, 0, &matrix));
    if (k && n && !stream)
        return NBL_ERR_NULL;
    if (stream_size < nbl_ceil_div(k * n * codebook->bits, 8))
        return NBL_ERR_SHORT;
    matrix.stride = matrix.transposed ? k : n;
    job.source = source_of(&job.layout, matrix, codebook->bits);
    return reorder(&job, payload, buffer, size, weights);
}

/* Indices need no check: the table has a level for every one that fits the width. */
static bool values_finite(const nbl_codebook_layout *layout, const char *payload)
{
    const nbl_codebook_offsets at = nbl_codebook_locate(layout);
    const size_t values = nbl_ceil_div(layout->k, layout->group) * STRIP;
    for (size_t s = 0; values && s * STRIP < layout->n; s++) {
        const char *const strip = payload + at.strips + s * at.stride;
        if (!nbl_all_finite(strip + at.scales, layout->scale_type, values) ||
            (layout->zero_points && !nbl_all_finite(strip + at.zeros, NBL_F32, values)))
            return false;
    }
    return nbl_all_finite(payload, NBL_F32, (size_t)1 << layout->bits);
}

nbl_status nbl_open_codebook(const void *buffer, size_t size, nbl_weights *weights)
{
    nbl_weights stored;
    size_t payload, expected;
    if (!weights)
        return NBL_ERR_NULL;
    NBL_TRY(nbl_read_header(buffer, size, NBL_FAMILY_CODEBOOK, &stored, &payload));
    const nbl_codebook_layout layout = nbl_codebook_layout_of(&stored);
    if (nbl_codebook_payload_size(&layout, &expected) != NBL_OK || payload != expected ||
        !values_finite(&layout, stored.data))
        return NBL_ERR_DAMAGED;
    *weights = stored;
    return NBL_OK;
}
