/* Building a payload (see reorder/sparse_layout.h) from checked arguments. */
#ifndef NBL_SPARSE_SOURCES_H
#define NBL_SPARSE_SOURCES_H

#include "sparse/index.h"

#include <narrowblas/sparse.h>

/* dense.c and prune.c */
typedef struct nbl_dense_source {
    size_t k, n;
    nbl_operand b, mask; /* the mask may be none */
} nbl_dense_source;

size_t nbl_dense_count(const nbl_dense_source *source);
void nbl_dense_write(const nbl_dense_source *source, const nbl_sparse_layout *layout,
                     char *payload);

/* `b` is source->b.data, to write to. */
nbl_status nbl_dense_prune(const nbl_dense_source *source, double density, char *b);

/* bsr.c */
typedef struct nbl_bsr_source {
    size_t k, n;
    bool transposed;
    nbl_bsr b;
    /* The blocks that its entries touch, as in a payload. */
    size_t *starts;
    uint32_t *positions;
    size_t blocks;
} nbl_bsr_source;

/* Checks the index arrays and finds the blocks. On success the source must be released. */
nbl_status nbl_bsr_survey(nbl_bsr_source *source);
void nbl_bsr_write(const nbl_bsr_source *source, const nbl_sparse_layout *layout, char *payload);
void nbl_bsr_release(const nbl_bsr_source *source);

#endif
