/* The primitives of micro/cpu/vector.h for AVX-512 with VBMI and VPOPCNTDQ. */
#ifndef NBL_VECTOR_AVX512VBMI_H
#define NBL_VECTOR_AVX512VBMI_H

#include "micro/cpu/vector_avx512.h"

#define HAS_COUNT_LANE_BITS

/* How many bits of each 32-bit lane are set. */
NBL_INLINE vu32 count_lane_bits(vu32 v) { return (vu32)_mm512_popcnt_epi32((__m512i)v); }

#endif
