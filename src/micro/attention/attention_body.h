/* All of attention's kernels. Needs a vector_<isa>.h, and
 *
 *   add_pairs(a, b)  within each four lanes, the sums of a's two pairs and then of b's
 *   add_fours(a, b)  the same with fours for lanes, if a vector has more than one four
 */
#ifndef NBL_ATTENTION_BODY_H
#define NBL_ATTENTION_BODY_H

#if VECTOR_BYTES == 16
#define add_fours add_pairs /* never reached */
#endif

#include "micro/attention/products_body.h"
#include "micro/attention/softmax_body.h"

#define ATTENTION_MEMBERS                                                                          \
    .lanes = LANES, .read_row = read_row, .dot_rows = dot_rows, .add_rows = add_rows,              \
    .read_mask = read_mask, .weigh = weigh, .is_spoilt = is_spoilt, .merge = merge,                \
    .finish = finish

#endif
