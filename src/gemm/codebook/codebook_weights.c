/* Codebook weights in and out: reorder, open and dequantise. */
#include "gemm/check.h"
#include "gemm/codebook/codebook_gemm.h"
#include "gemm/threads.h"
#include "reorder/header.h"

enum { STRIP = NBL_CODEBOOK_STRIP };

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

bool nbl_codebook_finite(const void *values, nbl_type type, size_t count)
{
    float low = 0, high = 0;
    return nbl_pick_epilogue()->range(values, type, count, &low, &high);
}

static bool operand_finite(const nbl_operand *x, const nbl_codebook_layout *layout)
{
    float values[256];
    for (size_t g = 0; x->data && layout->n && g * layout->group < layout->k; g++)
        for (size_t j = 0; j < layout->n; j += NBL_COUNT(values)) {
            const size_t count = nbl_min(NBL_COUNT(values), layout->n - j);
            nbl_pick_epilogue()->gather(x, g, j, count, values, NBL_F32);
            if (!nbl_codebook_finite(values, NBL_F32, count))
                return false;
        }
    return true;
}

typedef struct reorder_job {
    nbl_codebook_layout layout;
    const nbl_codebook *codebook;
    nbl_codebook_source source;
    char *payload;
} reorder_job;

/* A strip's scales or zero points. */
static void store_values(const nbl_codebook_layout *layout, const nbl_operand *x, size_t column,
                         nbl_type type, char *to)
{
    const nbl_epilogue_kernel *const kernel = nbl_pick_epilogue();
    for (size_t g = 0; g * layout->group < layout->k; g++, to += STRIP * nbl_type_size(type)) {
        float values[STRIP] = {0};
        kernel->gather(x, g, column, nbl_min(STRIP, layout->n - column), values, NBL_F32);
        kernel->convert(values, NBL_F32, to, type, STRIP);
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
    for (size_t column = first; column < last; column += STRIP) {
        char *const strip = j->payload + at.strips + column / STRIP * at.stride;
        nbl_codebook_pack(layout, &j->source, column, (uint8_t *)strip);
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
    if (!nbl_codebook_finite(codebook->levels, NBL_F32, layout->count) ||
        !operand_finite(&codebook->scale, layout) || !operand_finite(&codebook->zero, layout))
        return NBL_ERR_VALUE;
    if (!nbl_codebook_in_range(layout, &j->source))
        return NBL_ERR_INDEX;

    j->payload = (char *)buffer + NBL_HEADER_SIZE;
    const nbl_weights view = nbl_codebook_view(layout, j->payload);
    nbl_write_header(buffer, &view, payload);
    memset(j->payload, 0, nbl_codebook_locate(layout).strips);
    memcpy(j->payload, codebook->levels, layout->count * sizeof(float));
    if (layout->k && layout->n)
        nbl_parallel_ranges(
            reorder_share, j, layout->n, STRIP,
            nbl_threads_for((double)(layout->k * layout->n), nbl_get_num_threads()));
    if (weights)
        *weights = view;
    return NBL_OK;
}

static nbl_codebook_source source_of(nbl_matrix b, unsigned width)
{
    return (nbl_codebook_source){(const uint8_t *)b.data, width,
                                 width * (b.transposed ? 1 : b.stride),
                                 width * (b.transposed ? b.stride : 1)};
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
    job.source = source_of(matrix, 8);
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
    job.source = source_of(matrix, codebook->bits);
    return reorder(&job, payload, buffer, size, weights);
}

/* Indices need no check: the table has a level for every one that fits the width. */
static bool values_finite(const nbl_codebook_layout *layout, const char *payload)
{
    const nbl_codebook_offsets at = nbl_codebook_locate(layout);
    const size_t values = nbl_ceil_div(layout->k, layout->group) * STRIP;
    for (size_t s = 0; values && s * STRIP < layout->n; s++) {
        const char *const strip = payload + at.strips + s * at.stride;
        if (!nbl_codebook_finite(strip + at.scales, layout->scale_type, values) ||
            (layout->zero_points && !nbl_codebook_finite(strip + at.zeros, NBL_F32, values)))
            return false;
    }
    return nbl_codebook_finite(payload, NBL_F32, (size_t)1 << layout->bits);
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
