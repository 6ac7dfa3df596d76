/* A tile is 6 rows by 16 columns: 24 accumulators, 4 vectors of B and A's quads. */
#include "micro/int8/int8_sdot.h"

enum { MR = 6, ACCUMULATORS = 24 };

#include "micro/int8/int8_native_body.h"

#include "micro/int8/int8_dot_body.h"

const nbl_int8_kernel nbl_int8_dotprod =
    INT8_KERNEL("dotprod", NBL_CPU_NEON | NBL_CPU_DOTPROD, 0, NBL_S8, 80, multiply);
