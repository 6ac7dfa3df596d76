/* A dense matrix in the order of its storage: lines, which are its rows or its columns. Four lines
 * are a band, and hold one row or column of blocks. */
#ifndef NBL_SPARSE_DENSE_H
#define NBL_SPARSE_DENSE_H

#include "sparse/sources.h"

typedef struct nbl_lines {
    const char *data;
    nbl_type type;
    size_t count, length;
    size_t stride, step; /* bytes between lines, and between their elements */
} nbl_lines;

/* Whether the weights' lines are columns. */
NBL_INLINE bool nbl_by_columns(const nbl_dense_source *source)
{
    return source->b.row_stride == 1 && (source->b.column_stride != 1 || source->k > source->n);
}

/* The weights or their mask, in the order of the weights. */
NBL_INLINE nbl_lines nbl_lines_of(const nbl_dense_source *source, const nbl_operand *x)
{
    const size_t size = nbl_type_size(x->type);
    const size_t down = x->row_stride * size, across = x->column_stride * size;
    return nbl_by_columns(source)
               ? (nbl_lines){x->data, x->type, source->n, source->k, across, down}
               : (nbl_lines){x->data, x->type, source->k, source->n, down, across};
}

/* The lines and elements of the block that starts here. */
NBL_INLINE nbl_rect nbl_block_at(const nbl_lines *x, size_t line, size_t element)
{
    return (nbl_rect){line, element, nbl_min(NBL_SPARSE_SIDE, x->count - line),
                      nbl_min(NBL_SPARSE_SIDE, x->length - element)};
}

NBL_INLINE bool nbl_is_whole(nbl_rect block)
{
    return block.rows * block.columns == NBL_SPARSE_AREA;
}

#endif
