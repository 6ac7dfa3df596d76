/* The primitives of micro/xnor/xnor_pack_body.h for AVX-512, whose comparisons yield bits as they
 * are.
 */
#ifndef NBL_XNOR_AVX512_H
#define NBL_XNOR_AVX512_H

#include "micro/cpu/vector_avx512.h"

NBL_INLINE uint64_t bits_of_bytes(vs8 set) { return _mm512_movepi8_mask((__m512i)set); }

NBL_INLINE uint64_t bits_of_lanes(const vs32 *set)
{
    return sign_bits(set[0]) | sign_bits(set[1]) << 16 |
           (uint64_t)(sign_bits(set[2]) | sign_bits(set[3]) << 16) << 32;
}

NBL_INLINE vs8 bytes_of_bits(uint64_t bits) { return (vs8)_mm512_movm_epi8(bits); }

#endif
