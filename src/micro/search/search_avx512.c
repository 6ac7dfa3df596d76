/* Search with AVX-512. */
#include "micro/cpu/vector_avx512.h"

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

const nbl_search_kernel nbl_search_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
    .find = find,
    .euclidean_merits = euclidean_merits,
    .scaled_merits = scaled_merits,
    .tabulate = tabulate,
    .multiply = multiply,
    .scratch = sizeof(spread_panel),
    .products_per_ns = 1000,
    .dot = dot,
    .distance = distance,
};
