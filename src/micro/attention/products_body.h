/* The two products of attention, in f32.
 *
 * Both broadcast A against vectors of B in one register tile, of up to 6 rows by 4 vectors, or by 2
 * with 16 registers. Many rows of A share a copy of B, a strip at a time, which for the scores is
 * transposed. A few rows would not repay that. They read B in place, and their scores are dot
 * products along the lanes. */
#ifndef NBL_ATTENTION_PRODUCTS_BODY_H
#define NBL_ATTENTION_PRODUCTS_BODY_H

#include "micro/attention/rows_body.h"

enum {
    MR = 6,
    FEW = 4, /* rows of A that share one reading of B in place */
    MOST_VECTORS = 4,
    STRIP_VECTORS = REGISTERS == 32 ? 4 : 2,
    SLICE = 128 /* of the width of K, so that a strip of it stays in the first level of cache */
};

typedef struct tile {
    const float *a;
    float *c;
    size_t a_stride, c_stride;
    size_t depth;
    bool adds;                       /* to C */
    const vf32 *strip;               /* B, if it was copied */
    const nbl_head_product *product; /* which has B otherwise */
    size_t column;                   /* of that B */
} tile;

NBL_INLINE void multiply_tile(const tile *t, size_t rows, size_t vectors, nbl_type type,
                              bool in_place)
{
    vf32 sums[MR * MOST_VECTORS];
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = (vf32){0};

    for (size_t k = 0; k < t->depth; k++) {
        vf32 values[MOST_VECTORS];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            values[v] = in_place ? values_at(row_of(t->product, k), t->column, v, vectors, type)
                                 : t->strip[k * vectors + v];
        if (in_place)
            fetch_ahead(t->product, k, nbl_bytes_of(type, t->column),
                        nbl_bytes_of(type, nbl_max(vectors * LANES, BLOCK)));
        NBL_UNROLL
        for (size_t i = 0; i < rows; i++) {
            const vf32 x = splat_f32(t->a[i * t->a_stride + k]);
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[i * vectors + v] = add_product(sums[i * vectors + v], x, values[v]);
        }
    }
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

NBL_INLINE void multiply_strip_of(tile t, size_t rows, size_t vectors)
{
    for (; rows >= MR; rows -= MR, t.a += MR * t.a_stride, t.c += MR * t.c_stride)
        multiply_tile(&t, MR, vectors, NBL_F32, false);
    NBL_UNROLL
    for (size_t rest = 1; rest < MR; rest++)
        if (rows == rest)
            multiply_tile(&t, rest, vectors, NBL_F32, false);
}

/* All rows of A by a copied strip. */
NBL_NOINLINE void multiply_strip(const tile *t, size_t rows, size_t vectors)
{
    if (vectors == STRIP_VECTORS)
        multiply_strip_of(*t, rows, STRIP_VECTORS);
    else if (vectors == 2)
        multiply_strip_of(*t, rows, 2);
    else
        multiply_strip_of(*t, rows, 1);
}

/* ---- C += A B ---- */

NBL_INLINE void add_few(const nbl_head_product *p, size_t row, size_t rows, nbl_type type)
{
    const size_t most = rows <= 2 ? MOST_VECTORS : STRIP_VECTORS;
    tile t = {
        p->a + row * p->a_stride, NULL, p->a_stride, p->c_stride, p->count, true, .product = p};
    for (size_t vectors; t.column < p->b.width; t.column += vectors * LANES) {
        vectors = next_strip(p->b.width - t.column, most);
        t.c = p->c + row * p->c_stride + t.column;
        if (vectors == most)
            multiply_tile(&t, rows, most, type, true);
        else if (vectors == 2 || nbl_is_blocks(type))
            multiply_tile(&t, rows, 2, type, true);
        else
            multiply_tile(&t, rows, 1, type, true);
    }
}

NBL_NOINLINE void add_copied(const nbl_head_product *p)
{
    vf32 strip[TILE * STRIP_VECTORS];
    tile t = {p->a, NULL, p->a_stride, p->c_stride, p->count, true, .strip = strip};
    for (size_t column = 0, vectors; column < p->b.width; column += vectors * LANES) {
        vectors = next_strip(p->b.width - column, STRIP_VECTORS);
        copy_rows(p, (nbl_rect){0, column, p->count, nbl_min(vectors * LANES, p->b.width - column)},
                  (float *)strip, vectors * LANES);
        t.c = p->c + column;
        multiply_strip(&t, p->rows, vectors);
    }
}

/* ---- C = A B' ---- */

/* Adds up the lanes of each of `count` vectors, and leaves those sums side by side at the start. */
NBL_INLINE void fold(vf32 *sums, size_t count)
{
    NBL_UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        const size_t left = nbl_ceil_div(count, (size_t)1 << round);
        NBL_UNROLL
        for (size_t i = 0; i < left; i += 2) {
            const vu32 a = (vu32)sums[i], b = (vu32)sums[nbl_min(i + 1, left - 1)];
            sums[i / 2] = (vf32)take_even(a, b) + (vf32)take_odd(a, b);
        }
    }
}

NBL_INLINE void dot_few(const nbl_head_product *p, size_t row, size_t rows, nbl_type type)
{
    const size_t keys = rows <= 2 ? MOST_VECTORS : STRIP_VECTORS;
    const size_t vectors = nbl_is_blocks(type) ? BLOCK_VECTORS : 1;
    const nbl_head_product in = *p;
    const float *const a = in.a + row * in.a_stride;
    for (size_t j = 0; j < in.count; j += keys) {
        const char *key[MOST_VECTORS];
        vf32 sums[FEW * MOST_VECTORS];
        NBL_UNROLL
        for (size_t n = 0; n < keys; n++) {
            key[n] = row_of(&in, nbl_min(j + n, in.count - 1));
            fetch_ahead(&in, nbl_min(j + n, in.count - 1), 0, nbl_bytes_of(type, in.b.width));
        }
        NBL_UNROLL
        for (size_t i = 0; i < rows * keys; i++)
            sums[i] = (vf32){0};
        for (size_t column = 0; column < in.b.width; column += vectors * LANES) {
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++) {
                NBL_UNROLL
                for (size_t n = 0; n < keys; n++) {
                    const vf32 values = values_at(key[n], column, v, vectors, type);
                    NBL_UNROLL
                    for (size_t i = 0; i < rows; i++)
                        sums[i * keys + n] =
                            add_product(sums[i * keys + n], values,
                                        load_f32(a + i * in.a_stride + column + v * LANES));
                }
            }
        }
        fold(sums, rows * keys);
        float scores[FEW * MOST_VECTORS];
        NBL_UNROLL
        for (size_t i = 0; i < rows * keys; i += LANES)
            store_f32(scores + i, sums[i / LANES]);
        NBL_UNROLL
        for (size_t i = 0; i < rows; i++)
            memcpy(in.c + (row + i) * in.c_stride + j, scores + i * keys, keys * sizeof(float));
    }
}

/* Transposes LANES rows of LANES floats. Each round is a perfect shuffle. */
NBL_INLINE void transpose_square(const float *from, size_t from_stride, vf32 *to, size_t to_stride)
{
    vu32 v[LANES], mixed[LANES];
    NBL_UNROLL
    for (size_t i = 0; i < LANES; i++)
        v[i] = load_u32(from + i * from_stride);
    NBL_UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        NBL_UNROLL
        for (size_t i = 0; i < LANES / 2; i++) {
            mixed[i] = take_even(v[2 * i], v[2 * i + 1]);
            mixed[i + LANES / 2] = take_odd(v[2 * i], v[2 * i + 1]);
        }
        NBL_UNROLL
        for (size_t i = 0; i < LANES; i++)
            v[i] = mixed[i];
    }
    NBL_UNROLL
    for (size_t i = 0; i < LANES; i++)
        to[i * to_stride] = (vf32)v[i];
}

NBL_NOINLINE void dot_copied(const nbl_head_product *p)
{
    vf32 strip[SLICE * STRIP_VECTORS];
    _Alignas(NBL_LINE) float keys[LANES * SLICE];
    tile t = {.a_stride = p->a_stride, .c_stride = p->c_stride, .strip = strip};
    for (size_t j = 0, vectors; j < p->count; j += vectors * LANES) {
        vectors = next_strip(p->count - j, STRIP_VECTORS);
        for (size_t column = 0; column < p->b.width; column += SLICE) {
            t.depth = nbl_min(SLICE, p->b.width - column);
            for (size_t v = 0; v < vectors; v++) {
                copy_rows(p, (nbl_rect){j + v * LANES, column, LANES, t.depth}, keys, SLICE);
                for (size_t k = 0; k < t.depth; k += LANES)
                    transpose_square(keys + k, SLICE, strip + k * vectors + v, vectors);
            }
            t.a = p->a + column;
            t.c = p->c + j;
            t.adds = column > 0;
            multiply_strip(&t, p->rows, vectors);
        }
    }
}

/* ---- Either ---- */

NBL_INLINE void multiply_in_place(const nbl_head_product *p, bool dots, nbl_type type)
{
    for (size_t row = 0, rows; row < p->rows; row += rows) {
        rows = nbl_even_piece(p->rows - row, FEW, 1);
        NBL_UNROLL
        for (size_t constant = 1; constant <= FEW; constant++)
            if (rows == constant)
                dots ? dot_few(p, row, constant, type) : add_few(p, row, constant, type);
    }
}

static void dot_rows(const nbl_head_product *p)
{
    p->in_place ? WITH_TYPE(p->b.type, multiply_in_place, p, true) : dot_copied(p);
}

static void add_rows(const nbl_head_product *p)
{
    p->in_place ? WITH_TYPE(p->b.type, multiply_in_place, p, false) : add_copied(p);
}

#endif
