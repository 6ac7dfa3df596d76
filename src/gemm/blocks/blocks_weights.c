/* Block-quantised weights in: the importers' entry points, and opening a stored buffer. */
#include "gemm/blocks/blocks_weights.h"

#include "gemm/check.h"
#include "gemm/threads.h"
#include "reorder/gguf.h"
#include "reorder/header.h"
#include "reorder/packed.h"

enum { STRIP = NBL_BLOCKS_STRIP, WEIGHTS_PER_NS = 2 };

static nbl_status payload_size(const nbl_importer *from, size_t *payload)
{
    return nbl_blocks_payload_size(&from->format, from->k, from->n, payload);
}

nbl_status nbl_import_size(const nbl_importer *from, size_t *size)
{
    size_t payload;
    NBL_TRY(payload_size(from, &payload));
    return nbl_buffer_size(payload, size);
}

nbl_status nbl_check_import(const nbl_importer *from, const void *buffer, size_t size)
{
    size_t payload;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(payload_size(from, &payload));
    return nbl_check_buffer(buffer, size, payload);
}

/* Shares the columns out among the threads. */
static void in_strips(const nbl_importer *from, nbl_range_task *task, void *argument)
{
    const double nanoseconds = (double)(from->k * from->n) / WEIGHTS_PER_NS;
    if (from->k && from->n)
        nbl_parallel_ranges(task, argument, from->n, STRIP,
                            nbl_threads_for(nanoseconds, nbl_get_num_threads()));
}

typedef struct import_job {
    const nbl_importer *from;
    char *strips;
} import_job;

static void import_share(void *argument, size_t first, size_t last)
{
    const import_job *const job = argument;
    nbl_blocks_pack(job->from, first, last, job->strips);
}

void nbl_import(const nbl_importer *from, void *buffer, nbl_weights *weights)
{
    char *const payload = (char *)buffer + NBL_HEADER_SIZE;
    const nbl_strip_map map = nbl_blocks_map(&from->format, from->k);
    const nbl_weights view = nbl_blocks_view(&from->format, from->k, from->n, payload);
    nbl_write_header(buffer, &view, map.strips + nbl_ceil_div(from->n, STRIP) * map.stride);
    import_job job = {from, payload + map.strips};
    in_strips(from, import_share, &job);
    if (weights)
        *weights = view;
}

typedef struct finite_scan {
    const nbl_gguf_importer *from;
    _Atomic bool failed;
} finite_scan;

static void scan_share(void *argument, size_t first, size_t last)
{
    finite_scan *const scan = argument;
    if (!nbl_gguf_finite(scan->from, first, last))
        scan->failed = true;
}

nbl_status nbl_reorder_size_gguf(int type, size_t k, size_t n, size_t *size)
{
    nbl_gguf_importer from;
    NBL_TRY(nbl_describe_gguf(type, k, n, &from));
    return nbl_import_size(&from.importer, size);
}

nbl_status nbl_reorder_gguf(int type, size_t k, size_t n, const void *blocks, size_t blocks_size,
                            void *buffer, size_t size, nbl_weights *weights)
{
    nbl_gguf_importer from;
    NBL_TRY(nbl_describe_gguf(type, k, n, &from));
    NBL_TRY(nbl_check_import(&from.importer, buffer, size));
    NBL_TRY(nbl_attach_gguf(blocks, blocks_size, &from));
    finite_scan scan = {.from = &from};
    in_strips(&from.importer, scan_share, &scan);
    if (scan.failed)
        return NBL_ERR_VALUE;
    nbl_import(&from.importer, buffer, weights);
    return NBL_OK;
}

nbl_status nbl_reorder_size_packed(size_t k, size_t n, const nbl_packed *packed, size_t *size)
{
    nbl_packed_importer from;
    NBL_TRY(nbl_describe_packed(k, n, packed, &from));
    return nbl_import_size(&from.importer, size);
}

nbl_status nbl_reorder_packed(size_t k, size_t n, const nbl_packed *packed, void *buffer,
                              size_t size, nbl_weights *weights)
{
    nbl_packed_importer from;
    NBL_TRY(nbl_describe_packed(k, n, packed, &from));
    NBL_TRY(nbl_check_import(&from.importer, buffer, size));
    NBL_TRY(nbl_check_packed(&from));
    if (from.importer.format.ordered)
        NBL_TRY(nbl_sort_packed(&from, (char *)buffer + NBL_HEADER_SIZE));
    nbl_import(&from.importer, buffer, weights);
    return NBL_OK;
}

/* Tables, sub-scales and exponents come only in the combinations that GGUF has. */
static bool is_known_format(const nbl_weights *stored, const nbl_blocks_format *format)
{
    const nbl_weights again = nbl_blocks_view(format, 0, 0, NULL);
    if (again.variant != stored->variant || again.detail[0] != stored->detail[0] ||
        stored->detail[1])
        return false;
    return nbl_is_gguf(stored) ||
           (format->levels <= NBL_LEVELS_SIGNED && nbl_is_float(format->scale_type) &&
            !format->sub_group && !format->sub_bits &&
            (format->rounding == NBL_BY_BLOCK || format->rounding == NBL_BY_ROW));
}

static bool records_finite(const nbl_blocks_format *format, const nbl_strip_map *map,
                           const char *strip)
{
    const size_t size = nbl_type_size(format->scale_type);
    const size_t count = format->offsets == NBL_MINIMA ? 2 * STRIP : STRIP;
    for (size_t p = 0; p < map->k; p += format->group) {
        const size_t top = p - p % NBL_BLOCKS_CHUNK;
        const char *const record = strip + nbl_map_chunk(map, top).scales +
                                   (p / format->group - top / format->group) * map->scale_stride;
        if (!nbl_scales_finite(record, format->scale_type, count, size) ||
            (format->offsets == NBL_FLOAT_ZEROS &&
             !nbl_scales_finite(record + map->offsets, NBL_F32, STRIP, sizeof(float))))
            return false;
    }
    return true;
}

/* Codes need no check: every one that fits the width has a level. */
nbl_status nbl_open_blocks(const void *buffer, size_t size, nbl_weights *weights)
{
    nbl_weights stored;
    size_t payload, expected;
    if (!weights)
        return NBL_ERR_NULL;
    NBL_TRY(nbl_read_header(buffer, size, NBL_FAMILY_BLOCKS, &stored, &payload));
    const nbl_blocks_format format = nbl_blocks_format_of(&stored);
    if (!is_known_format(&stored, &format) ||
        nbl_blocks_payload_size(&format, stored.k, stored.n, &expected) != NBL_OK ||
        payload != expected)
        return NBL_ERR_DAMAGED;

    const char *const data = stored.data;
    const nbl_strip_map map = nbl_blocks_map(&format, stored.k);
    for (size_t p = 0; format.ordered && p < stored.k; p++)
        if ((size_t)nbl_load_s32(data + 4 * p) >= stored.k)
            return NBL_ERR_INDEX;
    for (size_t at = map.strips; at < payload; at += map.stride)
        if (!records_finite(&format, &map, data + at))
            return NBL_ERR_DAMAGED;
    *weights = stored;
    return NBL_OK;
}
