#include "micro/cpu/vector_avx512.h"

#include "micro/dynamic/dynamic_body.h"

const nbl_dynamic_kernel nbl_dynamic_avx512 = {
    {.name = "avx512", .needs = NBL_CPU_AVX512}, measure, quantise};
