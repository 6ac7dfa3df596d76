/* A tile is 6 x 16, in 12 runs. Wide levels need the signs of A too, which leaves room for 10. */
#include "micro/cpu/vector_avx2.h"

enum { MR = 6, WIDE_MR = 5, PANEL_STRIPS = 1, SHUFFLES = true };
#define SIGNS_APART 1

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_avx2 = {
    .kernel = {.name = "avx2", .needs = NBL_CPU_AVX2}, .products_per_ns = 120, BLOCKS_MEMBERS};
