/* The ways to get a view of sparse weights: reorder a dense or a BSR matrix, or open a buffer. */
#include "gemm/check.h"
#include "reorder/header.h"
#include "sparse/sources.h"

static nbl_status check_dense(nbl_order order, nbl_trans trans, size_t k, size_t n, const void *b,
                              nbl_type type, size_t ldb, const nbl_operand *mask,
                              nbl_dense_source *source)
{
    nbl_matrix matrix;
    if (!nbl_is_sparse_type(type))
        return NBL_ERR_TYPE;
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, type, ldb, &matrix));
    const nbl_operand by_rows = nbl_strided(b, type, ldb, 1);
    *source = (nbl_dense_source){.k = k,
                                 .n = n,
                                 .b = matrix.transposed ? nbl_swap_operand(by_rows) : by_rows,
                                 .mask = mask ? *mask : (nbl_operand){0}};
    return nbl_check_operand(&source->mask, k, n);
}

static nbl_status check_bsr(nbl_trans trans, size_t k, size_t n, const nbl_bsr *b,
                            nbl_bsr_source *source)
{
    if (trans != NBL_NO_TRANS && trans != NBL_TRANS)
        return NBL_ERR_FLAG;
    if (!b || !b->indptr || (b->count && (!b->data || !b->indices)))
        return NBL_ERR_NULL;
    if (!nbl_is_sparse_type(b->type) ||
        (b->index_size != sizeof(int32_t) && b->index_size != sizeof(int64_t)))
        return NBL_ERR_TYPE;
    if (b->block_rows == 0 || b->block_columns == 0)
        return NBL_ERR_GROUP;
    if (nbl_max(nbl_max(k, n), nbl_max(b->block_rows, b->block_columns)) > NBL_MAX_DIMENSION ||
        b->count >
            NBL_MAX_BYTES /
                nbl_max(b->block_rows * b->block_columns * nbl_type_size(b->type), b->index_size))
        return NBL_ERR_TOO_LARGE;
    *source = (nbl_bsr_source){.k = k, .n = n, .transposed = trans == NBL_TRANS, .b = *b};
    return nbl_bsr_survey(source);
}

static nbl_status buffer_size(const nbl_sparse_layout *layout, size_t *size)
{
    return layout->blocks > UINT32_MAX ? NBL_ERR_TOO_LARGE : nbl_buffer_size(layout->size, size);
}

/* Checks the buffer, and writes its header and its view. */
static nbl_status start_buffer(const nbl_sparse_layout *layout, void *buffer, size_t size,
                               nbl_weights *weights)
{
    NBL_TRY(buffer_size(layout, &(size_t){0}));
    NBL_TRY(nbl_check_buffer(buffer, size, layout->size));
    const nbl_weights view = {.family = NBL_FAMILY_SPARSE,
                              .type = layout->type,
                              .k = layout->k,
                              .n = layout->n,
                              .data = (char *)buffer + NBL_HEADER_SIZE,
                              .detail = {layout->blocks}};
    nbl_write_header(buffer, &view, layout->size);
    if (weights)
        *weights = view;
    return NBL_OK;
}

nbl_status nbl_reorder_size_sparse(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                   const void *b, nbl_type type, size_t ldb,
                                   const nbl_operand *mask, size_t *size)
{
    nbl_dense_source source;
    NBL_TRY(check_dense(order, trans, k, n, b, type, ldb, mask, &source));
    const nbl_sparse_layout layout = nbl_sparse_layout_of(type, k, n, nbl_dense_count(&source));
    return buffer_size(&layout, size);
}

nbl_status nbl_reorder_sparse(nbl_order order, nbl_trans trans, size_t k, size_t n, const void *b,
                              nbl_type type, size_t ldb, const nbl_operand *mask, void *buffer,
                              size_t size, nbl_weights *weights)
{
    nbl_dense_source source;
    NBL_TRY(check_dense(order, trans, k, n, b, type, ldb, mask, &source));
    const nbl_sparse_layout layout = nbl_sparse_layout_of(type, k, n, nbl_dense_count(&source));
    NBL_TRY(start_buffer(&layout, buffer, size, weights));
    nbl_dense_write(&source, &layout, (char *)buffer + NBL_HEADER_SIZE);
    return NBL_OK;
}

nbl_status nbl_reorder_size_sparse_bsr(nbl_trans trans, size_t k, size_t n, const nbl_bsr *b,
                                       size_t *size)
{
    nbl_bsr_source source;
    NBL_TRY(check_bsr(trans, k, n, b, &source));
    const nbl_sparse_layout layout = nbl_sparse_layout_of(b->type, k, n, source.blocks);
    nbl_bsr_release(&source);
    return buffer_size(&layout, size);
}

nbl_status nbl_reorder_sparse_bsr(nbl_trans trans, size_t k, size_t n, const nbl_bsr *b,
                                  void *buffer, size_t size, nbl_weights *weights)
{
    nbl_bsr_source source;
    NBL_TRY(check_bsr(trans, k, n, b, &source));
    const nbl_sparse_layout layout = nbl_sparse_layout_of(b->type, k, n, source.blocks);
    const nbl_status status = start_buffer(&layout, buffer, size, weights);
    if (status == NBL_OK)
        nbl_bsr_write(&source, &layout, (char *)buffer + NBL_HEADER_SIZE);
    nbl_bsr_release(&source);
    return status;
}

nbl_status nbl_open_sparse(const void *buffer, size_t size, nbl_weights *weights)
{
    nbl_weights stored;
    size_t payload;
    if (!weights)
        return NBL_ERR_NULL;
    NBL_TRY(nbl_read_header(buffer, size, NBL_FAMILY_SPARSE, &stored, &payload));
    NBL_TRY(nbl_sparse_validate(&stored, payload));
    *weights = stored;
    return NBL_OK;
}

nbl_status nbl_prune_sparse(nbl_order order, nbl_trans trans, size_t k, size_t n, void *b,
                            nbl_type type, size_t ldb, double density)
{
    nbl_dense_source source;
    NBL_TRY(check_dense(order, trans, k, n, b, type, ldb, NULL, &source));
    return density >= 0 && density <= 1 ? nbl_dense_prune(&source, density, b) : NBL_ERR_VALUE;
}
