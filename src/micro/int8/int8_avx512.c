/* For AVX-512 without VNNI. A tile is 4 rows by 64 columns: 16 accumulators, 4 vectors of B, |a|,
 * its sign and the ones. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 4, ACCUMULATORS = 16 };

#include "micro/int8/int8_sign_body.h"

const nbl_int8_kernel nbl_int8_avx512 = INT8_KERNEL("avx512", NBL_CPU_AVX512, 0, NBL_S8, 210, NULL);
