/* The register tile of attention's products. It broadcasts A against vectors of B, and has up to 6
 * rows by 4 vectors, or by 2 with 16 registers. Each sum runs down B in order, so its bits do not
 * depend on the shape of its tile. */
#ifndef NBL_ATTENTION_TILE_BODY_H
#define NBL_ATTENTION_TILE_BODY_H

#include "micro/attention/rows_body.h"

enum { MR = 6, MOST_VECTORS = 4 };

typedef struct tile {
    const float *a;
    float *c;
    size_t a_stride, c_stride;
    size_t depth;      /* not 0 */
    bool adds;         /* to C */
    const vf32 *strip; /* B, if it was copied */
    const nbl_head_product *product;
    /* For B in place: the tile's first column, and what to prefetch with each row. */
    size_t column;
    uintptr_t ahead;
    ptrdiff_t ahead_stride;
} tile;

NBL_INLINE void multiply_tile(const tile *t, size_t rows, size_t vectors, nbl_type type,
                              bool in_place)
{
    vf32 sums[MR * MOST_VECTORS];
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (vf32){0};
    size_t k = 0;
    do {
        vf32 values[MOST_VECTORS];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            values[v] = in_place ? values_at(row_of(t->product, k), t->column, v, vectors, type)
                                 : t->strip[k * vectors + v];
        if (in_place)
            fetch_values(t->ahead + k * t->ahead_stride, vectors, type);
        NBL_UNROLL
        for (size_t i = 0; i < rows; i++) {
            const vf32 x = broadcast_f32(t->a + i * t->a_stride + k);
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[i * vectors + v] = in_place ? fma_f32(x, values[v], sums[i * vectors + v])
                                                 : add_product(sums[i * vectors + v], x, values[v]);
        }
    } while (++k < t->depth);
    float *const c = t->c;
    const size_t stride = t->c_stride;
    if (t->adds) {
        NBL_UNROLL
        for (size_t i = 0; i < rows * vectors; i++)
            sums[i] += load_f32(c + i / vectors * stride + i % vectors * LANES);
    }
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        store_f32(c + i / vectors * stride + i % vectors * LANES, sums[i]);
}

/* The vectors in the next strip: 4, 2 or 1. */
NBL_INLINE size_t next_strip(size_t columns, size_t most)
{
    return most == 4 && columns > 3 * LANES ? 4 : columns > LANES ? 2 : 1;
}

#endif
