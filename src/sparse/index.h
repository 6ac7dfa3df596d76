/* The stored form of block-sparse weights.
 *
 * A strip is four columns of B, and holds the blocks that were kept of it in order of k. The
 * payload is three arrays with nothing between them:
 *
 *   values     [blocks][4 lines][4 of k]     f32, s16 or s8; zero past k and n
 *   starts     [strips + 1] u32              strip s has blocks starts[s] to starts[s + 1] - 1
 *   positions  [blocks] u32                  a block's first row of B: a multiple of 4, below k
 *
 * A line of integers is a column, as dot-product instructions want. A line of floats is a diagonal:
 * element p of line d is in column p XOR d, so lines add up to columns with few shuffles.
 *
 * In the header, detail[0] is the count of blocks; detail[1] and the variant are 0.
 */
#ifndef NBL_SPARSE_INDEX_H
#define NBL_SPARSE_INDEX_H

#include "micro/sparse/sparse_kernels.h"
#include "reorder/header.h"

typedef struct nbl_sparse_layout {
    nbl_type type;
    size_t k, n, strips, blocks;
    size_t block_size;
    size_t starts, positions, size; /* bytes from the start of the payload */
} nbl_sparse_layout;

NBL_INLINE bool nbl_is_sparse_type(nbl_type type)
{
    return type == NBL_F32 || type == NBL_S16 || type == NBL_S8;
}

/* Where in a block the element in row p and column j of it lies. */
NBL_INLINE size_t nbl_sparse_slot(nbl_type type, size_t p, size_t j)
{
    return (type == NBL_F32 ? p ^ j : j) * NBL_SPARSE_SIDE + p;
}

/* Cannot overflow for a sparse type, k and n within the limit, and up to UINT32_MAX blocks. */
NBL_INLINE nbl_sparse_layout nbl_sparse_layout_of(nbl_type type, size_t k, size_t n, size_t blocks)
{
    const size_t strips = nbl_ceil_div(n, NBL_SPARSE_SIDE);
    const size_t block_size = NBL_SPARSE_AREA * nbl_type_size(type);
    const size_t starts = blocks * block_size, positions = starts + 4 * (strips + 1);
    return (nbl_sparse_layout){
        type, k, n, strips, blocks, block_size, starts, positions, positions + 4 * blocks};
}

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
                              .starts = starts + b->first_column / NBL_SPARSE_SIDE,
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
