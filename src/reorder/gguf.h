/* The importer of ggml's block types. */
#ifndef NBL_GGUF_H
#define NBL_GGUF_H

#include "reorder/gguf_iq.h"

typedef struct nbl_gguf_importer {
    nbl_importer importer;
    int type;
    size_t block_weights, block_size;
    const uint8_t *blocks;
    uint64_t points[NBL_MOST_POINTS]; /* of its grid, if it has one */
} nbl_gguf_importer;

/* Checks the type and k, and fills in all but the blocks and points. */
nbl_status nbl_describe_gguf(int type, size_t k, size_t n, nbl_gguf_importer *gguf);

/* Adds those, if there are enough blocks. k and n must be known to be within the limits. */
nbl_status nbl_attach_gguf(const void *blocks, size_t size, nbl_gguf_importer *gguf);

/* Whether some type is stored in the format of these weights, and can hold their k. */
bool nbl_is_gguf(const nbl_weights *weights);

#endif
