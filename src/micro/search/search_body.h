/* The whole of a search kernel. Include a vector_<isa>.h first. */
#ifndef NBL_SEARCH_BODY_H
#define NBL_SEARCH_BODY_H

#include "micro/search/merit_body.h"
#include "micro/search/rescore_body.h"
#include "micro/search/scaled_body.h"

#endif
