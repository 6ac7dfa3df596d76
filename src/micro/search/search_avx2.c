/* Search with AVX2. */
#include "micro/cpu/vector_avx2.h"

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

const nbl_search_kernel nbl_search_avx2 = {
    .kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
    .find = find,
    .euclidean_merits = euclidean_merits,
    .scaled_merits = scaled_merits,
    .tabulate = tabulate,
    .multiply = multiply,
    .scratch = sizeof(spread_panel),
    .products_per_ns = 600,
    .dot = dot,
    .distance = distance,
};
