#include "micro/cpu/vector_avx2.h"

#include "micro/lut/lut_dense_body.h"

const nbl_int8_kernel nbl_lut_dense_avx2 = DENSE_KERNEL("avx2", NBL_CPU_AVX2, 145);
