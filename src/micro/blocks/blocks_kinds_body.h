/* The kinds of tile that are compiled, and the choice among them. */
#ifndef NBL_BLOCKS_KINDS_BODY_H
#define NBL_BLOCKS_KINDS_BODY_H

#include "micro/blocks/blocks_tile_body.h"

/* Whether there is a tile of four rows that reads the codes. */
enum { HAS_FOUR_ROWS = STRIP_VECTORS == 1 && !SHORT_RUNS };

/* The most rows that read the codes themselves. Two at a time, that pays only for the codes that
 * are cheapest to decode. Set on Zen 5. */
NBL_INLINE size_t rows_without_panel(nbl_scheme scheme, unsigned bits, bool table)
{
    const bool cheap = (bits == 4 && !table) || (bits == 2 && scheme == NBL_ONE_SPAN);
    const size_t by_twos = !cheap ? 1 : SHORT_RUNS ? 5 : 3;
    return nbl_max(by_twos, HAS_FOUR_ROWS ? 5 : 0);
}

/* Tiles of three heights cover any count of rows. */
NBL_INLINE void tiles(const totals_path *totals, const nbl_q8_chunk *a, size_t rows,
                      const tile_input *input, tile_kind kind)
{
    /* Copies of their own stay in registers. */
    tile_input in = *input;
    totals_path path = kind.bits ? keep_in(totals->kept, STRIP_VECTORS) : *totals;
    const size_t step = row_step(kind.levels);
    kind.vectors = kind.bits ? STRIP_VECTORS : VECTORS;
    kind.rows = kind.bits ? 4 : kind.levels == WIDE ? WIDE_MR : MR;
    const bool tall = kind.bits ? HAS_FOUR_ROWS : kind.rows > 2;
    for (; tall && rows >= kind.rows; rows -= kind.rows, a += kind.rows * step)
        tile(&path, a, &in, kind);
    const bool twos = !kind.bits || rows_without_panel(kind.scheme, kind.bits, kind.table) > 1;
    for (kind.rows = 2; twos && rows >= 2; rows -= 2, a += 2 * step)
        tile(&path, a, &in, kind);
    kind.rows = 1;
    if (rows)
        tile(&path, a, &in, kind);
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
    X(SUB_SCALED_16, UNBIASED, 0, 0, true)                                                         \
    X(SUB_SCALED_32, UNBIASED, 0, 0, true)                                                         \
    X(SUB_SCALED_32, WIDE, 0, 0, true)                                                             \
    X(SPANS_OF_16, PAIRED, 0, 0, PAIRS)                                                            \
    X(SPANS_OF_32, PAIRED, 0, 0, PAIRS)                                                            \
    X(ONE_SPAN, PAIRED, 0, 0, PAIRS)                                                               \
    X(SUB_SCALED_16, PAIRED, 0, 0, PAIRS)                                                          \
    X(SUB_SCALED_32, PAIRED, 0, 0, PAIRS)                                                          \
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

/* No level is too wide for runs of 32 bits. */
NBL_INLINE level_kind as_compiled(level_kind levels)
{
    return levels == WIDE && !SHORT_RUNS ? NARROW : levels;
}

typedef void tiles_of_kind(const totals_path *totals, const nbl_q8_chunk *a, size_t rows,
                           const tile_input *in);

#define DEFINE_TILES(s, l, b, t, wanted)                                                           \
    NBL_UNUSED static void tiles_##s##_##l##_##b##_##t(                                            \
        const totals_path *totals, const nbl_q8_chunk *a, size_t rows, const tile_input *in)       \
    {                                                                                              \
        tiles(                                                                                     \
            totals, a, rows, in,                                                                   \
            (tile_kind){.scheme = NBL_##s, .levels = as_compiled(l), .bits = (b), .table = (t)});  \
    }

TILE_KINDS(DEFINE_TILES)

NBL_INLINE level_kind levels_of(const nbl_blocks_operand *x)
{
    return x->recipe.paired                                          ? PAIRED
           : x->wide                                                 ? WIDE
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
    if ((wanted) && x->recipe.scheme == NBL_##s && as_compiled(levels_of(x)) == as_compiled(l) &&  \
        bits == (b) && table == (t))                                                               \
        return tiles_##s##_##l##_##b##_##t;
    TILE_KINDS(MATCH_TILES)
    return NULL;
}

#endif
