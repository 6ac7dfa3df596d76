/* Attention with AVX-512. */
#include "micro/cpu/vector_avx512.h"

NBL_INLINE vf32 add_pairs(vf32 a, vf32 b)
{
    return _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xdd);
}
NBL_INLINE vf32 add_fours(vf32 a, vf32 b)
{
    return _mm512_shuffle_f32x4(a, b, 0x88) + _mm512_shuffle_f32x4(a, b, 0xdd);
}

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512}, ATTENTION_MEMBERS};
