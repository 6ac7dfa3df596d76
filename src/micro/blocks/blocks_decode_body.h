/* From a stored chunk of a strip to a panel. Each choice that a format makes is written once here:
 * how codes become bytes, how spans are scaled, and whether they have minima. Needs SHUFFLES, which
 * is true if lookup() is one instruction. */
#ifndef NBL_BLOCKS_DECODE_BODY_H
#define NBL_BLOCKS_DECODE_BODY_H

#include "micro/blocks/blocks_panel.h"
#include "micro/epilogue/convert_body.h"

/* A chunk of a strip, and the memory to ask for while it is read. */
typedef struct stored_chunk {
    const char *strip;
    nbl_chunk_map at;
    uintptr_t ahead;
    size_t pace; /* bytes for each block */
} stored_chunk;

/* Vector v of the quad that starts `bit` bits into the columns' streams. */
NBL_INLINE vu8 read_quad(const char *lines, size_t bit, unsigned bits, size_t v)
{
    const char *const line = lines + bit / 8 * NBL_LINE + v * VECTOR_BYTES;
    const unsigned shift = bit % 8;
    const vu32 low = load_u32(line) >> shift, mask = splat_u32((0xffU >> (8 - bits)) * 0x01010101);
    if (shift + bits <= 8)
        return (vu8)(low & mask);
    const vu32 fitting = splat_u32((0xffU >> shift) * 0x01010101);
    return (vu8)((low & fitting) | (load_u32(line + NBL_LINE) << (8 - shift) & (mask & ~fitting)));
}

NBL_INLINE void prefetch_block(uintptr_t ahead, unsigned bits)
{
    NBL_UNROLL
    for (size_t line = 0; line <= bits; line++) /* one more for the scales */
        prefetch(ahead + line * NBL_LINE);
}

/* `key` is the table, or else the lift in every byte. */
NBL_INLINE void unpack_with(const stored_chunk *chunk, vu8 key, vu8 (*to)[VECTORS], unsigned bits,
                            bool table)
{
    const char *codes = chunk->strip + chunk->at.codes;
    uintptr_t ahead = chunk->ahead;
    for (size_t p = 0, depth = chunk->at.depth, pace = chunk->pace; p < depth; p += BLOCK) {
        prefetch_block(ahead, bits);
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            vu8 quads[QUADS];
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                quads[q] = read_quad(codes, q * bits, bits, v);
            NBL_UNROLL
            for (size_t q = 0; q < QUADS; q++)
                to[q][v] = table ? lookup(key, quads[q]) : quads[q] + key;
        }
        codes += bits * NBL_LINE;
        ahead += pace;
        to += QUADS;
    }
}

/* Replaces codes with entries of a table of any size: 16 at a time, while that pays. */
static void translate(const nbl_blocks_operand *b, size_t depth, vu8 (*quads)[VECTORS])
{
    for (size_t q = 0; q < nbl_ceil_div(depth, BLOCK) * QUADS; q++)
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            if (SHUFFLES && b->entries <= 8 * VECTOR_BYTES) {
                const vu8 low = quads[q][v] & 15;
                vu8 high = quads[q][v] ^ low, found = {0};
                for (size_t first = 0; first < b->entries; first += 16, high -= 16)
                    found |= lookup(load_table(b->table + first), low) & (vu8)(high == 0);
                quads[q][v] = found;
            } else {
                uint8_t *const bytes = (uint8_t *)&quads[q][v];
                for (size_t i = 0; i < VECTOR_BYTES; i++)
                    bytes[i] = b->table[bytes[i]];
            }
}

/* The part of a panel's array that belongs to one strip. */
#define OF_STRIP(array, strip) ((void *)&(array)[0][(strip)*STRIP_VECTORS])

static void unpack(const nbl_blocks_operand *b, const stored_chunk *chunk, vu8 (*to)[VECTORS])
{
    const vu8 lift = (vu8){0} + b->lift;
    if (SHUFFLES && b->entries && b->format.bits == 4) {
        unpack_with(chunk, load_table(b->table), to, 4, true);
        return;
    }
#define UNPACK(bits)                                                                               \
    case bits:                                                                                     \
        unpack_with(chunk, lift, to, bits, false);                                                 \
        break
    switch (b->format.bits) {
        UNPACK(1);
        UNPACK(2);
        UNPACK(3);
        UNPACK(4);
        UNPACK(5);
        UNPACK(6);
        UNPACK(7);
    default:
        unpack_with(chunk, lift, to, 8, false);
    }
#undef UNPACK
    if (b->entries)
        translate(b, chunk->at.depth, to);
}

NBL_INLINE vf32 load_scales(const char *from, nbl_type type, size_t v)
{
    if (type == NBL_F16)
        return widen_f16(from + 2 * LANES * v);
    if (type ==
        NBL_EXPONENT) { /* 0 stands for a subnormal, whose one bit lies below the exponent */
        const vs32 twice = max_s32(widen_u8(from + LANES * v) << 23, (vs32)splat_u32(1 << 22));
        return (vf32)twice * 0.5F;
    }
    return type == NBL_F32 ? load_f32(from + 4 * LANES * v)
                           : load_floats(from + 2 * LANES * v, NBL_BF16);
}

NBL_INLINE vf32 load_zeros(const char *from, nbl_offsets offsets, size_t v)
{
    return offsets == NBL_BYTE_ZEROS    ? to_f32(widen_u8(from + LANES * v))
           : offsets == NBL_FLOAT_ZEROS ? load_f32(from + 4 * LANES * v)
                                        : (vf32){0};
}

/* Walks the groups of a chunk in steps of 16 rows or more. It never leaves the last one. */
typedef struct group_walk {
    const char *scales, *offsets;
    size_t left;
} group_walk;

NBL_INLINE group_walk first_group(const stored_chunk *chunk)
{
    return (group_walk){chunk->strip + chunk->at.scales, chunk->strip + chunk->at.offsets,
                        chunk->at.left};
}

NBL_INLINE group_walk walk_on(group_walk g, const nbl_strip_map *map, size_t rows)
{
    if (g.left > rows)
        return (group_walk){g.scales, g.offsets, g.left - rows};
    return (group_walk){g.scales + map->scale_stride, g.offsets + map->offset_stride, map->group};
}

/* A weight is (base + step * x - zero) * scale + minimum. The tiles want x * scale' + minimum'. */
NBL_INLINE void decode_spans(const nbl_blocks_operand *b, const stored_chunk *chunk, size_t span,
                             panel *to, size_t strip, nbl_type type, bool minima)
{
    const nbl_strip_map map = b->map;
    const nbl_offsets offsets = b->format.offsets;
    const vf32 step = splat_f32(b->step), base = splat_f32(b->base);
    group_walk g = first_group(chunk);
    for (size_t p = 0, s = 0, depth = chunk->at.depth; p < depth; p += span, s++) {
        NBL_UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            const vf32 scale = load_scales(g.scales, type, v);
            to->scales[s][strip * STRIP_VECTORS + v] = scale * step;
            if (minima)
                to->minima[s][strip * STRIP_VECTORS + v] =
                    offsets == NBL_MINIMA ? fma_f32(base, scale, load_scales(g.offsets, type, v))
                                          : (base - load_zeros(g.offsets, offsets, v)) * scale;
        }
        g = walk_on(g, &map, span);
    }
}

/* Bytes `low` and `high` of each lane, as its two signed halves. */
NBL_INLINE vs16 widen_bytes(vu8 quad, unsigned low, unsigned high)
{
    vu32 lanes;
    NBL_UNROLL
    for (unsigned i = 0; i < LANES; i++)
        lanes[i] = i % 4 * 0x04040404;
    if (SHUFFLES)
        return (vs16)lookup(quad, (vu8)(lanes + (low << 8 | high << 24))) >> 8;
    const vu32 words = (vu32)quad;
    return (vs16)((words >> 8 * low & 0xff) << 8 | words >> 8 * high << 24) >> 8;
}

NBL_INLINE vu32 sub_scale(vu8 quad, unsigned byte)
{
    return SHORT_RUNS ? (vu32)widen_bytes(quad, byte, byte)
                      : (vu32)((vs32)((vu32)quad << (24 - 8 * byte)) >> 24);
}

/* `quads` counts those of the sub-scales. A sub-scale serves `runs` runs. */
NBL_INLINE void decode_subs(const char *lines, panel *to, size_t strip, size_t quads, unsigned bits,
                            bool minima, size_t runs)
{
    for (size_t v = 0, at = strip * STRIP_VECTORS; v < STRIP_VECTORS; v++, at++) {
        NBL_UNROLL
        for (size_t q = 0; q < quads; q++) {
            const vu8 scales =
                read_quad(lines, q * bits, bits, v) - (uint8_t)(minima ? 0 : 1 << (bits - 1));
            NBL_UNROLL
            for (unsigned i = 0; i < QUAD * runs; i++)
                to->sub_scales[QUAD * runs * q + i][at] = sub_scale(scales, i / (unsigned)runs);
            if (minima) {
                const vu8 quad = read_quad(lines, (quads + q) * bits, bits, v);
                to->sub_minima[2 * q][at] = widen_bytes(quad, 0, 1);
                to->sub_minima[2 * q + 1][at] = widen_bytes(quad, 2, 3);
            }
        }
    }
}

/* These are the only kinds of sub-scales that a buffer may have. */
static void decode_sub_scales(const nbl_blocks_operand *b, const stored_chunk *chunk, panel *to,
                              size_t strip)
{
    const char *const lines = chunk->strip + chunk->at.subs;
    const nbl_blocks_format *const format = &b->format;
    if (format->sub_group == HALF && format->offsets)
        decode_subs(lines, to, strip, 4, 4, true, 1);
    else if (format->sub_group == HALF && format->sub_bits == 6)
        decode_subs(lines, to, strip, 4, 6, false, 1);
    else if (format->sub_group == HALF)
        decode_subs(lines, to, strip, 4, 8, false, 1);
    else if (!format->offsets)
        decode_subs(lines, to, strip, 2, 8, false, 1);
    else if (SHORT_RUNS && b->recipe.scheme == NBL_SUB_SCALED_16)
        decode_subs(lines, to, strip, 2, 6, true, 2);
    else
        decode_subs(lines, to, strip, 2, 6, true, 1);
}

/* Fills in all of a strip's part of the panel but its quads. */
static void decode_factors(const nbl_blocks_operand *b, const stored_chunk *chunk, panel *to,
                           size_t strip)
{
    const nbl_scheme scheme = b->recipe.scheme;
    const size_t span = nbl_is_sub_scaled(scheme) ? CHUNK : nbl_run_rows(scheme);
    if (b->format.scale_type != NBL_F16)
        decode_spans(b, chunk, span, to, strip, b->format.scale_type, b->recipe.summed);
    else if (b->recipe.summed)
        decode_spans(b, chunk, span, to, strip, NBL_F16, true);
    else
        decode_spans(b, chunk, span, to, strip, NBL_F16, false);

    if (nbl_is_sub_scaled(scheme))
        decode_sub_scales(b, chunk, to, strip);
    const size_t halves = nbl_ceil_div(chunk->at.depth, HALF);
    if (span == HALF && halves % 2) { /* tiles take whole blocks */
        memset(to->scales[halves], 0, sizeof *to->scales);
        memset(to->minima[halves], 0, sizeof *to->minima);
    }
}

#endif
