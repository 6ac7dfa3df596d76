/* From a chunk's records to its factors as floats. Needs decoded_slice_body.h. */
#ifndef NBL_DECODED_FACTORS_BODY_H
#define NBL_DECODED_FACTORS_BODY_H

#include "micro/blocks/blocks_stored_body.h"

/* Writes `count` values, base + step * x, for the small integers x from quad `first` of `lines`. */
NBL_INLINE void spread_subs(const char *lines, size_t first, size_t count, unsigned bits, size_t v,
                            vf32 factor, float base, float step, float (*to)[STRIP])
{
    for (size_t q = 0; q < count / QUAD; q++) {
        const vu32 quad = (vu32)read_quad(lines, (first + q) * bits, bits, v);
        NBL_UNROLL
        for (size_t r = 0; r < QUAD; r++) {
            const vf32 x = to_f32((vs32)(quad >> 8 * r & 0xff));
            store_f32(to[QUAD * q + r] + v * LANES,
                      fma_f32(x, splat_f32(step), splat_f32(base)) * factor);
        }
    }
}

static void expand_factors(const nbl_blocks_format *format, const nbl_strip_map *map,
                           const char *strip, const nbl_chunk_map *at, nbl_chunk_factors *to)
{
    const nbl_type type = format->scale_type;
    const nbl_offsets kind = format->offsets;
    const char *scales = strip + at->scales, *offsets = strip + at->offsets;
    for (size_t line = at->scales; map->chunk_stride && line < at->codes; line += NBL_LINE)
        prefetch((uintptr_t)strip + map->stride + line);
    for (size_t g = 0, bottom = at->left;; g++, bottom += map->group) {
        NBL_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            store_f32(to->scales[g] + v * LANES, load_scales(scales, type, v));
            if (kind)
                store_f32(to->offsets[g] + v * LANES, kind == NBL_MINIMA
                                                          ? load_scales(offsets, type, v)
                                                          : load_zeros(offsets, kind, v));
        }
        if (bottom >= at->depth)
            break;
        scales += map->scale_stride;
        offsets += map->offset_stride;
    }
    for (size_t v = 0; format->sub_group && v < VECTORS; v++) {
        const unsigned bits = format->sub_bits;
        const bool odd = nbl_has_odd_subs(format);
        const size_t count = format->sub_group == BLOCK ? NBL_BLOCKS_HALVES / 2 : NBL_BLOCKS_HALVES;
        spread_subs(strip + at->subs, 0, count, bits, v, load_f32(*to->scales + v * LANES),
                    kind  ? 0
                    : odd ? 1
                          : -(float)(1U << (bits - 1)),
                    odd ? 2 : 1, to->scales);
        if (kind)
            spread_subs(strip + at->subs, count / QUAD, count, bits, v,
                        load_f32(*to->offsets + v * LANES), 0, 1, to->offsets);
        if (format->levels != NBL_LEVELS_NUDGED)
            continue;
        spread_subs(strip + nbl_nudges_at(at), 0, NBL_MOST_FACTORS, 1, v, splat_f32(1), 0, -0.25F,
                    to->offsets);
        for (size_t i = NBL_MOST_FACTORS; i--;)
            store_f32(to->scales[i] + v * LANES,
                      load_f32(to->scales[i * count / NBL_MOST_FACTORS] + v * LANES));
    }
}

#endif
