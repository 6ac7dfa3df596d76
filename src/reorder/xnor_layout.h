/* The XNOR layout. B is cut into strips of 16 columns, which follow one another. A strip has a
 * 64-byte line for each 32 values of k, and the line has a little-endian word for each column:
 *
 *               column 0     column 1          column 15
 *   line 0    | k  0..31   | k  0..31   | ... | k  0..31   |     lowest bit first
 *   line 1    | k 32..63   | k 32..63   | ... | k 32..63   |
 *
 * So a vector of any width meets one broadcast word of A, and its lanes are columns of C.
 * Bits past k and columns past n are zero.
 */
#ifndef NBL_REORDER_XNOR_H
#define NBL_REORDER_XNOR_H

#include "base/bits.h"

enum { NBL_XNOR_STRIP = 16, NBL_XNOR_WORD = 32 };

NBL_INLINE size_t nbl_xnor_words(size_t k) { return nbl_ceil_div(k, NBL_XNOR_WORD); }
NBL_INLINE size_t nbl_xnor_strip_size(size_t k) { return nbl_xnor_words(k) * NBL_LINE; }

nbl_status nbl_xnor_payload_size(size_t k, size_t n, size_t *size);

/* Writes `part` of B, which starts at multiples of 8, as the payload of a matrix of its own. */
void nbl_xnor_pack(nbl_bit_copier *copy, nbl_matrix b, nbl_rect part, char *strips);

#endif
