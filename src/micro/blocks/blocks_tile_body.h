/* A tile: some rows of A times one chunk of B. It reads B's quads from a panel, or for one row
 * straight from the codes. Either way the arithmetic is the same, and so are the bits. */
#ifndef NBL_BLOCKS_TILE_BODY_H
#define NBL_BLOCKS_TILE_BODY_H

#include "micro/blocks/blocks_decode_body.h"
#include "micro/blocks/blocks_runs_body.h"

/* All of these are constants. */
typedef struct tile_kind {
    nbl_scheme scheme;
    bool wide;
    size_t rows, vectors;
    unsigned bits; /* of the codes; 0 to read the panel */
    bool table;
} tile_kind;

typedef struct tile_input {
    vu8 key; /* as for unpack_with() */
    const panel *b;
    const stored_chunk *stored;
    size_t blocks;
    unsigned summed;
} tile_input;

NBL_INLINE void start_runs(tile_runs *runs, const nbl_q8_chunk *a, size_t run, tile_kind kind)
{
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        start_at(runs, at, broadcast_u32(&a[at / kind.vectors].starts[run]), kind.wide);
}

/* Adds `count` quads of a block, from quad `first`. */
NBL_INLINE void add_quads(tile_runs *runs, const nbl_q8_chunk *a, const tile_input *in,
                          const char *codes, size_t block, size_t first, size_t count,
                          tile_kind kind)
{
    const char *const values = (const char *)a->values + block * BLOCK;
    const vu8(*const quads)[VECTORS] = in->b->quads + block * QUADS;
#ifdef ADD_PANEL_QUADS
    if (!kind.bits) {
        ADD_PANEL_QUADS(runs->narrow, kind.rows, count, values + QUAD * first, quads[first]);
        return;
    }
#endif
    NBL_UNROLL
    for (size_t q = first; q < first + count; q++) {
        vu8 b[VECTORS];
        NBL_UNROLL
        for (size_t v = 0; v < kind.vectors; v++) {
            b[v] = kind.bits ? read_quad(codes, q * kind.bits, kind.bits, v) : quads[q][v];
            if (kind.table)
                b[v] = lookup(in->key, b[v]);
            else if (kind.bits == 8)
                b[v] += in->key;
        }
        add_quad(runs, kind.rows, kind.vectors, values + QUAD * q, b, kind.wide);
    }
}

NBL_INLINE vf32 add_scaled(vf32 total, vu32 sum, float a_scale, vf32 b_scale)
{
    return fma_f32(to_f32((vs32)sum), splat_f32(a_scale) * b_scale, total);
}

NBL_INLINE void finish_span(vf32 *totals, const tile_runs *runs, const nbl_q8_chunk *a,
                            const panel *b, size_t block, size_t span, bool minima, tile_kind kind)
{
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++) {
        const size_t i = at / kind.vectors, v = at % kind.vectors;
        const vf32 total = add_scaled(totals[at], sum_at(runs, at, kind.wide), a[i].scales[block],
                                      b->scales[span][v]);
        totals[at] =
            minima ? fma_f32(splat_f32(a[i].sums.spans[span]), b->minima[span][v], total) : total;
    }
}

/* The minima of a sub-scaled span are a small product of their own: sub-minima by sums of A. */
NBL_INLINE void add_sub_minima(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in,
                               tile_kind kind)
{
    const size_t count = kind.rows * kind.vectors,
                 pairs = in->summed == HALF ? HALVES / 2 : BLOCKS / 2;
    vu32 sums[MR * VECTORS];
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        sums[at] = (vu32){0};
    NBL_NO_UNROLL
    for (size_t pair = 0; pair < pairs; pair++) {
        NBL_UNROLL
        for (size_t at = 0; at < count; at++) {
            const vu32 both = broadcast_u32(&a[at / kind.vectors].sums.sub_groups[2 * pair]);
            vu32 sum =
                sums[at] + dot_halves((vs16)both, in->b->sub_minima[pair][at % kind.vectors]);
            PIN(sum);
            sums[at] = sum;
        }
    }
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        totals[at] = add_scaled(totals[at], sums[at], a[at / kind.vectors].scales[0],
                                in->b->minima[0][at % kind.vectors]);
}

/* Each run is a span. */
NBL_INLINE void sum_spans(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in,
                          const char *codes, size_t block, tile_kind kind)
{
    const size_t count = BLOCK / nbl_run_rows(kind.scheme), quads = QUADS / count;
    NBL_UNROLL
    for (size_t r = 0; r < count; r++) {
        tile_runs runs;
        start_runs(&runs, a, block * count + r, kind);
        add_quads(&runs, a, in, codes, block, r * quads, quads, kind);
        if (in->summed)
            finish_span(totals, &runs, a, in->b, block, block * count + r, true, kind);
        else
            finish_span(totals, &runs, a, in->b, block, block * count + r, false, kind);
    }
}

NBL_INLINE void sum_sub_scaled(vu32 *sums, const nbl_q8_chunk *a, const tile_input *in,
                               const char *codes, size_t block, tile_kind kind)
{
    const size_t count = BLOCK / nbl_run_rows(kind.scheme), quads = QUADS / count;
    NBL_UNROLL
    for (size_t r = 0; r < count; r++) {
        tile_runs runs;
        start_runs(&runs, a, block * count + r, kind);
        add_quads(&runs, a, in, codes, block, r * quads, quads, kind);
        NBL_UNROLL
        for (size_t at = 0; at < kind.rows * kind.vectors; at++)
            sums[at] += sub_scaled_at(
                &runs, at, in->b->sub_scales[block * count + r][at % kind.vectors], kind.wide);
    }
}

/* One row has too few runs to keep the pipes busy, so a long one is summed a block at a time. */
NBL_INLINE void sum_block_apart(vu32 *sums, const nbl_q8_chunk *a, const tile_input *in,
                                const char *codes, size_t block, tile_kind kind)
{
    tile_runs runs;
    NBL_UNROLL
    for (size_t v = 0; v < kind.vectors; v++)
        start_at(&runs, v, (vu32){0}, kind.wide);
    add_quads(&runs, a, in, codes, block, 0, QUADS, kind);
    NBL_UNROLL
    for (size_t v = 0; v < kind.vectors; v++)
        sums[v] += sum_at(&runs, v, kind.wide);
}

NBL_INLINE void tile(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in, tile_kind kind)
{
    const size_t count = kind.rows * kind.vectors;
    const bool sub_scaled = nbl_is_sub_scaled(kind.scheme), one_run = kind.scheme == NBL_ONE_SPAN;
    const char *codes = kind.bits ? in->stored->strip + in->stored->at.codes : NULL;
    uintptr_t ahead = kind.bits ? in->stored->ahead : 0;
    const size_t pace = kind.bits ? in->stored->pace : 0;

    tile_runs long_runs;
    vu32 held[MR * VECTORS], *sums = held;
    if (sub_scaled && 2 * count + 6 > REGISTERS)
        HIDE(sums);
    if (one_run)
        start_runs(&long_runs, a, 0, kind);
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        sums[at] = one_run && kind.bits ? sum_at(&long_runs, at, kind.wide) : (vu32){0};

    NBL_NO_UNROLL
    for (size_t block = 0; block < in->blocks; block++) {
        if (kind.bits)
            prefetch_block(ahead, kind.bits);
        if (sub_scaled)
            sum_sub_scaled(sums, a, in, codes, block, kind);
        else if (!one_run)
            sum_spans(totals, a, in, codes, block, kind);
        else if (kind.bits)
            sum_block_apart(sums, a, in, codes, block, kind);
        else
            add_quads(&long_runs, a, in, codes, block, 0, QUADS, kind);
        if (kind.bits)
            codes += kind.bits * NBL_LINE, ahead += pace;
    }

    if (one_run && !kind.bits) {
        finish_span(totals, &long_runs, a, in->b, 0, 0, false, kind);
    } else if (one_run || sub_scaled) {
        NBL_UNROLL
        for (size_t at = 0; at < count; at++)
            totals[at] = add_scaled(totals[at], sums[at], a[at / kind.vectors].scales[0],
                                    in->b->scales[0][at % kind.vectors]);
    }
    if (sub_scaled && in->summed)
        add_sub_minima(totals, a, in, kind);
}

#endif
