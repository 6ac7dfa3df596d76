/* A tile is 6 x 32, in 12 runs. */
#include "micro/cpu/vector_avx512.h"

enum { MR = 6, WIDE_MR = 6, PANEL_STRIPS = 2, SHUFFLES = true };
#define SIGNS_APART 1

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512}, .products_per_ns = 200, BLOCKS_MEMBERS};
