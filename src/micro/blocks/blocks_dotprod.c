/* A tile is 3 x 16, in 12 runs, which leaves registers for its totals. */
#include "micro/cpu/vector_dotprod.h"

enum { MR = 3, WIDE_MR = 3, PANEL_STRIPS = 1, SHUFFLES = true };

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_dotprod = {
    .kernel = {.name = "dotprod", .needs = NBL_CPU_NEON | NBL_CPU_DOTPROD},
    .products_per_ns = 70,
    BLOCKS_MEMBERS};
