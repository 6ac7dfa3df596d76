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
    bool adds;         /* to C */
    const vf32 *strip; /* B, if it was copied */
    const nbl_head_product *product;
    size_t column; /* of B in place */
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
            fetch_values(t->product->ahead + nbl_bytes_of(type, t->column) +
                             k * t->product->ahead_stride,
                         vectors, type);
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

NBL_INLINE void multiply_strip_of(tile t, nbl_rect part, size_t vectors)
{
    const nbl_head_product *const p = t.product;
    const size_t start = nbl_bytes_of(p->b.type, part.column);
    const size_t end = nbl_bytes_of(p->b.type, nbl_round_up(part.column + part.columns, BLOCK));
    const bool fetches_a = p->a_goes_on && part.column == 0;
    const size_t share = nbl_ceil_div(part.rows, nbl_ceil_div(p->rows, MR));
    for (size_t rows = p->rows, j = 0; rows;
         rows -= MR, t.a += MR * t.a_stride, t.c += MR * t.c_stride) {
        for (const size_t last = nbl_min(j + share, part.rows); j < last; j++)
            for (size_t i = start; i < end; i += NBL_LINE)
                prefetch(p->ahead + (part.row + j) * p->ahead_stride + i);
        for (size_t i = 0; fetches_a && i < MR; i++)
            for (size_t k = TILE; k < 2 * TILE; k += NBL_LINE / sizeof(float))
                prefetch((uintptr_t)t.a + (i * t.a_stride + k) * sizeof(float));
        if (rows >= MR) {
            multiply_tile(&t, MR, vectors, NBL_F32, false);
            continue;
        }
        NBL_UNROLL
        for (size_t rest = 1; rest < MR; rest++)
            if (rows == rest)
                multiply_tile(&t, rest, vectors, NBL_F32, false);
        return;
    }
}

/* All rows of A by the copy of part of B. The next product's part is prefetched between tiles. */
NBL_NOINLINE void multiply_strip(const tile *t, nbl_rect part, size_t vectors)
{
    if (vectors == STRIP_VECTORS)
        multiply_strip_of(*t, part, STRIP_VECTORS);
    else if (vectors == 2)
        multiply_strip_of(*t, part, 2);
    else
        multiply_strip_of(*t, part, 1);
}

/* ---- C += A B ---- */

NBL_INLINE void add_few(const nbl_head_product *p, size_t rows, nbl_type type)
{
    const size_t most = rows <= 2 ? MOST_VECTORS : STRIP_VECTORS;
    tile t = {p->a, NULL, p->a_stride, p->c_stride, p->count, true, .product = p};
    for (size_t vectors; t.column < p->b.width; t.column += vectors * LANES) {
        vectors = next_strip(p->b.width - t.column, most);
        t.c = p->c + t.column;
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
    tile t = {p->a, NULL, p->a_stride, p->c_stride, p->count, true, strip, p, 0};
    for (size_t column = 0, vectors; column < p->b.width; column += vectors * LANES) {
        vectors = next_strip(p->b.width - column, STRIP_VECTORS);
        const nbl_rect part = {0, column, p->count, nbl_min(vectors * LANES, p->b.width - column)};
        copy_rows(p, part, (float *)strip, vectors * LANES);
        t.c = p->c + column;
        multiply_strip(&t, part, vectors);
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
            const vf32 a = sums[i], b = sums[nbl_min(i + 1, left - 1)];
            sums[i / 2] = round < 2 ? add_pairs(a, b) : add_fours(a, b);
        }
    }
}

NBL_INLINE void dot_vectors(const float *const *query, size_t rows, size_t column,
                            const char *const *key, size_t keys, size_t vectors, nbl_type type,
                            vf32 *sums)
{
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        vf32 x[FEW];
        NBL_UNROLL
        for (size_t i = 0; i < rows; i++) {
            x[i] = load_f32(query[i] + column + v * LANES);
            PIN(x[i]);
        }
        NBL_UNROLL
        for (size_t n = 0; n < keys; n++) {
            const vf32 values = values_at(key[n], 0, v, vectors, type);
            NBL_UNROLL
            for (size_t i = 0; i < rows; i++)
                sums[i * keys + n] = add_product(sums[i * keys + n], values, x[i]);
        }
    }
}

NBL_INLINE void dot_few(const nbl_head_product *p, size_t rows, nbl_type type)
{
    const size_t keys = rows <= 2 ? MOST_VECTORS : STRIP_VECTORS, width = p->b.width;
    const float *query[FEW];
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++)
        query[i] = p->a + i * p->a_stride;
    for (size_t j = 0; j < p->count; j += keys) {
        const char *key[MOST_VECTORS];
        vf32 sums[FEW * MOST_VECTORS];
        NBL_UNROLL
        for (size_t n = 0; n < keys; n++)
            key[n] = row_of(p, j + n);
        NBL_UNROLL
        for (size_t i = 0; i < rows * keys; i++)
            sums[i] = (vf32){0};
        uintptr_t ahead = p->ahead + j * p->ahead_stride;
        size_t column = 0;
        for (; column + BLOCK <= width; column += BLOCK, ahead += nbl_bytes_of(type, BLOCK)) {
            dot_vectors(query, rows, column, key, keys, BLOCK_VECTORS, type, sums);
            NBL_UNROLL
            for (size_t n = 0; n < keys; n++) {
                fetch_values(ahead + n * p->ahead_stride, BLOCK_VECTORS, type);
                key[n] += nbl_bytes_of(type, BLOCK);
            }
        }
        for (; !nbl_is_blocks(type) && column < width; column += LANES) {
            dot_vectors(query, rows, column, key, keys, 1, type, sums);
            NBL_UNROLL
            for (size_t n = 0; n < keys; n++) {
                prefetch(ahead + n * p->ahead_stride);
                key[n] += nbl_bytes_of(type, LANES);
            }
        }
        fold(sums, rows * keys);
        float scores[FEW * MOST_VECTORS];
        NBL_UNROLL
        for (size_t i = 0; i < rows * keys; i += LANES)
            store_f32(scores + i, sums[i / LANES]);
        NBL_UNROLL
        for (size_t i = 0; i < rows; i++)
            memcpy(p->c + i * p->c_stride + j, scores + i * keys, keys * sizeof(float));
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
    tile t = {.a_stride = p->a_stride, .c_stride = p->c_stride, .strip = strip, .product = p};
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
            multiply_strip(&t,
                           (nbl_rect){j, column, nbl_min(vectors * LANES, p->count - j), t.depth},
                           vectors);
        }
    }
}

/* ---- Either ---- */

/* Each form is a function of its own: in one large function, gcc allocates registers badly. */
#define ONE_FORM(function, rows, type)                                                             \
    static void function##_##rows##_##type(const nbl_head_product *p)                              \
    {                                                                                              \
        function(p, rows, NBL_##type);                                                             \
    }
#define NAME_OF_FORM(function, rows, type) [NBL_##type][(rows)-1] = function##_##rows##_##type,
#define FOR_ROWS(X, function, type)                                                                \
    X(function, 1, type) X(function, 2, type) X(function, 3, type) X(function, 4, type)
#define FOR_FORMS(X, function)                                                                     \
    FOR_ROWS(X, function, F32)                                                                     \
    FOR_ROWS(X, function, F16)                                                                     \
    FOR_ROWS(X, function, BF16) FOR_ROWS(X, function, Q8_0) FOR_ROWS(X, function, Q4_0)

FOR_FORMS(ONE_FORM, dot_few)
FOR_FORMS(ONE_FORM, add_few)

typedef void few_rows(const nbl_head_product *p);

/* If what is to be prefetched is one range, each set of rows takes a share of it. */
static void multiply_in_place(const nbl_head_product *product, few_rows *const forms[FEW])
{
    nbl_head_product p = *product;
    const bool shares = p.ahead_stride == (ptrdiff_t)nbl_bytes_of(p.b.type, p.b.width);
    if (shares)
        p.ahead_stride /= (ptrdiff_t)nbl_ceil_div(p.rows, FEW);
    for (size_t left = p.rows; left; left -= p.rows) {
        p.rows = nbl_even_piece(left, FEW, 1);
        forms[p.rows - 1](&p);
        p.a += p.rows * p.a_stride;
        p.c += p.rows * p.c_stride;
        p.ahead += shares ? p.count * p.ahead_stride : 0;
    }
}

static void dot_rows(const nbl_head_product *p)
{
    static few_rows *const forms[][FEW] = {FOR_FORMS(NAME_OF_FORM, dot_few)};
    p->in_place ? multiply_in_place(p, forms[p->b.type]) : dot_copied(p);
}

static void add_rows(const nbl_head_product *p)
{
    static few_rows *const forms[][FEW] = {FOR_FORMS(NAME_OF_FORM, add_few)};
    p->in_place ? multiply_in_place(p, forms[p->b.type]) : add_copied(p);
}

#endif
