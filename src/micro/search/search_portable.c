/* Search with no instruction set. */
#include "micro/cpu/vector_portable.h"

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

const nbl_search_kernel nbl_search_portable = {
    .kernel = {.name = "portable", .needs = 0},
    .find = find,
    .euclidean_merits = euclidean_merits,
    .scaled_merits = scaled_merits,
    .tabulate = tabulate,
    .multiply = multiply,
    .scratch = sizeof(spread_panel),
    .products_per_ns = 20,
    .dot = dot,
    .distance = distance,
};
