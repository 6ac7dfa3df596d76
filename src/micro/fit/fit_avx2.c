#include "micro/cpu/vector_avx2.h"

#include "micro/fit/fit_body.h"

const nbl_fit_kernel nbl_fit_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                     .quantise = quantise};
