#include "micro/cpu/vector_portable.h"

#include "micro/s4/s4_body.h"

const nbl_s4_kernel nbl_s4_portable = {
    .kernel = {.name = "portable"}, .multiply = multiply, .decode = decode};
