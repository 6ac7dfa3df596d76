/* The kinds of tile that are compiled, and the choice among them. */
#ifndef NBL_BLOCKS_KINDS_BODY_H
#define NBL_BLOCKS_KINDS_BODY_H

#include "micro/blocks/blocks_tile_body.h"

/* A short tile holds its totals in registers. */
NBL_INLINE void short_tile(vf32 *totals, const nbl_q8_chunk *a, tile_input *in, tile_kind kind)
{
    vf32 held[2 * VECTORS];
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        held[at] = totals[at];
    tile(held, a, in, kind);
    NBL_UNROLL
    for (size_t at = 0; at < kind.rows * kind.vectors; at++)
        totals[at] = held[at];
}

/* The most rows that read the codes themselves, two at a time. That pays for the codes that are
 * cheapest to decode. Set on Zen 5. */
NBL_INLINE size_t rows_without_panel(nbl_scheme scheme, unsigned bits, bool table)
{
    const bool cheap = (bits == 4 && !table) || (bits == 2 && scheme == NBL_ONE_SPAN);
    return !cheap ? 1 : SHORT_RUNS ? 5 : 3;
}

/* Tiles of three heights cover any count of rows. */
NBL_INLINE void tiles(vf32 *totals, const nbl_q8_chunk *a, size_t rows, const tile_input *input,
                      tile_kind kind)
{
    tile_input in = *input; /* a copy of its own stays in registers */
    const size_t step = row_step(kind.levels);
    kind.vectors = kind.bits ? STRIP_VECTORS : VECTORS;
    kind.rows = kind.levels == WIDE ? WIDE_MR : MR;
    /* Spans of 16 are rare, and not worth the code of a tall tile. */
    const bool tall = !kind.bits && kind.rows > 2 && kind.scheme != NBL_SPANS_OF_16;
    for (; tall && rows >= kind.rows;
         rows -= kind.rows, a += kind.rows * step, totals += kind.rows * VECTORS)
        tile(totals, a, &in, kind);
    const bool pairs = !kind.bits || rows_without_panel(kind.scheme, kind.bits, kind.table) > 1;
    for (kind.rows = 2; pairs && rows >= 2; rows -= 2, a += 2 * step, totals += 2 * kind.vectors)
        short_tile(totals, a, &in, kind);
    kind.rows = 1;
    if (rows)
        short_tile(totals, a, &in, kind);
}

/* Scheme, levels, bits, table, and the ISAs that want it. Bits of 0 read the panel, and between
 * them serve every format. The others are a short cut for few rows of a common format. */
#define TILE_KINDS(X)                                                                              \
    X(SPANS_OF_16, NARROW, 0, 0, true)                                                             \
    X(SPANS_OF_16, WIDE, 0, 0, SHORT_RUNS)                                                         \
    X(SPANS_OF_32, NARROW, 0, 0, true)                                                             \
    X(SPANS_OF_32, WIDE, 0, 0, SHORT_RUNS)                                                         \
    X(ONE_SPAN, NARROW, 0, 0, true)                                                                \
    X(ONE_SPAN, WIDE, 0, 0, SHORT_RUNS)                                                            \
    X(SUB_SCALED_16, NARROW, 0, 0, true)                                                           \
    X(SUB_SCALED_16, UNBIASED, 0, 0, SHORT_RUNS)                                                   \
    X(SUB_SCALED_32, UNBIASED, 0, 0, true)                                                         \
    X(SUB_SCALED_32, WIDE, 0, 0, SHORT_RUNS)                                                       \
    X(SPANS_OF_32, NARROW, 1, 0, SHUFFLES)                                                         \
    X(SPANS_OF_32, NARROW, 2, 0, SHUFFLES)                                                         \
    X(SPANS_OF_32, NARROW, 3, 0, SHUFFLES)                                                         \
    X(SPANS_OF_32, NARROW, 4, 0, SHUFFLES)                                                         \
    X(SPANS_OF_32, NARROW, 5, 0, SHUFFLES)                                                         \
    X(SPANS_OF_32, WIDE, 8, 0, SHUFFLES)                                                           \
    X(SPANS_OF_32, WIDE, 2, 1, SHUFFLES)                                                           \
    X(SPANS_OF_32, WIDE, 3, 1, SHUFFLES)                                                           \
    X(SPANS_OF_32, NARROW, 4, 1, SHUFFLES &&SHORT_RUNS)                                            \
    X(SPANS_OF_32, WIDE, 4, 1, SHUFFLES)                                                           \
    X(ONE_SPAN, NARROW, 2, 0, SHUFFLES)                                                            \
    X(ONE_SPAN, WIDE, 8, 0, SHUFFLES)                                                              \
    X(SUB_SCALED_16, UNBIASED, 2, 0, SHUFFLES)                                                     \
    X(SUB_SCALED_16, NARROW, 3, 0, SHUFFLES)                                                       \
    X(SUB_SCALED_16, UNBIASED, 5, 0, SHUFFLES &&SHORT_RUNS)                                        \
    X(SUB_SCALED_16, NARROW, 6, 0, SHUFFLES)                                                       \
    X(SUB_SCALED_32, UNBIASED, 4, 0, SHUFFLES)                                                     \
    X(SUB_SCALED_32, UNBIASED, 5, 0, !SHORT_RUNS)                                                  \
    X(SUB_SCALED_32, WIDE, 4, 1, SHUFFLES)

typedef void tiles_of_kind(vf32 *totals, const nbl_q8_chunk *a, size_t rows, const tile_input *in);

#define DEFINE_TILES(s, l, b, t, wanted)                                                           \
    NBL_UNUSED static void tiles_##s##_##l##_##b##_##t(vf32 *totals, const nbl_q8_chunk *a,        \
                                                       size_t rows, const tile_input *in)          \
    {                                                                                              \
        tiles(totals, a, rows, in,                                                                 \
              (tile_kind){.scheme = NBL_##s,                                                       \
                          .levels = SHORT_RUNS ? (l) : NARROW,                                     \
                          .bits = (b),                                                             \
                          .table = (t)});                                                          \
    }

TILE_KINDS(DEFINE_TILES)

NBL_INLINE level_kind levels_of(const nbl_blocks_operand *x)
{
    return x->wide                                                   ? WIDE
           : nbl_is_sub_scaled(x->recipe.scheme) && x->recipe.summed ? UNBIASED
                                                                     : NARROW;
}

/* The tiles that read the panel, or else those that read the codes. There may be none of those. */
static tiles_of_kind *choose_tiles(const nbl_blocks_operand *x, bool read_codes)
{
    const unsigned bits = read_codes ? x->format.bits : 0;
    const bool table = read_codes && x->entries;
    if (read_codes && x->lift && !lifts_codes(bits))
        return NULL;
#define MATCH_TILES(s, l, b, t, wanted)                                                            \
    if ((wanted) && x->recipe.scheme == NBL_##s && (!SHORT_RUNS || levels_of(x) == (l)) &&         \
        bits == (b) && table == (t))                                                               \
        return tiles_##s##_##l##_##b##_##t;
    TILE_KINDS(MATCH_TILES)
    return NULL;
}

#endif
