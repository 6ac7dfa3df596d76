/* A tile is 2 x 16, in 8 runs. */
#include "micro/cpu/vector_portable.h"

enum { MR = 2, WIDE_MR = 2, PANEL_STRIPS = 1, SHUFFLES = false };
#define UNROLL_QUADS NBL_NO_UNROLL /* a quad is so many operations that this gains nothing */

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_portable = {
    .kernel = {.name = "portable"}, .products_per_ns = 10, BLOCKS_MEMBERS};
