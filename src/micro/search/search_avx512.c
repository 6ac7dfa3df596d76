#include "micro/cpu/vector_avx512.h"

#include "micro/search/search_body.h"

const nbl_search_kernel nbl_search_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512}, .products_per_ns = 1000, SEARCH_MEMBERS};
