/* A tile is 6 x 32, in 12 runs. */
#include "micro/cpu/vector_avx512vnni.h"

enum { MR = 6, WIDE_MR = 6, PANEL_STRIPS = 2, SHUFFLES = true };
#define PAIRS 1

#include "micro/blocks/blocks_body.h"

const nbl_blocks_kernel nbl_blocks_avx512vnni = {
    .kernel = {.name = "avx512vnni", .needs = NBL_CPU_AVX512 | NBL_CPU_AVX512VNNI},
    .products_per_ns = 300,
    BLOCKS_MEMBERS};
