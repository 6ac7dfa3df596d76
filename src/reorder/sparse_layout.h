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
#ifndef NBL_SPARSE_LAYOUT_H
#define NBL_SPARSE_LAYOUT_H

#include "base/base.h"

enum { NBL_SPARSE_SIDE = 4, NBL_SPARSE_AREA = NBL_SPARSE_SIDE * NBL_SPARSE_SIDE };

/* A stored buffer may lie at any address. */
typedef uint32_t nbl_sparse_word __attribute__((aligned(1), may_alias));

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

#endif
