/* The int8 kernel for any ISA that can add four products into each 32-bit lane. Needs a
 * vector_<isa>.h, and
 *
 *   MR, ACCUMULATORS                  the tallest tile, and how many accumulators a tile may have
 *   quad load_quad(a, plane)          four prepared elements of A, in every lane
 *   accumulator dot(sum, quad, vu8 b) sum plus their products with a vector of B
 *   vu32 total(accumulator)           the sums it holds; all-zero bits hold zero
 */
#ifndef NBL_INT8_BODY_H
#define NBL_INT8_BODY_H

#include "micro/int8.h"

#ifndef STREAMS
#define STREAMS 2
#endif
#ifndef AHEAD
#define AHEAD 1024
#endif

enum {
    QUAD = NBL_INT8_QUAD,
    NARROWEST = NBL_INT8_COLUMNS / LANES,
    WIDEST = NBL_INT8_STRIP / LANES
};

/* One pass of a tile down a slice of the strip. */
typedef struct pass {
    const char *a, *row_start;
    const int8_t *b;
    char *c;
    const uint32_t *start;
    size_t quads, plane;
    bool first; /* slice, which brings in the start values */
    uintptr_t ahead;
    size_t pace; /* how far `ahead` moves with each quad */
} pass;

NBL_INLINE void step(accumulator *sums, size_t rows, size_t vectors, const char *a, size_t a_stride,
                     size_t plane, const int8_t *b)
{
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++) {
        const quad x = load_quad(a + i * a_stride, plane);
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[i * vectors + v] = dot(sums[i * vectors + v], x, load_u8(b + v * VECTOR_BYTES));
    }
}

NBL_INLINE void store_tile(const nbl_int8_strip *s, const pass *p, const accumulator *sums,
                           size_t rows, size_t vectors)
{
    const bool accumulate = s->accumulate || !p->first;
    const uint32_t *const start = p->start;
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++) {
        char *const c = p->c + i * s->c_stride;
        vu32 row[WIDEST];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            row[v] = total(sums[i * vectors + v]);
        if (PLANES > 1 && p->first) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += broadcast_u32(p->row_start + i * s->a_stride);
        }
        if (start) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += load_u32(start + v * LANES);
        }
        if (accumulate) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += load_u32(c + v * VECTOR_BYTES);
        }
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            store_u32(c + v * VECTOR_BYTES, row[v]);
    }
}

/* `lines` of B are prefetched with each quad. */
NBL_INLINE void tile(const nbl_int8_strip *s, pass *p, size_t rows, size_t vectors, size_t lines)
{
    accumulator sums[ACCUMULATORS];
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (accumulator){0};
    const size_t a_stride = s->a_stride, b_stride = QUAD * s->width, plane = p->plane,
                 pace = p->pace;
    const int8_t *b = p->b;
    uintptr_t ahead = p->ahead;
    for (const char *a = p->a, *const end = a + QUAD * p->quads; a < end;
         a += QUAD, b += b_stride) {
        NBL_UNROLL
        for (size_t line = 0; line < lines; line++)
            prefetch(ahead + line * NBL_LINE);
        ahead += pace;
        step(sums, rows, vectors, a, a_stride, plane, b);
    }
    p->ahead = ahead;
    store_tile(s, p, sums, rows, vectors);
}

/* The widest tile that this many rows leave registers for. */
NBL_INLINE size_t tile_vectors(size_t rows)
{
    return rows * WIDEST <= ACCUMULATORS       ? WIDEST
           : rows * WIDEST / 2 <= ACCUMULATORS ? WIDEST / 2
                                               : NARROWEST;
}

NBL_INLINE void tiles_across(const nbl_int8_strip *s, pass *p, size_t rows, size_t lines)
{
    const size_t widest = tile_vectors(rows);
    pass t = *p;
    for (size_t left = s->width / LANES, vectors; left; left -= vectors) {
        if (left >= widest)
            tile(s, &t, rows, vectors = widest, lines);
        else if (widest == WIDEST && left >= WIDEST / 2)
            tile(s, &t, rows, vectors = WIDEST / 2, lines);
        else
            tile(s, &t, rows, vectors = NARROWEST, lines);
        t.b += vectors * VECTOR_BYTES;
        t.c += vectors * VECTOR_BYTES;
        t.start = t.start ? t.start + vectors * LANES : NULL;
    }
    p->ahead = t.ahead;
}

NBL_INLINE void tiles_down(const nbl_int8_strip *s, pass p, size_t lines)
{
    size_t left = s->rows;
    for (; left >= MR; left -= MR) {
        tiles_across(s, &p, MR, lines);
        p.a += MR * s->a_stride;
        p.row_start += MR * s->a_stride;
        p.c += MR * s->c_stride;
    }
    NBL_UNROLL
    for (size_t rows = 1; rows < MR; rows++)
        if (left == rows)
            tiles_across(s, &p, rows, lines);
}

NBL_INLINE size_t count_passes(const nbl_int8_strip *s)
{
    const size_t vectors = s->width / LANES, rest = s->rows % MR;
    return s->rows / MR * nbl_ceil_div(vectors, tile_vectors(MR)) +
           (rest ? nbl_ceil_div(vectors, tile_vectors(rest)) : 0);
}

/* The strip goes in slices that stay in L1 while every row passes over them, and that meanwhile
 * prefetch the next slice at an even pace. */
static void multiply(const nbl_int8_strip *s)
{
    const size_t b_stride = QUAD * s->width, plane = nbl_round_up(QUAD * s->quads, NBL_LINE);
    const size_t passes = count_passes(s), pace = nbl_ceil_div(b_stride, passes);
    const size_t slices =
        passes == 1 ? 1 : nbl_ceil_div(s->quads * b_stride, nbl_cache_size(1) / 2);
    const size_t slice = nbl_ceil_div(s->quads, slices);
    for (size_t q = 0; q < s->quads; q += slice) {
        const int8_t *const b = s->b + q * b_stride;
        const pass p = {.a = s->a + QUAD * q,
                        .row_start = s->a + PLANES * plane,
                        .b = b,
                        .c = s->c,
                        .start = q == 0 ? s->start : NULL,
                        .quads = nbl_min(slice, s->quads - q),
                        .plane = plane,
                        .first = q == 0,
                        .ahead = passes == 1            ? (uintptr_t)b + AHEAD
                                 : q + slice < s->quads ? (uintptr_t)b + slice * b_stride
                                                        : s->next,
                        .pace = pace};
        if (pace > NBL_LINE)
            tiles_down(s, p, 4);
        else
            tiles_down(s, p, 1);
    }
}

#endif
