/* Attention with AVX2. */
#include "micro/cpu/vector_avx2.h"

NBL_INLINE vf32 add_pairs(vf32 a, vf32 b)
{
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
}
NBL_INLINE vf32 add_fours(vf32 a, vf32 b)
{
    return _mm256_permute2f128_ps(a, b, 0x21) + _mm256_blend_ps(a, b, 0xf0);
}

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                                 ATTENTION_MEMBERS};
