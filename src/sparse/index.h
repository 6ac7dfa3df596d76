/* The index of stored block-sparse weights: reading, checking and sharing it out. */
#ifndef NBL_SPARSE_INDEX_H
#define NBL_SPARSE_INDEX_H

#include "reorder/header.h"
#include "reorder/sparse_layout.h"

/* A payload's arrays, to read. */
typedef struct nbl_sparse_index {
    nbl_sparse_layout layout; /* of the whole buffer */
    size_t columns;           /* in the view, whose first strip `starts` points at */
    const char *values;
    const nbl_sparse_word *starts, *positions;
} nbl_sparse_index;

NBL_INLINE nbl_sparse_index nbl_sparse_index_of(const nbl_weights *b)
{
    const nbl_sparse_layout layout =
        nbl_sparse_layout_of(b->type, b->k, nbl_stored_columns(b), b->detail[0]);
    const char *const payload = b->data;
    const nbl_sparse_word *const starts = (const void *)(payload + layout.starts);
    return (nbl_sparse_index){.layout = layout,
                              .columns = b->n,
                              .values = payload,
                              .starts = starts + nbl_first_column(b) / NBL_SPARSE_SIDE,
                              .positions = (const void *)(payload + layout.positions)};
}

/* Whether weights with a sound header and `payload` bytes behind it are safe to multiply. */
nbl_status nbl_sparse_validate(const nbl_weights *b, size_t payload);

/* The first of positions[begin] to positions[end - 1] that is not below `position`, or `end`. */
NBL_INLINE size_t nbl_sparse_find(const nbl_sparse_word *positions, size_t begin, size_t end,
                                  size_t position)
{
    size_t count = end - begin;
    for (; count > 1; count -= count / 2)
        begin += positions[begin + count / 2 - 1] < position ? count / 2 : 0;
    return begin + (count && positions[begin] < position);
}

/* Ending a strip takes about as long as this many blocks. */
enum { NBL_SPARSE_STRIP_COST = 2 };

/* The work of the columns before this one, counted in blocks. */
NBL_INLINE size_t nbl_sparse_work_before(const nbl_sparse_index *b, size_t column)
{
    const size_t strip = nbl_ceil_div(nbl_min(column, b->columns), NBL_SPARSE_SIDE);
    return b->starts[strip] - b->starts[0] + NBL_SPARSE_STRIP_COST * strip;
}

/* The column at which share `index` of `count` starts, when B is cut into equal work at multiples
 * of `step` columns, itself a multiple of 4. */
size_t nbl_sparse_share(const nbl_sparse_index *b, size_t step, size_t index, size_t count);

#endif
