/* Walks a strip in tiles. Needs what the bodies that it includes do, and
 *
 *   MR, ACCUMULATORS         the tallest tile, and how many accumulators a tile may have
 *   vu32 total(accumulator)  the sums it holds; all-zero bits hold zero
 *
 * and, after it, sum_tile.
 */
#ifndef NBL_INT8_BODY_H
#define NBL_INT8_BODY_H

#include "micro/int8/int8_lines_body.h"
#include "micro/int8/int8_prepare_body.h"
#include "micro/int8/int8_sums_body.h"

/* How a pass fetches B. */
typedef enum fetching {
    STREAMING, /* it is the only pass, so memory sets the speed */
    FEW_PASSES,
    MANY_PASSES /* a line with each quad is enough to bring in the next slice */
} fetching;

/* One pass of a tile down a slice of the strip. */
typedef struct pass {
    const char *a, *row_start;
    const int8_t *b;
    char *c;
    size_t row, column, quads, plane;
    bool first; /* slice, which brings in the start values */
    uintptr_t ahead;
    size_t pace; /* how far `ahead` moves with each quad */
} pass;

/* A small tile would wait for its own sums, so it may spread its quads over two sets of them. */
NBL_INLINE size_t sets_of_sums(size_t count) { return 4 * count <= ACCUMULATORS ? 2 : 1; }

/* Adds the pass's products to sets of rows x vectors sums, and moves `ahead` on. */
NBL_INLINE void sum_tile(accumulator *sums, size_t rows, size_t vectors, const nbl_int8_strip *s,
                         pass *p, fetching how);

NBL_INLINE uintptr_t look_ahead(uintptr_t ahead, size_t pace, size_t vectors, fetching how)
{
    const size_t lines = how == MANY_PASSES ? 1 : vectors * VECTOR_BYTES / NBL_LINE;
    NBL_UNROLL
    for (size_t line = 0; line < lines; line++)
        prefetch(ahead + line * NBL_LINE);
    return ahead + pace;
}

NBL_INLINE vu32 tile_total(const accumulator *sums, size_t count, size_t at)
{
    return sets_of_sums(count) > 1 ? total(sums[at]) + total(sums[count + at]) : total(sums[at]);
}

/* `scaled` should be a constant. */
NBL_INLINE void store_tile(const accumulator *sums, size_t rows, size_t vectors,
                           const nbl_int8_strip *s, const pass *p, bool scaled)
{
    const bool accumulate = s->accumulate || !p->first;
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++) {
        char *const c = p->c + i * s->c_stride;
        vu32 row[WIDEST];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            row[v] = tile_total(sums, rows * vectors, i * vectors + v);
        if (PLANES > 1 && p->first) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += broadcast_u32(p->row_start + i * s->a_stride);
        }
        if (s->start && p->first) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += load_u32(s->start + p->column + v * LANES);
        }
        if (scaled) {
            const float row_scale = s->row_scales[p->row + i];
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const vf32 term =
                    to_f32((vs32)row[v]) * load_f32(s->column_scales + p->column + v * LANES);
                row[v] = (vu32)((accumulate ? load_f32(c + v * VECTOR_BYTES) : (vf32){0}) +
                                term * row_scale);
            }
        } else if (accumulate) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] += load_u32(c + v * VECTOR_BYTES);
        }
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            store_u32(c + v * VECTOR_BYTES, row[v]);
    }
}

NBL_INLINE void move_down(const nbl_int8_strip *s, pass *p, size_t rows)
{
    p->a += rows * s->a_stride;
    p->row_start += rows * s->a_stride;
    p->c += rows * s->c_stride;
    p->row += rows;
}

/* `count` tiles, one below the other. */
NBL_INLINE void tiles(size_t count, size_t rows, size_t vectors, const nbl_int8_strip *s, pass *p,
                      fetching how)
{
    pass t = *p;
    for (; count; count--) {
        accumulator sums[ACCUMULATORS];
        NBL_UNROLL
        for (size_t i = 0; i < sets_of_sums(rows * vectors) * rows * vectors; i++)
            sums[i] = (accumulator){0};
        sum_tile(sums, rows, vectors, s, &t, how);
        if (s->row_scales)
            store_tile(sums, rows, vectors, s, &t, true);
        else
            store_tile(sums, rows, vectors, s, &t, false);
        move_down(s, &t, rows);
    }
    p->ahead = t.ahead;
}

/* The widest tile that this many rows leave registers for. */
NBL_INLINE size_t tile_vectors(size_t rows)
{
    const bool spills = rows * (WIDEST / 2 + 1) + 1 >= REGISTERS; /* with its quads and B */
    return rows * WIDEST <= ACCUMULATORS                  ? WIDEST
           : rows * WIDEST / 2 <= ACCUMULATORS && !spills ? WIDEST / 2
                                                          : NARROWEST;
}

NBL_INLINE void tiles_across(size_t count, size_t rows, const nbl_int8_strip *s, pass *p,
                             fetching how)
{
    const size_t widest = tile_vectors(rows);
    pass t = *p;
    for (size_t left = s->width / LANES, vectors; left; left -= vectors) {
        if (left >= widest)
            tiles(count, rows, vectors = widest, s, &t, how);
        else if (widest == WIDEST && left >= WIDEST / 2)
            tiles(count, rows, vectors = WIDEST / 2, s, &t, how);
        else
            tiles(count, rows, vectors = NARROWEST, s, &t, how);
        t.b += vectors * VECTOR_BYTES;
        t.c += vectors * VECTOR_BYTES;
        t.column += vectors * LANES;
    }
    p->ahead = t.ahead;
}

NBL_INLINE void tiles_down(const nbl_int8_strip *s, pass p, fetching how)
{
    if (s->rows >= MR)
        tiles_across(s->rows / MR, MR, s, &p, how);
    move_down(s, &p, s->rows - s->rows % MR);
    NBL_UNROLL
    for (size_t rows = 1; rows < MR; rows++)
        if (s->rows % MR == rows)
            tiles_across(1, rows, s, &p, how);
}

/* Apart, so that each has the registers to itself. */
NBL_NOINLINE void stream(const nbl_int8_strip *restrict s, const pass *p)
{
    tiles_down(s, *p, STREAMING);
}
NBL_NOINLINE void few_passes(const nbl_int8_strip *restrict s, const pass *p)
{
    tiles_down(s, *p, FEW_PASSES);
}
NBL_NOINLINE void many_passes(const nbl_int8_strip *restrict s, const pass *p)
{
    tiles_down(s, *p, MANY_PASSES);
}

NBL_INLINE size_t count_passes(const nbl_int8_strip *s)
{
    const size_t vectors = s->width / LANES, rest = s->rows % MR;
    return s->rows / MR * nbl_ceil_div(vectors, tile_vectors(MR)) +
           (rest ? nbl_ceil_div(vectors, tile_vectors(rest)) : 0);
}

/* A short, wide last tile would wait for its loads, so it takes rows from the one before. */
NBL_INLINE void pass_down(const nbl_int8_strip *s, pass p, size_t passes)
{
    void (*const run)(const nbl_int8_strip *, const pass *) = passes < 4 ? few_passes : many_passes;
    const size_t rest = s->rows % MR, last = MR / 2 + 1;
    if (tile_vectors(MR) < WIDEST || s->width < NBL_INT8_STRIP || s->rows < MR || rest == 0 ||
        2 * rest >= MR) {
        run(s, &p);
        return;
    }
    nbl_int8_strip part = *s;
    part.rows = s->rows - last;
    run(&part, &p);
    move_down(s, &p, part.rows);
    p.ahead += (passes - 1) * p.quads * p.pace;
    part.rows = last;
    run(&part, &p);
}

/* The strip goes in slices that stay in L1 while every row passes over them, and that meanwhile
 * prefetch the next slice at an even pace. */
static void multiply(const nbl_int8_strip *s)
{
    const size_t b_stride = QUAD * s->width, plane = nbl_round_up(QUAD * s->quads, NBL_LINE);
    /* In bytes. The hardware never finds the streams of a shorter one. */
    enum { LONG_STRIP = 16 << 10, AHEAD = 4 << 10 };
    const size_t passes = count_passes(s);
    pass p = {s->a,    s->a + PLANES * plane,         s->b, s->c, 0, 0, s->quads, plane, true,
              s->next, nbl_ceil_div(b_stride, passes)};
    if (passes == 1 && s->quads * b_stride >= LONG_STRIP) {
        p.ahead = (uintptr_t)s->b + AHEAD;
        (nbl_cpu_has(NBL_ONE_STREAM) ? few_passes : stream)(s, &p);
        return;
    }
    /* With few passes, the next slice arrives before this one is done with. */
    const size_t room = nbl_cache_size(1) * (passes < 8 ? 3 : 6) / 8;
    const size_t slices = s->row_scales ? 1 : nbl_ceil_div(s->quads * b_stride, room);
    const size_t slice = nbl_round_up(nbl_ceil_div(s->quads, slices), 4);
    for (size_t q = 0; q < s->quads; q += slice) {
        p.a = s->a + QUAD * q;
        p.b = s->b + q * b_stride;
        p.quads = nbl_min(slice, s->quads - q);
        p.ahead = q + slice < s->quads ? (uintptr_t)p.b + slice * b_stride : s->next;
        pass_down(s, p, passes);
        p.first = false;
    }
}

/* The last arguments are `in_place`. */
#define INT8_KERNEL(name, needs, min_m, a_type, products_per_ns, ...)                              \
    {                                                                                              \
        {name, needs, min_m}, MR, PLANES, a_type, true, products_per_ns, prepare, multiply,        \
            {NBL_INT8_PACK_STRIP, sum_columns}, dot_lines,                                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

#endif
