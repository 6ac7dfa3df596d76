/* The importer of GPTQ, AWQ, MatMulNBits and int8 checkpoints. */
#ifndef NBL_PACKED_H
#define NBL_PACKED_H

#include "reorder/blocks_layout.h"

#include <narrowblas/blocks.h>

typedef struct nbl_packed_importer {
    nbl_importer importer;
    const nbl_packed *packed;
    size_t groups;
    size_t column_size; /* bytes of codes for a column, where they lie together */
    const char *order;  /* the stored order, if the format has one */
} nbl_packed_importer;

/* Checks the description and g_idx, and fills in all but the order. */
nbl_status nbl_describe_packed(size_t k, size_t n, const nbl_packed *packed,
                               nbl_packed_importer *to);

/* Checks the other arrays. */
nbl_status nbl_check_packed(const nbl_packed_importer *from);

/* Writes the order that brings each group's rows together, at the start of the payload. */
nbl_status nbl_sort_packed(nbl_packed_importer *from, char *payload);

#endif
