/* The primitives of micro/cpu/vector.h for NEON. */
#ifndef NBL_VECTOR_NEON_H
#define NBL_VECTOR_NEON_H

#define VECTOR_BYTES 16
#define REGISTERS 32
#define PIN(v) __asm__("" : "+w"(v))

#include "micro/cpu/vector.h"

#include <arm_neon.h>

NBL_INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
NBL_INLINE vf32 max_f32(vf32 a, vf32 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
NBL_INLINE vf32 min_f32(vf32 a, vf32 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
NBL_INLINE vs32 round_f32(vf32 v) { return vcvtnq_s32_f32(v); }

NBL_INLINE vs32 widen_s8(const void *from)
{
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_s32(nbl_load_s32(from)))));
}

NBL_INLINE vs32 widen_u8(const void *from)
{
    return (vs32)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_s32(nbl_load_s32(from)))));
}

NBL_INLINE vs32 widen_s16(const void *from) { return vmovl_s16((int16x4_t)vld1_u8(from)); }
NBL_INLINE vf32 widen_f16(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }

NBL_INLINE void narrow_s8(void *to, vs32 v)
{
    const int8x8_t bytes = vqmovn_s16(vcombine_s16(vqmovn_s32(v), vqmovn_s32(v)));
    memcpy(to, &bytes, LANES);
}

NBL_INLINE void narrow_u8(void *to, vs32 v)
{
    const uint8x8_t bytes = vqmovun_s16(vcombine_s16(vqmovn_s32(v), vqmovn_s32(v)));
    memcpy(to, &bytes, LANES);
}

NBL_INLINE void narrow_s16(void *to, vs32 v) { vst1_u8(to, (uint8x8_t)vqmovn_s32(v)); }
NBL_INLINE void narrow_f16(void *to, vf32 v) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(v)); }

NBL_INLINE uint32_t sum_lanes(vu32 v) { return vaddvq_u32(v); }

NBL_INLINE uint32_t sign_bits(vs32 v) { return (uint32_t)vaddvq_s32(v >> 31 & (vs32){1, 2, 4, 8}); }

#endif
