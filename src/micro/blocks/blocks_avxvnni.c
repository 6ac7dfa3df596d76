/* A tile is 6 x 16, in 12 runs. */
#include "micro/cpu/vector_avxvnni.h"

enum { MR = 6, WIDE_MR = 6, PANEL_STRIPS = 1, SHUFFLES = true };

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_avxvnni = {
    .kernel = {.name = "avxvnni", .needs = NBL_CPU_AVX2 | NBL_CPU_AVXVNNI},
    .products_per_ns = 160,
    BLOCKS_MEMBERS};
