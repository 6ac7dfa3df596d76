/* What can be done with the weights of any family: open, describe, and view some columns. */
#include "gemm/int8/int8_gemm.h"
#include "reorder/blocks_layout.h"
#include "reorder/codebook_layout.h"
#include "reorder/header.h"

#include <narrowblas.h>

nbl_status nbl_open(const void *buffer, size_t size, nbl_weights *weights)
{
    static nbl_status (*const openers[])(const void *, size_t, nbl_weights *) = {
        [NBL_FAMILY_INT8] = nbl_open_s8,       [NBL_FAMILY_XNOR] = nbl_open_xnor,
        [NBL_FAMILY_LUT] = nbl_open_lut,       [NBL_FAMILY_CODEBOOK] = nbl_open_codebook,
        [NBL_FAMILY_SPARSE] = nbl_open_sparse, [NBL_FAMILY_BLOCKS] = nbl_open_blocks,
    };
    nbl_family family;
    NBL_TRY(nbl_read_family(buffer, size, &family));
    return openers[family](buffer, size, weights);
}

nbl_status nbl_describe(const nbl_weights *weights, nbl_description *description)
{
    if (!weights || !description)
        return NBL_ERR_NULL;
    if (!nbl_is_family(weights->family))
        return NBL_ERR_FAMILY;
    nbl_description d = {.family = weights->family,
                         .k = weights->k,
                         .n = weights->n,
                         .bits = (unsigned)nbl_max(8 * nbl_type_size(weights->type), 1),
                         .group = weights->k};
    if (weights->family == NBL_FAMILY_CODEBOOK) {
        const nbl_codebook_layout layout = nbl_codebook_layout_of(weights);
        d.bits = layout.bits;
        d.group = nbl_min(layout.group, layout.k);
    } else if (weights->family == NBL_FAMILY_BLOCKS) {
        const nbl_blocks_format format = nbl_blocks_format_of(weights);
        d.bits = format.bits;
        d.group = nbl_min(format.sub_group ? format.sub_group : format.group, weights->k);
    }
    *description = d;
    return NBL_OK;
}

nbl_status nbl_view_columns(const nbl_weights *weights, size_t first, size_t count,
                            nbl_weights *view)
{
    if (!weights || !view)
        return NBL_ERR_NULL;
    if (!nbl_is_family(weights->family))
        return NBL_ERR_FAMILY;
    if (first > weights->n || count > weights->n - first)
        return NBL_ERR_INDEX;
    const size_t end = first + count;
    if (first % NBL_COLUMN_STEP || (end % NBL_COLUMN_STEP && end != weights->n))
        return NBL_ERR_COLUMNS;

    *view = *weights;
    view->n = count;
    if (view->family == NBL_FAMILY_INT8 && view->variant != NBL_INT8_PACKED) {
        /* Plain weights have no header, and simply start further on. */
        if (first && view->k)
            view->data = nbl_element(nbl_int8_plain_matrix(view), 0, first, 1);
    } else {
        view->first_column = (uint32_t)(nbl_first_column(view) + first);
        view->detail[1] |= NBL_IS_PART;
    }
    return NBL_OK;
}
