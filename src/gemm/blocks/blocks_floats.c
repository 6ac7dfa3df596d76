/* Block-quantised weights from floats. The codebook family's quantiser fits each group's line. That
 * line is then rounded to bf16, which has f32's range, and each weight goes to its nearest level on
 * the rounded line. */
#include "gemm/blocks/blocks_weights.h"
#include "gemm/check.h"
#include "gemm/codebook/codebook_quantise.h"

#include <narrowblas/blocks.h>
#include <stdlib.h>

enum { STRIP = NBL_BLOCKS_STRIP, CHUNK = NBL_BLOCKS_CHUNK };

typedef struct floats_importer {
    nbl_importer importer;
    nbl_matrix w;
    nbl_type type;
    float *scales, *zeros; /* groups x n; there may be no zeros */
} floats_importer;

/* Rounds a strip's values to finite bf16, and leaves them as f32 too. */
static void round_to_bf16(float *values, size_t count, char *rounded)
{
    const float largest = 0x1.fep127F;
    for (size_t j = 0; j < count; j++)
        values[j] = values[j] > largest ? largest : values[j] < -largest ? -largest : values[j];
    nbl_pick_epilogue()->convert(values, NBL_F32, rounded, NBL_BF16, count);
    nbl_pick_epilogue()->convert(rounded, NBL_BF16, values, NBL_F32, count);
}

/* Writes the codes of a part that lies within one group. `record` is where its line goes. */
static void round_part(const floats_importer *from, nbl_rect part, char *record[2], uint8_t *codes)
{
    const nbl_blocks_format *const format = &from->importer.format;
    const size_t at = part.row / format->group * from->importer.n + part.column;
    float scales[STRIP], minima[STRIP] = {0};
    memcpy(scales, from->scales + at, part.columns * sizeof(float));
    for (size_t j = 0; from->zeros && j < part.columns; j++)
        minima[j] = -from->zeros[at + j] * scales[j];
    round_to_bf16(scales, part.columns, record[0]);
    round_to_bf16(minima, part.columns, record[1]);
    for (size_t j = 0; j < part.columns; j++) {
        /* A scale too small to invert leaves its group at the middle level. */
        scales[j] = scales[j] > 0x1p-127F || scales[j] < -0x1p-127F ? 1 / scales[j] : 0;
        minima[j] = -minima[j];
    }

    const float middle = (float)(1U << (format->bits - 1));
    const nbl_op ops[] = {{.kind = NBL_OP_ADD, .x = nbl_per_row(minima, NBL_F32)},
                          {.kind = NBL_OP_MUL, .x = nbl_per_row(scales, NBL_F32)},
                          {.kind = NBL_OP_ADD, .x = nbl_per_tensor(&middle, NBL_F32)},
                          {.kind = NBL_OP_CLIP, .alpha = 0, .beta = 2 * middle - 1}};
    nbl_output output = {.stride = CHUNK,
                         .sums = from->type,
                         .alpha = 1,
                         .epilogue = {.type = NBL_U8, .ops = ops, .count = NBL_COUNT(ops)}};
    output.c = (char *)codes;
    nbl_pick_epilogue()->finish(
        &output, (nbl_rect){0, 0, part.columns, part.rows},
        nbl_element(from->w, part.column, part.row, nbl_type_size(from->type)), from->w.stride);
}

static void read_chunk(const nbl_importer *importer, nbl_rect part, nbl_plain_chunk *to)
{
    const size_t group = importer->format.group, end = part.row + part.rows;
    char earlier[2][NBL_LINE]; /* for a group that an earlier chunk has stored */
    for (size_t p = part.row, g = 0; p < end; p += group - p % group) {
        const bool starts = p % group == 0;
        char *record[] = {starts ? to->scales[g] : earlier[0],
                          starts ? to->offsets[g] : earlier[1]};
        round_part((const floats_importer *)importer,
                   (nbl_rect){p, part.column, nbl_min(group - p % group, end - p), part.columns},
                   record, *to->codes + (p - part.row));
        g += starts;
    }
}

static nbl_status describe(size_t k, size_t n, const nbl_precision *precision, floats_importer *to)
{
    const nbl_precision asked = precision ? *precision : (nbl_precision){0};
    if (asked.bits == 1)
        return NBL_ERR_WIDTH;
    *to = (floats_importer){
        .importer = {
            .format = {.bits = asked.bits ? asked.bits : 8,
                       .levels = NBL_LEVELS_SIGNED,
                       .group = nbl_blocks_group(k, asked.group ? asked.group : NBL_BLOCKS_BLOCK),
                       .scale_type = NBL_BF16,
                       .offsets = asked.minima ? NBL_MINIMA : NBL_NO_OFFSETS,
                       .rounding = asked.row_scales ? NBL_BY_ROW : NBL_BY_BLOCK},
            .k = k,
            .n = n,
            .read = read_chunk}};
    return NBL_OK;
}

nbl_status nbl_reorder_size_floats(size_t k, size_t n, const nbl_precision *precision, size_t *size)
{
    floats_importer from;
    NBL_TRY(describe(k, n, precision, &from));
    return nbl_import_size(&from.importer, size);
}

nbl_status nbl_reorder_floats(size_t k, size_t n, const void *w, nbl_type type, size_t ldw,
                              const nbl_precision *precision, void *buffer, size_t size,
                              nbl_weights *weights)
{
    floats_importer from;
    NBL_TRY(describe(k, n, precision, &from));
    NBL_TRY(nbl_check_import(&from.importer, buffer, size));
    if (!nbl_is_float(type))
        return NBL_ERR_TYPE;
    from.type = type;
    NBL_TRY(nbl_check_matrix(NBL_ROW_MAJOR, NBL_NO_TRANS, n, k, w, type, ldw, &from.w));

    const nbl_blocks_format *const format = &from.importer.format;
    const nbl_codebook levels = nbl_codebook_uniform(format->bits);
    const size_t lines = nbl_ceil_div(k, format->group) * n;
    const size_t bytes = (format->offsets ? 2 : 1) * lines * sizeof(float);
    from.scales = aligned_alloc(NBL_LINE, nbl_round_up(bytes + 1, NBL_LINE));
    if (!from.scales)
        return NBL_ERR_MEMORY;
    from.zeros = format->offsets ? from.scales + lines : NULL;
    nbl_fit_job job = {.k = k,
                       .n = n,
                       .group = nbl_min(format->group, k),
                       .bits = format->bits,
                       .b = {from.w.data, from.w.stride, true},
                       .type = type,
                       .scales = (char *)from.scales,
                       .zeros = (char *)from.zeros,
                       .centres_grids = from.zeros != NULL};
    const nbl_status status = lines ? nbl_fit_codebook(&levels, &job) : NBL_OK;
    if (status == NBL_OK)
        nbl_import(&from.importer, buffer, weights);
    free(from.scales);
    return status;
}
