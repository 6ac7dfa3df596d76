#include "micro/cpu/vector_avx512.h"

#include "micro/lut/lut_dense_body.h"

const nbl_int8_kernel nbl_lut_dense_avx512 = DENSE_KERNEL("avx512", NBL_CPU_AVX512, 290);
