#include "micro/cpu/vector_neon.h"

#include "micro/fit/fit_body.h"

const nbl_fit_kernel nbl_fit_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                     .quantise = quantise};
