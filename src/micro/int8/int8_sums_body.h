/* Sums the columns of a strip. Needs a vector_<isa>.h, and
 *
 *   vu32 add_bytes(partial, vu8 b)  takes each lane's four signed bytes into a partial sum
 *   vu32 byte_totals(partial)       the 32-bit sums that it holds
 *   SUMMED_QUADS                    how many a partial sum can take in
 */
#ifndef NBL_INT8_SUMS_BODY_H
#define NBL_INT8_SUMS_BODY_H

#include "micro/int8/int8_kernels.h"

/* NARROWEST and WIDEST are widths of a strip, in vectors. */
enum {
    QUAD = NBL_INT8_QUAD,
    NARROWEST = NBL_INT8_COLUMNS / LANES,
    WIDEST = NBL_INT8_STRIP / LANES
};

NBL_INLINE void sum_vectors(const int8_t *b, size_t stride, size_t quads, size_t vectors,
                            bool first, uint32_t *sums)
{
    vu32 partial[WIDEST] = {{0}};
    for (size_t q = 0; q < quads; q++, b += stride) {
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            partial[v] = add_bytes(partial[v], load_u8(b + v * VECTOR_BYTES));
    }
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_u32(sums + v * LANES,
                  (first ? (vu32){0} : load_u32(sums + v * LANES)) + byte_totals(partial[v]));
}

static NBL_UNUSED void sum_columns(const int8_t *strip, size_t width, size_t quads, bool add,
                                   uint32_t *sums)
{
    for (size_t q = 0; q == 0 || q < quads; q += SUMMED_QUADS) {
        const int8_t *const b = strip + q * QUAD * width;
        const size_t count = nbl_min(SUMMED_QUADS, quads - q);
        if (width == NBL_INT8_STRIP)
            sum_vectors(b, QUAD * width, count, WIDEST, q == 0 && !add, sums);
        else
            for (size_t j = 0; j < width; j += NBL_INT8_COLUMNS)
                sum_vectors(b + QUAD * j, QUAD * width, count, NARROWEST, q == 0 && !add, sums + j);
    }
}

#endif
