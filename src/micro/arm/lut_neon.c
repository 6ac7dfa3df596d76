#include "micro/arm/vector_neon.h"

NBL_INLINE vu16 widen_bytes(const void *from) { return vmovl_u8(vld1_u8(from)); }

NBL_INLINE void zip(vu32 a, vu32 b, size_t size, vu32 *low, vu32 *high)
{
    *low = size == 2 ? (vu32)vzip1q_u16((vu16)a, (vu16)b) : (vu32)vzip1q_u32(a, b);
    *high = size == 2 ? (vu32)vzip2q_u16((vu16)a, (vu16)b) : (vu32)vzip2q_u32(a, b);
}

/* The bit that each sign stands for in its byte of the result. */
NBL_INLINE uint8x16_t place_signs(vu32 a, vu32 b)
{
    const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    return vandq_u8(vcltzq_s8(vuzp2q_s8((vs8)a, (vs8)b)), places);
}

NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    uint8x16_t bits = vpaddq_u8(place_signs(v[0], v[1]), place_signs(v[2], v[3]));
    bits = vpaddq_u8(bits, bits);
    return ((vu32)vpaddq_u8(bits, bits))[0];
}

#define BYTE_OF_QUARTER 0, 1, 2, 3

#include "micro/lut_body.h"

const nbl_lut_kernel nbl_lut_neon = LUT_KERNEL("neon", NBL_CPU_NEON, 1.5);
