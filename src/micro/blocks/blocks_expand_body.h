/* Block-quantised weights as floats, by the operations that their formats define. */
#ifndef NBL_BLOCKS_EXPAND_BODY_H
#define NBL_BLOCKS_EXPAND_BODY_H

#include "micro/blocks/blocks_factors_body.h"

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

/* Writes `count` rows of vector v, or if there is a row of A, adds their products with it to
 * `sums`.
 */
NBL_INLINE void expand_rows(const panel *decoded, size_t p, size_t count, size_t v, const affine *x,
                            const float *a, vf32 sums[QUAD], float *to)
{
    for (size_t row = 0; row < count; row += QUAD) {
        const vu32 quad = (vu32)decoded->quads[(p + row) / QUAD][v];
        NBL_UNROLL
        for (size_t r = 0; r < QUAD; r++) {
            /* Wherever there is a minimum, the product is exact. */
            const vf32 weight =
                fma_f32(to_f32((vs32)(quad >> 8 * r & 0xff)) - x->zero, x->scale, x->minimum);
            if (sums)
                sums[r] = add_product(sums[r], weight, splat_f32(a[row + r]));
            else
                store_f32(to + (row + r) * STRIP + v * LANES, weight);
        }
    }
}

/* Rows `first` up to `end` of a chunk. */
static void expand_chunk(const nbl_blocks_operand *b, stored_chunk chunk, size_t first, size_t end,
                         const float *a, float *to)
{
    panel decoded;
    if (b->format.sub_group)
        choose_factors(b)(b, &chunk, &decoded, 0);
    group_walk start = first_group(&chunk);
    for (size_t p = 0; p < first; p += HALF)
        start = walk_on(start, &b->map, HALF);
    chunk.at.codes += first / BLOCK * b->map.bits * NBL_LINE;
    chunk.at.depth = end - first;
    unpack(b, &chunk, decoded.quads + first / QUAD);

    uintptr_t ahead = (uintptr_t)chunk.strip + chunk.at.codes + b->map.stride; /* the next strip */
    const size_t pace = (b->map.bits + 1) * NBL_LINE / 2 / STRIP_VECTORS;
    for (size_t v = 0; v < STRIP_VECTORS; v++) {
        vf32 sums[QUAD] = {0};
        group_walk g = start;
        for (size_t p = first; p < end; p += HALF, g = walk_on(g, &b->map, HALF), ahead += pace) {
            for (size_t at = 0; at < pace; at += NBL_LINE)
                prefetch(ahead + at);
            const affine x = affine_at(b, g, &decoded, p, v);
            if (a)
                expand_rows(&decoded, p, nbl_min(HALF, end - p), v, &x, a + (p - first), sums,
                            NULL);
            else
                expand_rows(&decoded, p, nbl_min(HALF, end - p), v, &x, NULL, NULL,
                            to + (p - first) * STRIP);
        }
        if (a)
            store_f32(to + v * LANES,
                      load_f32(to + v * LANES) + ((sums[0] + sums[1]) + (sums[2] + sums[3])));
    }
}

static void expand(const nbl_blocks_operand *b, size_t top, size_t depth, size_t column,
                   const float *a, float *to)
{
    const char *const strip = b->strips + column / STRIP * b->map.stride;
    for (size_t p = top, end = top + depth; p < end; p += CHUNK - p % CHUNK) {
        const size_t start = p - p % CHUNK;
        expand_chunk(b, (stored_chunk){strip, nbl_map_chunk(&b->map, start)}, p - start,
                     nbl_min(end - start, CHUNK), a ? a + (p - top) : NULL,
                     a ? to : to + (p - top) * STRIP);
    }
}

#endif
