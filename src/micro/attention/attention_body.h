/* All of attention's kernels. Needs a vector_<isa>.h, and
 *
 *   add_pairs(a, b)  within each four lanes, the sums of a's two pairs and then of b's
 *   add_fours(a, b)  the same with fours for lanes, if a vector has more than one four
 */
#ifndef NBL_ATTENTION_BODY_H
#define NBL_ATTENTION_BODY_H

#if VECTOR_BYTES == 16
NBL_INLINE vf32 add_fours(vf32 a, vf32 b) { return a + b; } /* never reached */
#endif

#include "micro/attention/copied_body.h"
#include "micro/attention/in_place_body.h"
#include "micro/attention/softmax_body.h"

static void read_row(const nbl_head *head, float factor, float *to)
{
    for (size_t i = 0; i < head->width; i += LANES)
        store_f32(to + i, floats_at(head, head->data, i, head->type) * factor);
}

static void dot_rows(const nbl_head_product *p)
{
    static few_rows *const forms[][FEW] = {FOR_FORMS(NAME_OF_FORM, dot_few)};
    p->in_place ? multiply_in_place(p, forms[p->b.type]) : dot_copied(p);
}

static void add_rows(const nbl_head_product *p)
{
    static few_rows *const forms[][FEW] = {FOR_FORMS(NAME_OF_FORM, add_few)};
    p->in_place ? multiply_in_place(p, forms[p->b.type]) : add_copied(p);
}

#define ATTENTION_MEMBERS                                                                          \
    .lanes = LANES, .read_row = read_row, .dot_rows = dot_rows, .add_rows = add_rows,              \
    .read_mask = read_mask, .weigh = weigh, .is_spoilt = is_spoilt, .merge = merge,                \
    .finish = finish

#endif
