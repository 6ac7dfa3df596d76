/* Reads the caller's matrix of small indices, however it is packed, a tile of bytes at a time. */
#ifndef NBL_INDICES_H
#define NBL_INDICES_H

#include "base/base.h"

typedef struct nbl_indices {
    const uint8_t *data;
    size_t k, n;
    unsigned width;  /* bits in an index, lowest first */
    size_t stride;   /* indices from the start of one stored row or column to the next */
    bool transposed; /* it is stored by columns */
    /* AWQ's nibbles: a 32-bit word has its even elements in the low half, and then its odd ones. */
    bool awq;
} nbl_indices;

/* Whether every index is below `limit`. */
bool nbl_indices_below(const nbl_indices *source, size_t limit);

enum { NBL_INDEX_ROWS = 32, NBL_INDEX_COLUMNS = 16 };

/* Takes the indices of part of the matrix as bytes, padded with zeros to multiples of those. */
typedef void nbl_tile_taker(const void *context, nbl_matrix tile, nbl_rect at);

/* Hands over columns `first` up to `end`, in tiles that follow the order of storage. */
void nbl_read_indices(const nbl_indices *source, size_t first, size_t end, nbl_tile_taker *take,
                      const void *context);

#endif
