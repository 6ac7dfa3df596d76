#include "sparse/index.h"

static nbl_status validate_strip(const nbl_sparse_index *b, size_t strip)
{
    const size_t begin = b->starts[strip], end = b->starts[strip + 1];
    if (end < begin || end > b->layout.blocks)
        return NBL_ERR_OFFSETS;
    for (size_t i = begin; i < end; i++) {
        const size_t position = b->positions[i];
        if (position >= b->layout.k)
            return NBL_ERR_INDEX;
        if (position % NBL_SPARSE_SIDE || (i > begin && position <= b->positions[i - 1]))
            return NBL_ERR_DAMAGED;
    }
    return NBL_OK;
}

nbl_status nbl_sparse_validate(const nbl_weights *b, size_t payload)
{
    if (!nbl_is_sparse_type(b->type) || b->variant || b->detail[0] > UINT32_MAX || b->detail[1] ||
        nbl_sparse_layout_of(b->type, b->k, b->n, b->detail[0]).size != payload)
        return NBL_ERR_DAMAGED;
    const nbl_sparse_index index = nbl_sparse_index_of(b);
    if (index.starts[0] != 0 || index.starts[index.layout.strips] != index.layout.blocks)
        return NBL_ERR_OFFSETS;
    for (size_t strip = 0; strip < index.layout.strips; strip++)
        NBL_TRY(validate_strip(&index, strip));
    return NBL_OK;
}

size_t nbl_sparse_share(const nbl_sparse_index *b, size_t step, size_t index, size_t count)
{
    size_t low = 0, high = nbl_ceil_div(b->columns, step);
    const size_t work = nbl_sparse_work_before(b, high * step) * index / count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        /* A step goes to the share that its midpoint falls in. */
        if (nbl_sparse_work_before(b, middle * step) +
                nbl_sparse_work_before(b, (middle + 1) * step) <
            2 * work)
            low = middle + 1;
        else
            high = middle;
    }
    return nbl_min(low * step, b->columns);
}
