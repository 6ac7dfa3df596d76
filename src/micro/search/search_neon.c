/* Search with NEON. */
#include "micro/cpu/vector_neon.h"

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

const nbl_search_kernel nbl_search_neon = {
    .kernel = {.name = "neon", .needs = NBL_CPU_NEON},
    .find = find,
    .euclidean_merits = euclidean_merits,
    .scaled_merits = scaled_merits,
    .tabulate = tabulate,
    .multiply = multiply,
    .scratch = sizeof(spread_panel),
    .products_per_ns = 200,
    .dot = dot,
    .distance = distance,
};
