#include "micro/cpu/vector_neon.h"

#include "micro/dynamic/dynamic_body.h"

const nbl_dynamic_kernel nbl_dynamic_neon = {
    {.name = "neon", .needs = NBL_CPU_NEON}, measure, quantise};
