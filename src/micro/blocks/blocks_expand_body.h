/* Block-quantised weights as floats, by the operations that their formats define. */
#ifndef NBL_BLOCKS_EXPAND_BODY_H
#define NBL_BLOCKS_EXPAND_BODY_H

#include "micro/blocks/blocks_decode_body.h"

/* What vector v of some rows is made with: (byte - zero) * scale + minimum. */
typedef struct affine {
    vf32 zero, scale, minimum;
} affine;

NBL_INLINE affine affine_at(const nbl_blocks_operand *b, group_walk g, const panel *subs, size_t p,
                            size_t v)
{
    const nbl_blocks_format *const format = &b->format;
    affine x = {.zero = load_zeros(g.offsets, format->offsets, v) + (float)b->recipe.bias,
                .scale = load_scales(g.scales, format->scale_type, v),
                .minimum = splat_f32(-0.0F)}; /* which changes no sum, nor the sign of a zero */
    if (format->offsets == NBL_MINIMA)
        x.minimum = load_scales(g.offsets, format->scale_type, v);
    if (!format->sub_group)
        return x;
    const size_t sub = format->sub_group == HALF ? p / HALF : p / BLOCK;
    x.scale *= to_f32((vs32)(subs->sub_scales[sub][v] << 16) >> 16);
    if (format->offsets)
        x.minimum *= to_f32((vs32)((vu32)subs->sub_minima[sub / 2][v] >> sub % 2 * 16 & 0xffff));
    return x;
}

/* Rows `first` up to `end` of a chunk. */
static void expand_chunk(const nbl_blocks_operand *b, stored_chunk chunk, size_t first, size_t end,
                         float *to)
{
    panel decoded;
    if (b->format.sub_group)
        decode_sub_scales(b, &chunk, &decoded, 0);
    group_walk g = first_group(&chunk);
    for (size_t p = 0; p < first; p += HALF)
        g = walk_on(g, &b->map, HALF);
    chunk.at.codes += first / BLOCK * b->map.bits * NBL_LINE;
    chunk.at.depth = end - first;
    chunk.ahead = (uintptr_t)chunk.strip + chunk.at.codes + b->map.stride; /* the next strip's */
    unpack(b, &chunk, decoded.quads + first / QUAD);

    for (size_t p = first; p < end; p += HALF, g = walk_on(g, &b->map, HALF))
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            const affine x = affine_at(b, g, &decoded, p, v);
            for (size_t row = p; row < nbl_min(p + HALF, end); row += QUAD) {
                const vu32 quad = (vu32)decoded.quads[row / QUAD][v];
                NBL_UNROLL
                for (size_t r = 0; r < QUAD; r++) {
                    const vf32 level = to_f32((vs32)(quad >> 8 * r & 0xff)) - x.zero;
                    /* Wherever there is a minimum, the product is exact. */
                    store_f32(to + (row - first + r) * STRIP + v * LANES,
                              fma_f32(level, x.scale, x.minimum));
                }
            }
        }
}

static void expand(const nbl_blocks_operand *b, size_t top, size_t depth, size_t column, float *to)
{
    const char *const strip = b->strips + column / STRIP * b->map.stride;
    for (size_t p = top, end = top + depth; p < end; p += CHUNK - p % CHUNK) {
        const size_t start = p - p % CHUNK;
        expand_chunk(b,
                     (stored_chunk){.strip = strip,
                                    .at = nbl_map_chunk(&b->map, start),
                                    .pace = b->map.bits * NBL_LINE},
                     p - start, nbl_min(end - start, CHUNK), to + (p - top) * STRIP);
    }
}

#endif
