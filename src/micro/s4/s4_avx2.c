#include "micro/cpu/vector_avx2.h"

#include "micro/s4/s4_body.h"

const nbl_s4_kernel nbl_s4_avx2 = {
    .kernel = {.name = "avx2", .needs = NBL_CPU_AVX2}, .multiply = multiply, .decode = decode};
