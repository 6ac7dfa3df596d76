#include "micro/cpu/vector_avx2.h"

#include "micro/dynamic/dynamic_body.h"

const nbl_dynamic_kernel nbl_dynamic_avx2 = {
    {.name = "avx2", .needs = NBL_CPU_AVX2}, measure, quantise};
