/* All of attention's kernels. Needs a vector_<isa>.h. */
#ifndef NBL_ATTENTION_BODY_H
#define NBL_ATTENTION_BODY_H

#include "micro/attention/products_body.h"
#include "micro/attention/softmax_body.h"

#define ATTENTION_MEMBERS                                                                          \
    .lanes = LANES, .read_row = read_row, .dot_rows = dot_rows, .add_rows = add_rows,              \
    .read_mask = read_mask, .weigh = weigh, .is_spoilt = is_spoilt, .merge = merge,                \
    .finish = finish

#endif
