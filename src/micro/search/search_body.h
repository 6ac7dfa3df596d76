/* The whole of a search kernel. Include a vector_<isa>.h first. */
#ifndef NBL_SEARCH_BODY_H
#define NBL_SEARCH_BODY_H

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

#define SEARCH_MEMBERS                                                                             \
    .find = find, .euclidean_merits = euclidean_merits, .scaled_merits = scaled_merits,            \
    .tabulate = tabulate, .multiply = multiply, .scratch = sizeof(spread_panel), .dot = dot,       \
    .distance = distance

#endif
