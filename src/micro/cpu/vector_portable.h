/* The primitives of micro/cpu/vector.h with no instruction set: the definition the others match. */
#ifndef NBL_VECTOR_PORTABLE_H
#define NBL_VECTOR_PORTABLE_H

#define VECTOR_BYTES 16
#define REGISTERS 16
#define PIN(v) (void)(v)

#include "base/shuffle.h"
#include "micro/cpu/vector.h"

NBL_INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return a * b + c; }
NBL_INLINE vf32 max_f32(vf32 a, vf32 b) { return select_f32(a > b, a, b); }
NBL_INLINE vf32 min_f32(vf32 a, vf32 b) { return select_f32(a < b, a, b); }

NBL_INLINE vf32 sqrt_f32(vf32 v)
{
    for (size_t i = 0; i < LANES; i++)
        v[i] = __builtin_sqrtf(v[i]);
    return v;
}

/* From 2^23 up a float has no fraction, so adding that much rounds one away. */
NBL_INLINE vs32 round_f32(vf32 v)
{
    const vf32 big = (vf32)((vs32)splat_f32(0x1p23F) | ((vs32)v & INT32_MIN));
    return __builtin_convertvector(select_f32(abs_f32(v) < 0x1p23F, v + big - big, v), vs32);
}

NBL_INLINE vs32 widen_s8(const void *from)
{
    const int8_t *const x = from;
    return (vs32){x[0], x[1], x[2], x[3]};
}

NBL_INLINE vs32 widen_u8(const void *from) { return widen_s8(from) & 0xff; }

NBL_INLINE vs32 widen_s16(const void *from)
{
    int16_t x[LANES];
    memcpy(x, from, sizeof x);
    return (vs32){x[0], x[1], x[2], x[3]};
}

NBL_INLINE vf32 widen_f16(const void *from)
{
    const vs32 half = widen_s16(from), magnitude = half & 0x7fff;
    const vf32 normal = (vf32)((magnitude << 13) + ((127 - 15) << 23));
    const vf32 finite = select_f32(magnitude < 0x400, to_f32(magnitude) * 0x1p-24F, normal);
    return (vf32)((vs32)finite | ((magnitude >= 0x7c00) & 0x7f800000) | (half & INT32_MIN));
}

NBL_INLINE void narrow(void *to, vs32 v, int32_t low, int32_t high, size_t size)
{
    for (size_t i = 0; i < LANES; i++) {
        const int32_t x = v[i] < low ? low : v[i] > high ? high : v[i];
        memcpy((char *)to + i * size, &x, size);
    }
}

NBL_INLINE void narrow_s8(void *to, vs32 v) { narrow(to, v, INT8_MIN, INT8_MAX, 1); }
NBL_INLINE void narrow_u8(void *to, vs32 v) { narrow(to, v, 0, UINT8_MAX, 1); }
NBL_INLINE void narrow_s16(void *to, vs32 v) { narrow(to, v, INT16_MIN, INT16_MAX, 2); }

NBL_INLINE void narrow_f16(void *to, vf32 v)
{
    const vs32 nan = (vs32)abs_f32(v) > 0x7f800000;
    const vf32 x = min_f32(abs_f32(v), splat_f32(65536.0F)); /* which encodes as infinity */
    const vs32 bits = (vs32)x - ((127 - 15) << 23);
    const vs32 normal = (bits + 0xfff + (bits >> 13 & 1)) >> 13;
    const vs32 tiny = x < 0x1p-14F;
    const vs32 subnormal = round_f32((vf32)(tiny & (vs32)x) * 0x1p24F);
    narrow_s16(to, subnormal | (normal & ~tiny) | (nan & 0x200) | ((vs32)v >> 31 & ~0x7fff));
}

NBL_INLINE vf32 pick_f32(const float *table, size_t count NBL_UNUSED, vs32 index)
{
    return pick_by_lanes(table, index);
}

NBL_INLINE uint32_t sum_lanes(vu32 v) { return v[0] + v[1] + v[2] + v[3]; }

NBL_INLINE vu32 pack_lanes(vs32 a, vs32 b)
{
    return (vu32)NBL_SHUFFLE(u16x8, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
}

NBL_INLINE void zip_lanes(vu32 a, vu32 b, vu32 *low, vu32 *high)
{
    *low = NBL_SHUFFLE(vu32, a, b, 0, 4, 1, 5);
    *high = NBL_SHUFFLE(vu32, a, b, 2, 6, 3, 7);
}

NBL_INLINE uint32_t sign_bits(vs32 v)
{
    const vs32 bits = v >> 31 & (vs32){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

NBL_INLINE vf32 add_product(vf32 sum, vf32 a, vf32 b) { return fma_f32(a, b, sum); }

NBL_INLINE vs32 even_halves(vs16 v) { return (vs32)((vu32)v << 16) >> 16; }
NBL_INLINE vs32 odd_halves(vs16 v) { return (vs32)v >> 16; }

NBL_INLINE vu16 add_in_place(vu16 sum, vu16 v) { return sum + v; }

NBL_INLINE vs16 dot_bytes(vu8 u, vu8 s)
{
    return (vs16)(((vu16)u & 0xff) * (vu16)even_bytes(s) + ((vu16)u >> 8) * (vu16)odd_bytes(s));
}

NBL_INLINE vu32 dot_halves(vs16 a, vs16 b)
{
    return (vu32)(even_halves(a) * even_halves(b)) + (vu32)(odd_halves(a) * odd_halves(b));
}

NBL_INLINE vu32 add_halves(vs16 v) { return (vu32)(even_halves(v) + odd_halves(v)); }

NBL_INLINE vu8 abs_s8(vu8 v)
{
    const vu8 negative = (vu8)((vs8)v < 0);
    return (v ^ negative) - negative;
}

NBL_INLINE vs16 dot_signed_bytes(vu8 a, vu8 b)
{
    return (vs16)((vu16)(even_bytes(a) * even_bytes(b)) + (vu16)(odd_bytes(a) * odd_bytes(b)));
}

NBL_INLINE vu32 take_even(vu32 a, vu32 b) { return (vu32){a[0], a[2], b[0], b[2]}; }
NBL_INLINE vu32 take_odd(vu32 a, vu32 b) { return (vu32){a[1], a[3], b[1], b[3]}; }

NBL_INLINE vu8 pack_s8(const vs32 v[4])
{
    typedef int32_t all_four __attribute__((vector_size(4 * VECTOR_BYTES)));
    all_four wide;
    memcpy(&wide, v, sizeof wide);
    return __builtin_convertvector(wide, vu8);
}

NBL_INLINE vs16 abs_s16(vs16 v) { return (v ^ v >> 15) - (v >> 15); }
NBL_INLINE vs16 add_signed_bytes(vu8 v) { return even_bytes(v) + odd_bytes(v); }
NBL_INLINE vs16 add_unsigned_bytes(vu8 v) { return (vs16)(((vu16)v & 0xff) + ((vu16)v >> 8)); }
NBL_INLINE bool any_set(vu8 v)
{
    const vu32 tops = (vu32)(v & 0x80);
    return (tops[0] | tops[1] | tops[2] | tops[3]) != 0;
}

NBL_INLINE vu8 load_table(const void *from) { return load_u8(from); }

/* Bytes are joined in whole words: inserting each into a vector would go through memory. */
NBL_NOINLINE NBL_UNUSED vu8 lookup(vu8 table, vu8 nibbles)
{
    typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));
    uint8_t entries[VECTOR_BYTES];
    uint64_t found[2] = {0};
    store_u8(entries, table);
    NBL_UNROLL
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        found[i / 8] |= (uint64_t)entries[((words)nibbles)[i / 8] >> i % 8 * 8 & 0xff] << i % 8 * 8;
    return (vu8)(words){found[0], found[1]};
}

NBL_INLINE vs32 max_s32(vs32 a, vs32 b) { return (a & (a > b)) | (b & ~(a > b)); }

NBL_INLINE vu8 count_bits(vu8 v)
{
    vu32 bits = (vu32)v;
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return (vu8)((bits + (bits >> 4)) & 0x0f0f0f0f);
}

NBL_INLINE vu32 add_quarters(vu8 v)
{
    const vu32 halves = ((vu32)v & 0x00ff00ff) + ((vu32)v >> 8 & 0x00ff00ff);
    return (halves & 0xffff) + (halves >> 16);
}

static const vu8 byte_bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
static const uint64_t every_byte = 0x0101010101010101;

NBL_INLINE uint64_t bits_of_bytes(vs8 set)
{
    const vu8 bits = (vu8)set & byte_bits;
    uint64_t halves[2];
    memcpy(halves, &bits, sizeof halves);
    return halves[0] * every_byte >> 56 | halves[1] * every_byte >> 56 << 8;
}

NBL_INLINE uint64_t bits_of_lanes(const vs32 *set)
{
    vu32 bits = {0};
    NBL_UNROLL
    for (size_t v = 0; v < 4; v++)
        bits |= (vu32)set[v] & (vu32){1, 2, 4, 8} << LANES * v;
    return sum_lanes(bits);
}

NBL_INLINE vs8 bytes_of_bits(uint64_t bits)
{
    typedef uint64_t halves __attribute__((vector_size(VECTOR_BYTES)));
    const halves repeated = {(bits & 0xff) * every_byte, (bits >> 8 & 0xff) * every_byte};
    return ((vu8)repeated & byte_bits) == byte_bits;
}

NBL_INLINE vu8 interleave_low(vu8 a, vu8 b)
{
    u8x16 low, high;
    interleave(a, b, 1, &low, &high);
    return low;
}

NBL_INLINE vu8 interleave_high(vu8 a, vu8 b)
{
    u8x16 low, high;
    interleave(a, b, 1, &low, &high);
    return high;
}

#endif
