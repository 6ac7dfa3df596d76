/* vpdpbusd adds four u8 x s8 products to each lane, wrapping and never saturating. A tile is 6 rows
 * by 64 columns: 24 accumulators, 4 vectors of B and one of A. */
#ifndef NBL_INT8_AVX512VNNI_H
#define NBL_INT8_AVX512VNNI_H

#include "micro/cpu/vector_avx512vnni.h"

enum { MR = 6, ACCUMULATORS = 24 };

NBL_INLINE vu32 dot(vu32 sum, vu8 a, vu8 b) { return dot_quads(sum, a, b); }

#include "micro/int8/int8_native_body.h"

#endif
