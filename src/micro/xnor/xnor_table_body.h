/* The XNOR kernel that looks distances up, for two rows at once. Needs xnor_count_body.h with
 * counts kept by the byte, and
 *
 *   vu8 load_table(from)           16 bytes, as lookup() wants them
 *   vu8 lookup(table, vu8 nibbles)
 *   BYTE_SHIFTS                    true if a shift of bytes costs no more than one of 16-bit lanes
 *
 * A panel of B is spread out to a nibble a byte, with a column in each byte of a vector. A nibble
 * of A chooses a table, and one look-up compares it with all those columns.
 *
 * Two nibbles are a distance d of 0 to 4 apart, but d is odd exactly when just one of them has odd
 * parity. So the tables hold
 *
 *     f = (d + parity(a) - parity(b)) / 2,   which is 0, 1 or 2,
 *
 * and parities are summed separately, once for each row and column. Being so small, the f of two
 * rows share a byte, and six are added before the halves must be parted. That is 14 operations for
 * 48 products in every byte, where counting takes 18 with an instruction for it and 39 without.
 *
 * A tile is 2 rows by 128 columns, and three registers for each vector of them. Sums are 4 bits
 * wide for 6 nibbles (at most 12), 8 for a slice (240) and 16 for a call (32768).
 */
#ifndef NBL_XNOR_TABLE_BODY_H
#define NBL_XNOR_TABLE_BODY_H

#include "base/shuffle.h"

enum {
    PANEL_VECTORS = NBL_XNOR_PANEL / VECTOR_BYTES,
    GROUP = 3, /* bytes of A, and so 6 nibbles */
    SLICE = 15 /* words */
};

/* Sums for the even and the odd bytes of each vector. */
typedef struct wide_row {
    vu16 v[PANEL_VECTORS][2];
} wide_row;

typedef struct row_state {
    wide_row sums;
    vu32 start;
} row_state;

typedef struct workspace {
    u8x16 tables[256];
    vu8 panel[8 * SLICE][PANEL_VECTORS];
    wide_row column_parities;
    vu32 starts[4 * PANEL_VECTORS];
    row_state rows[];
} workspace;

static const u8x16 nibble_parities = {0, 1, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0};

NBL_INLINE vu8 odd_nibbles(vu8 bytes)
{
    const vu8 table = load_table(&nibble_parities);
    return lookup(table, bytes & 15) + lookup(table, bytes >> 4);
}

NBL_INLINE void build_tables(u8x16 *tables)
{
    static const u8x16 nibbles = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    u8x16 single[16];
    for (uint8_t a = 0; a < 16; a++) {
        const vu32 distances = tally((vu32){0}, (vu32)(load_table(&nibbles) ^ a));
        single[a] = (load_16(&distances) + nibble_parities[a] - nibble_parities) >> 1;
    }
    for (size_t high = 0; high < 16; high++) {
        NBL_UNROLL
        for (size_t low = 0; low < 16; low++)
            tables[16 * high + low] = single[low] | single[high] << 4;
    }
}

/* Exchanges the bits of y under `mask` with those `distance` higher in x. */
NBL_INLINE void swap_fields(vu32 *x, vu32 *y, unsigned distance, uint32_t mask)
{
    const vu32 differ = (*x >> distance ^ *y) & mask;
    *x ^= differ << distance;
    *y ^= differ;
}

/* Turns two rows into indices of tables: the first for their low nibbles, the second for their
 * high ones. */
NBL_INLINE void pair_rows(char *a, size_t stride, size_t depth, row_state *rows)
{
    vu32 parities = {0}; /* one row's in each half of a lane */
    for (size_t p = 0; 8 * p < depth; p += VECTOR_BYTES) {
        vu32 x = load_u32(a + p), y = load_u32(a + stride + p);
        parities += total((vu32)odd_nibbles((vu8)x)) + (total((vu32)odd_nibbles((vu8)y)) << 16);
        swap_fields(&x, &y, 4, 0x0f0f0f0f);
        store_u32(a + p, x);
        store_u32(a + stride + p, y);
    }
    const uint32_t both = sum_lanes(parities);
    rows[0].start = splat_u32(2 * (both & 0xffff));
    rows[1].start = splat_u32(2 * (both >> 16));
}

NBL_INLINE void widen_into(wide_row *row, size_t v, vu8 bytes, bool first)
{
    const vu16 even = (vu16)bytes & 0xff, odd = (vu16)bytes >> 8;
    row->v[v][0] = first ? even : row->v[v][0] + even;
    row->v[v][1] = first ? odd : row->v[v][1] + odd;
}

/* The sums for the q-th LANES columns of vector v. */
NBL_INLINE vu32 lanes_of(const wide_row *row, size_t v, size_t q)
{
    const vu32 two = (vu32)row->v[v][q % 2];
    return q < 2 ? two & 0xffff : two >> 16;
}

/* Fills the panel from a slice of B, and prefetches what lies `ahead` of it. Byte q of each lane
 * comes from the q-th of four vectors of B; past the last column, the last vector stands in. */
static void spread_slice(workspace *w, const char *b, size_t b_stride, size_t columns, size_t words,
                         size_t ahead, bool first)
{
    for (size_t v = 0; v * VECTOR_BYTES < columns; v++) {
        const char *from[4];
        NBL_UNROLL
        for (size_t q = 0; q < 4; q++)
            from[q] = b + vector_offset(nbl_min(4 * v + q, (columns - 1) / LANES), b_stride);
        vu8 parities = {0};
        for (size_t word = 0; word < words; word++) {
            vu32 x[4];
            NBL_UNROLL
            for (size_t q = 0; q < 4; q++) {
                x[q] = load_u32(from[q] + word * NBL_LINE);
                if (q % STRIP_VECTORS == 0)
                    prefetch((uintptr_t)from[q] + word * NBL_LINE + ahead);
            }
            swap_fields(&x[0], &x[2], 16, 0x0000ffff);
            swap_fields(&x[1], &x[3], 16, 0x0000ffff);
            swap_fields(&x[0], &x[1], 8, 0x00ff00ff);
            swap_fields(&x[2], &x[3], 8, 0x00ff00ff);
            NBL_UNROLL
            for (size_t byte = 0; byte < 4; byte++) {
                w->panel[8 * word + 2 * byte][v] = (vu8)x[byte] & 15;
                w->panel[8 * word + 2 * byte + 1][v] = (vu8)x[byte] >> 4;
                parities += odd_nibbles((vu8)x[byte]);
            }
        }
        for (size_t nibble = 8 * words; nibble % (2 * GROUP); nibble++)
            w->panel[nibble][v] = (vu8){0};
        widen_into(&w->column_parities, v, parities, first);
    }
}

/* `mixed` gathers low + 16 high, modulo 256, and `high` the same bytes shifted down. A shift of
 * 16-bit lanes drags in the next byte's low half, which is taken out again at the end. */
NBL_INLINE void table_tile(const workspace *w, const uint8_t *a, size_t a_stride, size_t bytes,
                           size_t vectors, bool first, row_state *rows)
{
    vu8 mixed[PANEL_VECTORS], high[PANEL_VECTORS];
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++)
        mixed[v] = high[v] = (vu8){0};

    const vu8 *b = w->panel[0];
    for (const uint8_t *const end = a + bytes; a < end; a += GROUP) {
        vu8 sums[PANEL_VECTORS];
        NBL_UNROLL
        for (size_t nibble = 0; nibble < 2 * GROUP; nibble++, b += PANEL_VECTORS) {
            const vu8 table = load_table(&w->tables[a[nibble % 2 * a_stride + nibble / 2]]);
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++) {
                sums[v] = nibble ? sums[v] + lookup(table, b[v]) : lookup(table, b[v]);
                PIN(sums[v]);
            }
        }
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            mixed[v] += sums[v];
            high[v] += BYTE_SHIFTS ? sums[v] >> 4 : (vu8)((vu16)sums[v] >> 4);
        }
    }

    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        if (!BYTE_SHIFTS)
            high[v] -= (vu8)((vu16)mixed[v] >> 4 & 0xf0);
        widen_into(&rows[0].sums, v, mixed[v] - (high[v] << 4), first);
        widen_into(&rows[1].sums, v, high[v], first);
    }
}

/* The product is depth - 2 d, and d is 2 f - parity(a) + parity(b). */
NBL_INLINE void put_row(const workspace *w, const row_state *row, char *c, size_t columns,
                        bool accumulate)
{
    for (size_t v = 0; v * VECTOR_BYTES < columns; v++) {
        vu32 sums[4];
        NBL_UNROLL
        for (size_t q = 0; q < 4; q++)
            sums[q] = w->starts[4 * v + q] + row->start - 4 * lanes_of(&row->sums, v, q);
        put_sums(c + v * sizeof sums, columns - v * VECTOR_BYTES, accumulate, sums, 4);
    }
}

NBL_NOINLINE void put_pair(const nbl_xnor_task *t, size_t i)
{
    const workspace *const w = (const workspace *)t->scratch;
    for (const size_t end = nbl_min(i + 2, t->rows); i < end; i++)
        if (t->columns == NBL_XNOR_PANEL && !t->accumulate)
            put_row(w, &w->rows[i], t->c + i * t->c_stride, NBL_XNOR_PANEL, false);
        else
            put_row(w, &w->rows[i], t->c + i * t->c_stride, t->columns, t->accumulate);
}

/* t is one panel wide. */
static void table_panel(const nbl_xnor_task *t)
{
    workspace *const w = (workspace *)t->scratch;
    const size_t words = nbl_xnor_words(t->depth), vectors = nbl_ceil_div(t->columns, VECTOR_BYTES);
    const size_t slice = nbl_round_up(nbl_ceil_div(words, nbl_ceil_div(words, SLICE)), GROUP);
    const size_t next_panel = NBL_XNOR_PANEL / NBL_XNOR_STRIP * t->b_stride;
    for (size_t word = 0; word < words; word += slice) {
        const size_t length = nbl_min(slice, words - word);
        const bool first = word == 0, last = word + length == words;
        spread_slice(w, t->b + word * NBL_LINE, t->b_stride, t->columns, length,
                     last ? next_panel - word * NBL_LINE : slice * NBL_LINE, first);
        for (size_t at = 0; last && at < 4 * vectors; at++)
            w->starts[at] = (uint32_t)t->depth - 2 * lanes_of(&w->column_parities, at / 4, at % 4);
        for (size_t i = 0; i < t->rows; i += 2) {
            const uint8_t *const a = (const uint8_t *)t->a + i * t->a_stride + 4 * word;
            NBL_UNROLL
            for (size_t width = 1; width <= PANEL_VECTORS; width++)
                if (width == vectors)
                    table_tile(w, a, t->a_stride, 4 * length, width, first, &w->rows[i]);
            if (last)
                put_pair(t, i);
        }
    }
}

static void look_up(const nbl_xnor_task *task)
{
    workspace *const w = (workspace *)task->scratch;
    build_tables(w->tables);
    for (size_t i = 0; i < task->rows; i += 2)
        pair_rows(task->a + i * task->a_stride, task->a_stride, task->depth, &w->rows[i]);
    for (size_t j = 0; j < task->columns; j += NBL_XNOR_PANEL) {
        nbl_xnor_task t = *task;
        t.columns = nbl_min(NBL_XNOR_PANEL, t.columns - j);
        t.b += j / NBL_XNOR_STRIP * t.b_stride;
        t.c += 4 * j;
        table_panel(&t);
    }
}

#define TABLE_KERNEL(name, needs, min_m, products_per_ns)                                          \
    {                                                                                              \
        {name, needs, min_m}, 2, products_per_ns, sizeof(workspace), sizeof(row_state), look_up,   \
            pack, unpack                                                                           \
    }

#endif
