#include "micro/cpu/vector_avx512.h"

#include "micro/s4/s4_body.h"

const nbl_s4_kernel nbl_s4_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512}, .multiply = multiply, .decode = decode};
