#include "reorder/shuffle.h"

NBL_INLINE void transpose(size_t size, size_t rows, size_t columns, const char *from,
                          size_t from_stride, char *to, size_t to_stride)
{
    const size_t side = 16 / size;
    if (rows < side || columns < side) {
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < columns; j++)
                memcpy(to + j * to_stride + i * size, from + i * from_stride + j * size, size);
        return;
    }
    /* The last square of a ragged edge steps back over the one before it. */
    for (size_t row = 0; row < rows; row += side)
        for (size_t column = 0; column < columns; column += side) {
            const size_t i = nbl_min(row, rows - side), j = nbl_min(column, columns - side);
            u8x16 v[16];
            NBL_UNROLL
            for (size_t r = 0; r < side; r++)
                v[r] = load_16(from + (i + r) * from_stride + j * size);
            transpose_vectors(v, side, size);
            NBL_UNROLL
            for (size_t r = 0; r < side; r++)
                store_16(to + (j + r) * to_stride + i * size, v[r]);
        }
}

void nbl_transpose(size_t size, size_t rows, size_t columns, const void *from, size_t from_stride,
                   void *to, size_t to_stride)
{
    if (size == 1)
        transpose(1, rows, columns, from, from_stride, to, to_stride);
    else if (size == 2)
        transpose(2, rows, columns, from, from_stride, to, to_stride);
    else
        transpose(4, rows, columns, from, from_stride, to, to_stride);
}
