/* Transposing large matrices of bits. Include a vector_<isa>.h first.
 *
 * A tile is 128 rows by a vector of columns. Bits are moved only within squares of 8 x 8; the rest
 * is done by moving whole bytes, which takes a third as many instructions.
 */
#ifndef NBL_XNOR_TRANSPOSE_BODY_H
#define NBL_XNOR_TRANSPOSE_BODY_H

#include "micro/xnor/xnor_strips.h"

enum { TILE_ROWS = 128, ROW_GROUPS = TILE_ROWS / 8, TILE_COLUMNS = 8 * VECTOR_BYTES };

/* Byte c of bytes[bit][g] receives the part of column 8 c + bit that is in rows 8 g to 8 g + 7. */
NBL_INLINE void gather_bytes(const char *from, size_t stride, vu8 bytes[8][ROW_GROUPS])
{
    for (size_t g = 0; g < ROW_GROUPS; g++) {
        vu32 v[8];
        NBL_UNROLL
        for (size_t i = 0; i < 8; i++, from += stride) {
            v[i] = load_u32(from);
            prefetch((uintptr_t)from + NBL_LINE);
        }
        /* A round exchanges the off-diagonal quarters of the squares of side 2 * distance. */
        NBL_UNROLL
        for (unsigned round = 0; round < 3; round++) {
            const unsigned distance = 1U << round;
            NBL_UNROLL
            for (size_t i = 0; i < 8; i++)
                if (!(i & distance))
                    swap_fields(&v[i], &v[i + distance], distance,
                                UINT32_MAX / ((1U << distance) + 1));
        }
        NBL_UNROLL
        for (size_t bit = 0; bit < 8; bit++)
            bytes[bit][g] = (vu8)v[bit];
    }
}

/* Transposes the 16 x 16 bytes at each 16 bytes of the vectors, and stores them as rows. */
NBL_INLINE void scatter_bytes(const vu8 bytes[ROW_GROUPS], char *to, size_t stride)
{
    vu8 v[2][ROW_GROUPS];
    NBL_UNROLL
    for (size_t round = 0; round < 4; round++) {
        const vu8 *const in = round ? v[round % 2] : bytes;
        vu8 *const out = v[(round + 1) % 2];
        NBL_UNROLL
        for (size_t i = 0; i < ROW_GROUPS / 2; i++) {
            out[2 * i] = interleave_low(in[i], in[i + ROW_GROUPS / 2]);
            out[2 * i + 1] = interleave_high(in[i], in[i + ROW_GROUPS / 2]);
        }
    }
    NBL_UNROLL
    for (size_t c = 0; c < ROW_GROUPS; c++) {
        NBL_UNROLL
        for (size_t part = 0; part < VECTOR_BYTES; part += 16)
            memcpy(to + (part + c) * stride, (const char *)&v[0][c] + part, 16);
    }
}

/* As nbl_copy_bits, which is left the matrices smaller than a tile, and the last part of a byte
 * along each side. The last tile of a side steps back over the one before it. */
static void copy_bits(nbl_matrix from, nbl_rect part, char *to, size_t to_stride)
{
    const size_t rows = part.columns / 8 * 8, columns = part.rows / 8 * 8; /* as it is stored */
    if (!from.transposed || rows < TILE_ROWS || columns < TILE_COLUMNS) {
        nbl_copy_bits(from, part, to, to_stride);
        return;
    }
    const char *const source = nbl_element(from, part.row / 8, part.column, 1);
    for (size_t left = 0; left < columns; left += TILE_COLUMNS)
        for (size_t top = 0; top < rows; top += TILE_ROWS) {
            const size_t i = nbl_min(top, rows - TILE_ROWS),
                         j = nbl_min(left, columns - TILE_COLUMNS);
            vu8 bytes[8][ROW_GROUPS];
            gather_bytes(source + i * from.stride + j / 8, from.stride, bytes);
            for (size_t bit = 0; bit < 8; bit++)
                scatter_bytes(bytes[bit], to + (j + bit) * to_stride + i / 8, 8 * to_stride);
        }
    if (rows < part.columns)
        nbl_copy_bits(from, (nbl_rect){part.row, part.column + rows, columns, part.columns - rows},
                      to + rows / 8, to_stride);
    if (columns < part.rows)
        nbl_copy_bits(
            from, (nbl_rect){part.row + columns, part.column, part.rows - columns, part.columns},
            to + columns * to_stride, to_stride);
}

#endif
