/* A tile is 3 x 16, in 12 runs of two registers each. */
#include "micro/cpu/vector_neon.h"

enum { MR = 3, WIDE_MR = 3, PANEL_STRIPS = 1, SHUFFLES = true };

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_neon = {
    .kernel = {.name = "neon", .needs = NBL_CPU_NEON}, .products_per_ns = 20, BLOCKS_MEMBERS};
