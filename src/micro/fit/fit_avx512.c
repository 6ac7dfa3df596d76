#include "micro/cpu/vector_avx512.h"

#include "micro/fit/fit_body.h"

const nbl_fit_kernel nbl_fit_avx512 = {.kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
                                       .quantise = quantise};
