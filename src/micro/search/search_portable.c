#include "micro/cpu/vector_portable.h"

#include "micro/search/search_body.h"

const nbl_search_kernel nbl_search_portable = {
    .kernel = {.name = "portable", .needs = 0}, .products_per_ns = 20, SEARCH_MEMBERS};
