#include "micro/cpu/vector_neon.h"

#include "micro/s4/s4_body.h"

const nbl_s4_kernel nbl_s4_neon = {
    .kernel = {.name = "neon", .needs = NBL_CPU_NEON}, .multiply = multiply, .decode = decode};
