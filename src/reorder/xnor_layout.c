#include "reorder/xnor_layout.h"

#include "base/shuffle.h"

nbl_status nbl_xnor_payload_size(size_t k, size_t n, size_t *size)
{
    if (k > NBL_MAX_DIMENSION || n > NBL_MAX_DIMENSION)
        return NBL_ERR_TOO_LARGE;
    *size = nbl_ceil_div(n, NBL_XNOR_STRIP) * nbl_xnor_strip_size(k);
    return *size <= NBL_MAX_BYTES ? NBL_OK : NBL_ERR_TOO_LARGE;
}

/* A piece of B is brought into one form, a padded line for each column, and then into strips. */
void nbl_xnor_pack(nbl_matrix b, size_t k, size_t left, size_t right, char *payload)
{
    enum { COLUMNS = 64, WORDS = 64, DEPTH = WORDS * NBL_XNOR_WORD };
    const nbl_matrix by_column = {b.data, b.stride, !b.transposed};
    for (size_t column = left; column < right; column += COLUMNS)
        for (size_t top = 0; top < k; top += DEPTH) {
            const size_t columns = nbl_min(COLUMNS, right - column),
                         depth = nbl_min(DEPTH, k - top);
            const size_t words = nbl_xnor_words(depth);
            uint32_t piece[COLUMNS][WORDS];
            for (size_t j = 0; j < columns; j++)
                piece[j][words - 1] = 0;
            nbl_copy_bits(by_column, (nbl_rect){column, top, columns, depth}, (char *)piece,
                          sizeof *piece);
            for (size_t j = 0; j < columns; j++)
                piece[j][words - 1] &= UINT32_MAX >> (words * NBL_XNOR_WORD - depth);
            for (size_t j = columns; j % NBL_XNOR_STRIP; j++)
                memset(piece[j], 0, sizeof *piece);
            for (size_t j = 0; j < columns; j += NBL_XNOR_STRIP)
                nbl_transpose(4, NBL_XNOR_STRIP, words, piece[j], sizeof *piece,
                              payload + (column + j) / NBL_XNOR_STRIP * nbl_xnor_strip_size(k) +
                                  nbl_xnor_strip_size(top),
                              NBL_LINE);
        }
}
