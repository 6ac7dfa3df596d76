#include "micro/cpu/vector_neon.h"

#include "micro/search/search_body.h"

const nbl_search_kernel nbl_search_neon = {
    .kernel = {.name = "neon", .needs = NBL_CPU_NEON}, .products_per_ns = 200, SEARCH_MEMBERS};
