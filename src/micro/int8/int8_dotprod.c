/* A tile is 6 rows by 16 columns: 24 accumulators, 4 vectors of B and A's quads. */
#include "micro/cpu/vector_dotprod.h"

enum { MR = 6, ACCUMULATORS = 24 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_dotprod = {
    .kernel = {.name = "dotprod", .needs = NBL_CPU_NEON | NBL_CPU_DOTPROD},
    .a_type = NBL_S8,
    .products_per_ns = 80,
    .in_place = multiply,
    INT8_MEMBERS};
