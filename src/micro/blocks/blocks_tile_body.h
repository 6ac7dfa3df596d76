/* A tile: some rows of A times one chunk of B. It reads B's quads from a panel, or for few rows
 * straight from the codes. Either way the arithmetic is the same, and so are the bits. */
#ifndef NBL_BLOCKS_TILE_BODY_H
#define NBL_BLOCKS_TILE_BODY_H

#include "micro/blocks/blocks_decode_body.h"
#include "micro/blocks/blocks_runs_body.h"

/* All of these are constants. */
typedef struct tile_kind {
    nbl_scheme scheme;
    level_kind levels;
    size_t rows, vectors;
    unsigned bits; /* of the codes; 0 to read the panel */
    bool table;
} tile_kind;

/* The part of B that is asked for while a chunk is multiplied. It is asked for a little at a time,
 * since a burst of prefetches stalls until most have arrived. */
typedef struct look_ahead {
    uintptr_t at, end;
    size_t pace;   /* bytes for each block of each tile */
    size_t stride; /* to the panel's next strip, or to the next stream */
    /* Tiles that read the codes ask for each of `streams` in turn, a power of two. */
    size_t streams, turn;
} look_ahead;

typedef struct tile_input {
    vu8 key; /* as for unpack_with() */
    const panel *b;
    const char *quads; /* the panel's, or the codes */
    look_ahead ahead;
    size_t blocks;
    unsigned summed;
    /* The rest is for tiles that read the panel. */
    bool fresh; /* the totals start at zero, whatever their memory holds */
    char *c;    /* where the next tile's totals go if they are then complete, or else NULL */
    size_t c_stride;
} tile_input;

/* A tile that reads the codes asks for a block's lines, and one for the scales, quad by quad. */
NBL_INLINE void ask_with_quad(const look_ahead *ahead, size_t q, unsigned bits)
{
    const size_t lines = bits ? bits + 1 : 0, first = q * lines / QUADS,
                 end = (q + 1) * lines / QUADS;
    if (first < end)
        prefetch(ahead->at + first * NBL_LINE);
    if (first + 1 < end)
        prefetch(ahead->at + (first + 1) * NBL_LINE);
    if (bits == 8) /* the compiler would gather the nine into a burst */
        __asm__ volatile("" : : : "memory");
}

NBL_INLINE void next_turn(look_ahead *ahead)
{
    const size_t last = ahead->streams - 1;
    ahead->at += ++ahead->turn & last ? ahead->stride : ahead->pace - last * ahead->stride;
}

/* A tile that reads the panel asks for its share with each block. */
NBL_INLINE void ask_with_block(look_ahead *ahead)
{
    for (const uintptr_t end = nbl_min(ahead->at + ahead->pace, ahead->end); ahead->at < end;
         ahead->at += NBL_LINE) {
        NBL_UNROLL
        for (size_t strip = 0; strip < PANEL_STRIPS; strip++)
            prefetch(ahead->at + strip * ahead->stride);
    }
}

/* Whether the registers cannot hold two values for each element. */
NBL_INLINE bool is_crowded(tile_kind kind) { return 2 * kind.rows * kind.vectors + 6 > REGISTERS; }

/* The row of A that a tile's element `at` belongs to. */
NBL_INLINE const nbl_q8_chunk *row_at(const nbl_q8_chunk *a, size_t at, tile_kind kind)
{
    return a + at / kind.vectors * row_step(kind.levels);
}

NBL_INLINE void start_runs(tile_runs *runs, const nbl_q8_chunk *a, size_t run, tile_kind kind)
{
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        start_at(runs, at, broadcast_u32(&row_at(a, at, kind)->starts[run]), kind.levels);
}

/* Adds `count` quads of a block, from quad `first`. */
NBL_INLINE void add_quads(tile_runs *runs, const nbl_q8_chunk *a, const tile_input *in,
                          size_t block, size_t first, size_t count, tile_kind kind)
{
    const char *const values = (const char *)a->values + block * BLOCK;
    const char *const quads = in->quads + block * (kind.bits ? kind.bits * NBL_LINE : BLOCK * NR);
#ifdef ADD_PANEL_QUADS
    if (!kind.bits) {
        ADD_PANEL_QUADS(runs->narrow, kind.rows, count, values + QUAD * first,
                        (const vu8 *)quads + first * VECTORS);
        return;
    }
#endif
#if PAIRS
    if (kind.levels == PAIRED) {
        NBL_UNROLL
        for (size_t q = first; q < first + count; q += 2) {
            vu8 b[2 * VECTORS];
            NBL_UNROLL
            for (size_t v = 0; v < 2 * VECTORS; v++) {
                b[v] = load_u8(quads + (q * VECTORS + v) * VECTOR_BYTES);
                PIN(b[v]);
            }
            add_pair_to_runs(runs->narrow, kind.rows, values + QUAD * q, b);
        }
        return;
    }
#endif
    UNROLL_QUADS
    for (size_t q = first; q < first + count; q++) {
        ask_with_quad(&in->ahead, q, kind.bits);
        vu8 b[VECTORS];
        NBL_UNROLL
        for (size_t v = 0; v < kind.vectors; v++) {
            b[v] = kind.bits ? read_quad(quads, q * kind.bits, kind.bits, v)
                             : load_u8(quads + (q * VECTORS + v) * VECTOR_BYTES);
            if (kind.table)
                b[v] = lookup(in->key, b[v]);
            else if (lifts_codes(kind.bits))
                b[v] += in->key;
            if (kind.rows > 1)
                PIN(b[v]); /* or gcc loads it again for each row */
        }
        add_quad(runs, kind.rows, kind.vectors, values + QUAD * q, b, kind.levels, q == first);
    }
}

NBL_INLINE vf32 add_scaled(vf32 total, vf32 sum, float a_scale, vf32 b_scale, tile_kind kind)
{
    const vf32 scale = splat_f32(a_scale) * b_scale;
    return is_crowded(kind) ? fma_f32(sum, scale, total) : add_product(total, sum, scale);
}

NBL_INLINE void finish_span(vf32 *totals, const tile_runs *runs, const nbl_q8_chunk *a,
                            const panel *b, size_t block, size_t span, tile_kind kind)
{
    NBL_UNROLL
    for (size_t first = 0; first < kind.rows * kind.vectors; first += kind.vectors) {
        const float a_scale = row_at(a, first, kind)->scales[block];
        NBL_UNROLL
        for (size_t v = 0, at = first; v < kind.vectors; v++, at++) {
            const vu32 run = sum_at(runs, at, kind.levels);
            const vf32 sum = kind.levels == PAIRED ? (vf32)run - (vf32)b->column_terms[span][v]
                                                   : to_f32((vs32)run);
            totals[at] = add_scaled(totals[at], sum, a_scale, b->scales[span][v], kind);
        }
    }
}

/* A minimum is common to its span, so it multiplies the sum of A over that. */
NBL_INLINE void add_minima(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in,
                           tile_kind kind)
{
    const size_t count = kind.rows * kind.vectors;
    vf32 held[MR * VECTORS];
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        held[at] = totals[at];
    NBL_NO_UNROLL
    for (size_t span = 0; span < in->blocks * BLOCK / nbl_run_rows(kind.scheme); span++) {
        NBL_UNROLL
        for (size_t at = 0; at < count; at++)
            held[at] = add_product(held[at], splat_f32(row_at(a, at, kind)->sums.spans[span]),
                                   in->b->minima[span][at % kind.vectors]);
    }
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        totals[at] = held[at];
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
            const vu32 both = broadcast_u32(&row_at(a, at, kind)->sums.sub_groups[2 * pair]);
            sums[at] = add_halves_product(sums[at], (vs16)both,
                                          in->b->sub_minima[pair][at % kind.vectors]);
        }
    }
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        totals[at] = add_scaled(totals[at], to_f32((vs32)sums[at]), row_at(a, at, kind)->scales[0],
                                in->b->minima[0][at % kind.vectors], kind);
}

/* Each run is a span. */
NBL_INLINE void sum_spans(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in, size_t block,
                          tile_kind kind)
{
    const size_t count = BLOCK / nbl_run_rows(kind.scheme), quads = QUADS / count;
    NBL_UNROLL
    for (size_t r = 0; r < count; r++) {
        tile_runs runs;
        start_runs(&runs, a, block * count + r, kind);
        add_quads(&runs, a, in, block, r * quads, quads, kind);
        finish_span(totals, &runs, a, in->b, block, block * count + r, kind);
        if (is_crowded(kind))
            FORGET(totals);
    }
}

NBL_INLINE void sum_sub_scaled(vu32 *sums, const nbl_q8_chunk *a, const tile_input *in,
                               size_t block, tile_kind kind)
{
    const size_t count = BLOCK / nbl_run_rows(kind.scheme), quads = QUADS / count;
    NBL_UNROLL
    for (size_t r = 0; r < count; r++) {
        tile_runs runs;
        start_runs(&runs, a, block * count + r, kind);
        add_quads(&runs, a, in, block, r * quads, quads, kind);
        if (is_crowded(kind))
            FORGET(sums);
        NBL_UNROLL
        for (size_t at = 0; at < kind.rows * kind.vectors; at++) {
            const vu32 sub_scale = in->b->sub_scales[block * count + r][at % kind.vectors];
            if (kind.levels == PAIRED && count > 1) /* the run fits its low half */
                sums[at] =
                    add_halves_product(sums[at], (vs16)sum_at(&runs, at, PAIRED), (vs16)sub_scale);
            else
                sums[at] += sub_scaled_at(&runs, at, sub_scale, kind.levels);
            if (!is_crowded(kind))
                PIN(sums[at]);
        }
        if (is_crowded(kind))
            FORGET(sums);
    }
}

/* Few rows have too few runs to keep the pipes busy, so a long one is summed a block at a time. */
NBL_INLINE void sum_block_apart(vu32 *sums, const nbl_q8_chunk *a, const tile_input *in,
                                size_t block, tile_kind kind)
{
    tile_runs runs;
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        start_at(&runs, at, (vu32){0}, kind.levels);
    add_quads(&runs, a, in, block, 0, QUADS, kind);
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        sums[at] += sum_at(&runs, at, kind.levels);
}

/* The same for 2-bit codes, giving four times the sums. Every other quad is left where it lies in
 * its nibble, and is multiplied by 4 for nothing. That saves two shifts in three. */
NBL_INLINE void sum_nibbles_apart(vu32 *sums, const nbl_q8_chunk *a, const tile_input *in,
                                  size_t block, tile_kind kind)
{
    const char *const codes = in->quads + block * 2 * NBL_LINE;
    tile_runs runs[2];
    NBL_UNROLL
    for (size_t q = 0; q < QUADS; q++) {
        ask_with_quad(&in->ahead, q, kind.bits);
        vu8 b[VECTORS];
        NBL_UNROLL
        for (size_t v = 0; v < kind.vectors; v++)
            b[v] = (vu8)(load_codes(codes + q / 4 * NBL_LINE + v * VECTOR_BYTES) >> q / 2 % 2 * 4) &
                   (uint8_t)(3 << q % 2 * 2);
        add_quad(&runs[q % 2], kind.rows, kind.vectors,
                 (const char *)a->values + block * BLOCK + QUAD * q, b, UNBIASED, q < 2);
    }
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        sums[at] += scale_run(runs[0].narrow[at], splat_u32(SHORT_RUNS ? 0x40004 : 4)) +
                    widen_run(runs[1].narrow[at]);
}

NBL_INLINE void take_totals(vf32 *totals, const vf32 *kept, const tile_input *in, tile_kind kind)
{
    if (!kind.bits && in->fresh) {
        NBL_UNROLL
        for (size_t at = 0; at < kind.rows * kind.vectors; at++)
            totals[at] = (vf32){0};
    } else if (!is_crowded(kind)) {
        NBL_UNROLL
        for (size_t at = 0; at < kind.rows * kind.vectors; at++)
            totals[at] = kept[at];
    }
    if (is_crowded(kind))
        FORGET(totals);
}

NBL_INLINE void put_totals(const vf32 *totals, vf32 *kept, tile_input *in, tile_kind kind)
{
    if (!kind.bits && in->c) {
        NBL_UNROLL
        for (size_t i = 0; i < kind.rows; i++, in->c += in->c_stride) {
            NBL_UNROLL
            for (size_t v = 0; v < VECTORS; v++) {
                store_f32(in->c + v * VECTOR_BYTES, totals[i * VECTORS + v]);
            }
        }
    } else if (!is_crowded(kind)) {
        NBL_UNROLL
        for (size_t at = 0; at < kind.rows * kind.vectors; at++)
            kept[at] = totals[at];
    }
}

/* `kept` has the totals between one chunk and the next. */
NBL_INLINE void tile(vf32 *kept, const nbl_q8_chunk *a, tile_input *in, tile_kind kind)
{
    const size_t count = kind.rows * kind.vectors;
    const bool sub_scaled = nbl_is_sub_scaled(kind.scheme), one_run = kind.scheme == NBL_ONE_SPAN;
    const int shift = one_run && kind.bits == 2 ? 2 : 0;
    vf32 held[MR * VECTORS], *const totals = is_crowded(kind) ? kept : held;
    tile_runs long_runs;
    vu32 sums[MR * VECTORS];
    if (!one_run && !sub_scaled)
        take_totals(totals, kept, in, kind);
    if (one_run)
        start_runs(&long_runs, a, 0, kind);
    NBL_UNROLL
    for (size_t at = 0; at < count; at++)
        sums[at] = one_run && kind.bits    ? sum_at(&long_runs, at, kind.levels) << shift
                   : kind.levels == PAIRED ? in->b->column_terms[0][at % VECTORS]
                                           : (vu32){0};

    NBL_NO_UNROLL
    for (size_t block = 0; block < in->blocks; block++) {
        if (!kind.bits)
            ask_with_block(&in->ahead);
        if (sub_scaled)
            sum_sub_scaled(sums, a, in, block, kind);
        else if (!one_run)
            sum_spans(totals, a, in, block, kind);
        else if (shift)
            sum_nibbles_apart(sums, a, in, block, kind);
        else if (kind.bits)
            sum_block_apart(sums, a, in, block, kind);
        else
            add_quads(&long_runs, a, in, block, 0, QUADS, kind);
        if (kind.bits)
            next_turn(&in->ahead);
    }

    if (one_run || sub_scaled)
        take_totals(totals, kept, in, kind);
    if (one_run && !kind.bits) {
        finish_span(totals, &long_runs, a, in->b, 0, 0, kind);
    } else if (one_run || sub_scaled) {
        NBL_UNROLL
        for (size_t at = 0; at < count; at++)
            totals[at] = add_scaled(totals[at], to_f32((vs32)sums[at] >> shift),
                                    row_at(a, at, kind)->scales[0],
                                    in->b->scales[0][at % kind.vectors], kind);
    }
    if (is_crowded(kind))
        FORGET(totals);
    if (kind.levels == UNBIASED || (kind.levels == PAIRED && sub_scaled && in->summed))
        add_sub_minima(totals, a, in, kind);
    else if (!sub_scaled && !one_run && in->summed)
        add_minima(totals, a, in, kind);
    put_totals(totals, kept, in, kind);
}

#endif
