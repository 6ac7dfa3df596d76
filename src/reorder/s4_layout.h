/* The 4-bit weights of AOCL's bf16s4 products.
 *
 * The buffer must have AOCL's size, which leaves no room for a header or to pad k further than to a
 * pair of rows. It is a strip for each 16 columns. A strip is 16 bytes for each pair of rows: a
 * byte to a column, with the even row in its low nibble.
 */
#ifndef NBL_S4_LAYOUT_H
#define NBL_S4_LAYOUT_H

#include "reorder/indices.h"

enum { NBL_S4_STRIP = NBL_INDEX_COLUMNS };

NBL_INLINE size_t nbl_s4_strip_size(size_t k) { return nbl_ceil_div(k, 2) * NBL_S4_STRIP; }

NBL_INLINE size_t nbl_s4_size(size_t k, size_t n)
{
    return nbl_ceil_div(n, NBL_S4_STRIP) * nbl_s4_strip_size(k);
}

/* Writes the strips of columns `first` up to `end`. */
void nbl_s4_pack(const nbl_indices *source, size_t first, size_t end, uint8_t *buffer);

#endif
