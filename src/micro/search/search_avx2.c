#include "micro/cpu/vector_avx2.h"

#include "micro/search/search_body.h"

const nbl_search_kernel nbl_search_avx2 = {
    .kernel = {.name = "avx2", .needs = NBL_CPU_AVX2}, .products_per_ns = 600, SEARCH_MEMBERS};
