#include "base/shuffle.h"
#include "micro/cpu/vector_portable.h"

/* Left free, gcc regroups the look-ups by vector and spills every offset, at half the speed. */
#ifdef __SSE2__
#undef PIN
#define PIN(v) __asm__("" : "+x"(v))
#endif

NBL_INLINE vu32 pack_lanes(vs32 a, vs32 b)
{
    return (vu32)NBL_SHUFFLE(u16x8, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
}

NBL_INLINE vu8 spread_bits(const char *from)
{
    const uint64_t each = 0x0101010101010101, places = 0x8040201008040201;
    return (vu8)((vu8)((u64x2){(uint8_t)from[0] * each, (uint8_t)from[1] * each} & places) != 0);
}

NBL_INLINE void zip(vu32 a, vu32 b, vu32 *low, vu32 *high)
{
    u8x16 halves[2];
    interleave((u8x16)a, (u8x16)b, 4, &halves[0], &halves[1]);
    *low = (vu32)halves[0];
    *high = (vu32)halves[1];
}

/* Each sign goes to its place in a byte, two vectors to a lane, and the lanes are merged. */
NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    const vu16 places = {1, 2, 4, 8, 16, 32, 64, 128};
    u8x16 halves[2], low, high;
    NBL_UNROLL
    for (size_t i = 0; i < 2; i++)
        halves[i] = (u8x16)(((vu16)((vs16)v[2 * i] >> 15) & places) |
                            ((vu16)((vs16)v[2 * i + 1] >> 15) & places << 8));
    interleave(halves[0], halves[1], 2, &low, &high);
    const u64x2 merged = (u64x2)(low | high);
    const uint64_t bits = merged[0] | merged[1];
    return (uint32_t)(bits | bits >> 32);
}

#define BYTE_OF_QUARTER 0, 1, 2, 3

#include "micro/lut/lut_body.h"

const nbl_lut_kernel nbl_lut_portable = LUT_KERNEL("portable", 0, 1.3);
