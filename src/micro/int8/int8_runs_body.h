/* Multiplies tiles of A that int8_proof_body.h has prepared by a strip of B, in 16-bit runs. That
 * takes two operations for a vector of products where the other kernels without a dot product take
 * four. Needs a vector_<isa>.h.
 *
 * Two vectors of the strip's columns are copied into a panel that stays in L1 while every tile goes
 * by. A tile's 6 x 2 runs, the two vectors of B, a quad of A and a product fill AVX2's 16
 * registers, so its 32-bit totals live in memory.
 */
#ifndef NBL_INT8_RUNS_BODY_H
#define NBL_INT8_RUNS_BODY_H

#include "micro/int8/int8_runs_tile.h"

enum {
    PANEL_BYTES = 16 << 10, /* half of the smallest L1 */
    PANEL_STRIDE = TILE_VECTORS * VECTOR_BYTES,
    PANEL_QUADS = PANEL_BYTES / PANEL_STRIDE,
    DEEPEST = QUAD * PANEL_QUADS
};

typedef struct panel {
    vu8 quads[PANEL_QUADS][TILE_VECTORS]; /* b + B_OFFSET, padded with b = 0 to whole runs */
    size_t depth;                         /* in vectors of A */
    size_t column, vectors;               /* the part of the strip that it holds */
    bool summed;
    vu32 column_sums[TILE_VECTORS];
    uintptr_t ahead; /* in the next strip, which is prefetched meanwhile */
    size_t pace;     /* how far `ahead` moves with each quad */
} panel;

NBL_INLINE void fill_panel(panel *p, const nbl_int8_strip *s, size_t column)
{
    /* Where 16 columns are a single vector, a strip may end in half a panel. */
    p->vectors = (int)LANES < NBL_INT8_COLUMNS ? TILE_VECTORS
                                               : nbl_min(TILE_VECTORS, (s->width - column) / LANES);
    p->column = column;
    p->summed = false;
    const size_t quads = s->quads, stride = QUAD * s->width, last = (p->vectors - 1) * VECTOR_BYTES;
    const int8_t *b = s->b + QUAD * column;
    for (size_t q = 0; q < quads; q++, b += stride) {
        p->quads[q][0] = load_u8(b) ^ B_OFFSET;
        p->quads[q][1] = load_u8(b + last) ^ B_OFFSET;
    }
    for (size_t q = quads; q % LANES; q++)
        p->quads[q][0] = p->quads[q][1] = (vu8){0} + B_OFFSET;
}

/* The products of one quad with a vector of the panel, for a quad that cannot saturate. */
NBL_INLINE vu32 multiply_quad(run_quad a, vu8 b) { return widen_run(run_of(a, b)); }

NBL_NOINLINE void sum_panel(panel *p)
{
    static const char ones[QUAD] = {1, 1, 1, 1};
    vu32 sums[TILE_VECTORS] = {0};
    for (size_t first = 0; first < p->depth * LANES; first += LANES) {
        run_sum runs[TILE_VECTORS] = {start_run((vu32){0}), start_run((vu32){0})};
        NBL_UNROLL
        for (size_t q = 0; q < LANES; q++)
            add_quad_to_runs(runs, 1, TILE_VECTORS, ones, 0, p->quads[first + q]);
        NBL_UNROLL
        for (size_t v = 0; v < TILE_VECTORS; v++)
            sums[v] += widen_run(runs[v]) - QUAD * LANES * B_OFFSET;
    }
    memcpy(p->column_sums, sums, sizeof sums);
    p->summed = true;
}

/* x86 widens a run by multiplying it by ones. Given a constant, the compiler would keep them in a
 * register throughout, and AVX2 has none to spare. So they lie in memory, beside the sums. */
typedef struct tile_totals {
    vu32 sums[TILE_ROWS * TILE_VECTORS];
    vs16 ones;
} tile_totals;

NBL_INLINE void add_to_totals(tile_totals *totals, const run_sum *runs, size_t count)
{
    NBL_UNUSED const vs16 ones = totals->ones;
    NBL_UNROLL
    for (size_t i = 0; i < count; i++)
        totals->sums[i] +=
            REGISTERS > 16 ? widen_run(runs[i]) : dot_halves(run_halves(runs[i]), ones);
    __asm__ volatile("" : : "r"(totals) : "memory");
}

/* `rows` should be a constant. */
NBL_INLINE void add_bands(tile_totals *totals, size_t rows, const tile_header *tile, panel *p)
{
    const char *band = (const char *)(tile + 1);
    const size_t pace = p->pace;
    uintptr_t ahead = p->ahead;
    for (size_t first = 0; first < p->depth; first += tile->run_length) {
        const size_t bytes = nbl_min(tile->run_length, p->depth - first) * VALUES_BYTES;
        const vu8 *lane = p->quads[first * LANES];
        for (const char *starts = band; starts < band + VECTOR_BYTES;
             starts += QUAD, lane += TILE_VECTORS) {
            run_sum runs[TILE_ROWS * TILE_VECTORS];
            NBL_UNROLL
            for (size_t i = 0; i < rows * TILE_VECTORS; i++)
                runs[i] = start_run(broadcast_u32(starts + i / TILE_VECTORS * VECTOR_BYTES));
            const char *a = starts;
            const vu8 *b = lane;
            do {
                a += VALUES_BYTES;
                add_quad_to_runs(runs, rows, TILE_VECTORS, a, VECTOR_BYTES, b);
                b += LANES * TILE_VECTORS;
                prefetch(ahead);
                ahead += pace;
            } while (a != starts + bytes);
            add_to_totals(totals, runs, rows * TILE_VECTORS);
        }
        band += VALUES_BYTES + bytes;
    }
    p->ahead = ahead;
}

NBL_NOINLINE void add_runs(tile_totals *totals, size_t rows, const tile_header *tile, panel *p)
{
    if (rows == TILE_ROWS)
        add_bands(totals, TILE_ROWS, tile, p);
    else if (rows == 5)
        add_bands(totals, 5, tile, p);
    else if (rows == 4)
        add_bands(totals, 4, tile, p);
    else if (rows == 3)
        add_bands(totals, 3, tile, p);
    else if (rows == 2)
        add_bands(totals, 2, tile, p);
    else
        add_bands(totals, 1, tile, p);
}

NBL_INLINE void add_list(vu32 *totals, const tile_header *tile, const panel *p)
{
    const listed_quad *listed = (const void *)((const char *)tile + tile->list_offset);
    for (const listed_quad *const end = listed + tile->list_count; listed < end; listed++) {
        const run_quad a = load_run_quad((const char *)&listed->values);
        vu32 *const row = totals + listed->row * TILE_VECTORS;
        const vu8 *const b = p->quads[listed->quad];
        NBL_UNROLL
        for (size_t v = 0; v < TILE_VECTORS; v++)
            row[v] += multiply_quad(a, b[v]);
    }
}

NBL_NOINLINE void multiply_tile(const nbl_int8_strip *s, size_t row, panel *p)
{
    const tile_header *const tile = (const void *)(s->a + row * s->a_stride);
    const size_t rows = nbl_min(TILE_ROWS, s->rows - row), c_stride = s->c_stride;
    char *const c = s->c + row * c_stride + 4 * p->column;
    tile_totals all;
    all.ones = (vs16){0} + 1;
    vu32 *const totals = all.sums;
    NBL_UNROLL
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        totals[i] = splat_u32(tile->row_starts[i / TILE_VECTORS]);
    for (size_t i = 0; i < rows; i++)
        prefetch((uintptr_t)c + i * c_stride);
    if (tile->centred) {
        if (!p->summed)
            sum_panel(p);
        for (size_t i = 0; i < rows * TILE_VECTORS; i++)
            totals[i] +=
                p->column_sums[i % TILE_VECTORS] * (uint32_t)tile->centres[i / TILE_VECTORS];
    }
    add_list(totals, tile, p);
    add_runs(&all, rows, tile, p);

    const bool accumulate = s->accumulate;
    for (size_t v = 0; v < p->vectors; v++) {
        const vu32 start =
            s->excess ? -load_u32(s->excess + 4 * (p->column + v * LANES)) : (vu32){0};
        char *to = c + v * VECTOR_BYTES;
        for (size_t i = 0; i < rows; i++, to += c_stride)
            store_u32(to,
                      totals[i * TILE_VECTORS + v] + (accumulate ? start + load_u32(to) : start));
    }
}

static void multiply_runs(const nbl_int8_strip *s)
{
    panel p;
    p.depth = nbl_ceil_div(s->quads, LANES);
    p.ahead = s->next;
    p.pace = nbl_min(NBL_LINE, nbl_ceil_div(PANEL_STRIDE * TILE_ROWS, s->rows));
    for (size_t column = 0; column < s->width; column += TILE_VECTORS * LANES) {
        fill_panel(&p, s, column);
        for (size_t row = 0; row < s->rows; row += TILE_ROWS)
            multiply_tile(s, row, &p);
    }
}

#endif
