/* Values to bits and back, 64 at a time. Needs a vector_<isa>.h, and for VECTOR_BYTES bits
 *
 *   uint64_t bits_of_bytes(vs8)          from comparisons of bytes
 *   uint64_t bits_of_lanes(const vs32 *) from four comparisons of lanes
 *   vs8 bytes_of_bits(uint64_t)          -1 for a set bit and 0 for a clear one
 */
#ifndef NBL_XNOR_PACK_BODY_H
#define NBL_XNOR_PACK_BODY_H

#include "micro/xnor/xnor_kernels.h"

enum { RUN = 64 };

NBL_INLINE uint64_t pack_vector(const char *from, nbl_type type, bool negative)
{
    if (type == NBL_S8)
        return bits_of_bytes(negative ? (vs8)load_u8(from) < 0 : (vs8)load_u8(from) > 0);
    vs32 set[4];
    NBL_UNROLL
    for (size_t v = 0; v < 4; v++) {
        const vf32 x = load_f32(from + v * VECTOR_BYTES);
        set[v] = negative ? x < 0.0F : x > 0.0F;
    }
    return bits_of_lanes(set);
}

NBL_INLINE uint64_t pack_run(const char *from, nbl_type type, bool negative)
{
    uint64_t bits = 0;
    NBL_UNROLL
    for (size_t j = 0; j < RUN; j += VECTOR_BYTES)
        bits |= pack_vector(from + j * nbl_type_size(type), type, negative) << j;
    return bits;
}

NBL_INLINE void pack_rows(nbl_xnor_conversion c, nbl_type type, bool negative)
{
    const size_t size = nbl_type_size(type), tail = c.columns % RUN, whole = c.columns - tail;
    const size_t span = (c.rows - 1) * c.from_stride + c.columns * size;
    const bool gapless = c.from_stride == c.columns * size;
    char padded[RUN * sizeof(float)] = {0};
    for (size_t i = 0; i < c.rows; i++) {
        const char *const from = c.from + i * c.from_stride;
        char *const to = c.to + i * c.to_stride;
        for (size_t j = 0; j < whole; j += RUN)
            nbl_store_bits(to + j / 8, pack_run(from + j * size, type, negative), RUN);
        if (!tail)
            continue;
        /* A ragged end steps back, or runs on into the next rows, or failing both is copied. */
        const char *const last = whole ? from + (c.columns - RUN) * size
                                 : gapless && i * c.from_stride + RUN * size <= span
                                     ? from
                                     : memcpy(padded, from, tail * size);
        nbl_store_bits(to + whole / 8, pack_run(last, type, negative) >> (whole ? RUN - tail : 0),
                       tail);
    }
}

static void pack(const nbl_xnor_conversion *c)
{
    if (c->type == NBL_S8 && c->negative)
        pack_rows(*c, NBL_S8, true);
    else if (c->type == NBL_S8)
        pack_rows(*c, NBL_S8, false);
    else if (c->negative)
        pack_rows(*c, NBL_F32, true);
    else
        pack_rows(*c, NBL_F32, false);
}

/* Set bits become -1. */
NBL_INLINE void unpack_run(uint64_t bits, char *to, nbl_type type)
{
    static const uint32_t lane_bits[16] = {0x1,    0x2,    0x4,    0x8,   0x10,  0x20,
                                           0x40,   0x80,   0x100,  0x200, 0x400, 0x800,
                                           0x1000, 0x2000, 0x4000, 0x8000};
    if (type == NBL_S8) {
        NBL_UNROLL
        for (size_t j = 0; j < RUN; j += VECTOR_BYTES)
            store_u8(to + j, (vu8)bytes_of_bits(bits >> j) | 1);
        return;
    }
    NBL_UNROLL
    for (size_t j = 0; j < RUN; j += LANES) {
        const vu32 bit = load_u32(lane_bits) << j % 32;
        const vs32 set = (splat_u32((uint32_t)(bits >> j / 32 * 32)) & bit) == bit;
        store_u32(to + 4 * j, (vu32)set << 31 | (vu32)splat_f32(1));
    }
}

NBL_INLINE void unpack_rows(nbl_xnor_conversion c, nbl_type type)
{
    const size_t size = nbl_type_size(type), tail = c.columns % RUN, whole = c.columns - tail;
    const uint64_t flip = c.negative ? 0 : UINT64_MAX;
    for (size_t i = 0; i < c.rows; i++) {
        const char *const from = c.from + i * c.from_stride;
        char *const to = c.to + i * c.to_stride;
        for (size_t j = 0; j < whole; j += RUN)
            unpack_run(nbl_load_bits(from + j / 8, RUN) ^ flip, to + j * size, type);
        if (tail) {
            char padded[RUN * sizeof(float)];
            unpack_run(nbl_load_bits(from + whole / 8, tail) ^ flip, padded, type);
            memcpy(to + whole * size, padded, tail * size);
        }
    }
}

static void unpack(const nbl_xnor_conversion *c)
{
    if (c->type == NBL_S8)
        unpack_rows(*c, NBL_S8);
    else
        unpack_rows(*c, NBL_F32);
}

#endif
