#include "micro/portable/vector_portable.h"
#include "reorder/shuffle.h"

/* Left free, gcc regroups the look-ups by vector and spills every offset, at half the speed. */
#ifdef __SSE2__
#undef PIN
#define PIN(v) __asm__("" : "+x"(v))
#endif

NBL_INLINE vu16 widen_bytes(const void *from)
{
    uint64_t bytes;
    u8x16 low, high;
    memcpy(&bytes, from, sizeof bytes);
    interleave((u8x16)(u64x2){bytes, 0}, (u8x16){0}, 1, &low, &high);
    return (vu16)low;
}

NBL_INLINE void zip(vu32 a, vu32 b, size_t size, vu32 *low, vu32 *high)
{
    u8x16 halves[2];
    interleave((u8x16)a, (u8x16)b, size, &halves[0], &halves[1]);
    *low = (vu32)halves[0];
    *high = (vu32)halves[1];
}

/* Each sign goes to its place in a byte, two vectors to a lane, and the lanes are merged. */
NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    const vu16 places = {1, 2, 4, 8, 16, 32, 64, 128};
    vu32 halves[2], low, high;
    NBL_UNROLL
    for (size_t i = 0; i < 2; i++)
        halves[i] = (vu32)(((vu16)((vs16)v[2 * i] >> 15) & places) |
                           ((vu16)((vs16)v[2 * i + 1] >> 15) & places << 8));
    zip(halves[0], halves[1], 2, &low, &high);
    const u64x2 merged = (u64x2)(low | high);
    const uint64_t bits = merged[0] | merged[1];
    return (uint32_t)(bits | bits >> 32);
}

#define BYTE_OF_QUARTER 0, 1, 2, 3

#include "micro/lut_body.h"

const nbl_lut_kernel nbl_lut_portable = LUT_KERNEL("portable", 0, 1.3);
