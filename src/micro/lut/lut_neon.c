#include "micro/cpu/vector_neon.h"

/* The bit that each byte of a vector stands for. */
static const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};

NBL_INLINE vu32 pack_lanes(vs32 a, vs32 b) { return (vu32)vuzp1q_s16((vs16)a, (vs16)b); }

NBL_INLINE vu8 spread_bits(const char *from)
{
    return vtstq_u8(vcombine_u8(vdup_n_u8((uint8_t)from[0]), vdup_n_u8((uint8_t)from[1])), places);
}

NBL_INLINE void zip(vu32 a, vu32 b, vu32 *low, vu32 *high)
{
    *low = vzip1q_u32(a, b);
    *high = vzip2q_u32(a, b);
}

NBL_INLINE uint8x16_t place_signs(vu32 a, vu32 b)
{
    return vandq_u8(vcltzq_s8(vuzp2q_s8((vs8)a, (vs8)b)), places);
}

NBL_INLINE uint32_t short_sign_bits(const vu32 *v)
{
    uint8x16_t bits = vpaddq_u8(place_signs(v[0], v[1]), place_signs(v[2], v[3]));
    bits = vpaddq_u8(bits, bits);
    return ((vu32)vpaddq_u8(bits, bits))[0];
}

#define BYTE_OF_QUARTER 0, 1, 2, 3

#include "micro/lut/lut_body.h"

const nbl_lut_kernel nbl_lut_neon = LUT_KERNEL("neon", NBL_CPU_NEON, 1.5);
