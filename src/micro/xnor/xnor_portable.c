/* XNOR with no instruction set. */
#include "micro/cpu/vector_portable.h"

enum { MR = 1, STRIPS = 1, CARRY_SAVE = true };

#include "micro/xnor/xnor_count_body.h"
#include "micro/xnor/xnor_transpose_body.h"

const nbl_xnor_kernel nbl_xnor_portable = {.kernel = {.name = "portable", .needs = 0},
                                           .products_per_ns = 150,
                                           .copy_bits = copy_bits,
                                           COUNTING_MEMBERS};
