/* The blocks kernel, for any ISA. Needs a vector_<isa>.h, and
 *
 *   MR, WIDE_MR    the tallest tile, and the tallest for wide levels in 16-bit runs
 *   PANEL_STRIPS   the strips in a tile's width
 *   SHUFFLES       whether lookup() is one instruction
 *
 * An ISA whose products want B in another arrangement also defines ARRANGE_PANEL(panel, blocks) and
 * ADD_PANEL_QUADS(runs, rows, count, a, quads).
 *
 * A pass goes down each strip, a chunk at a time. Several rows share a chunk decoded into a panel.
 * One row decodes it in registers, if its format is among those listed below.
 */
#ifndef NBL_BLOCKS_BODY_H
#define NBL_BLOCKS_BODY_H

#include "micro/blocks/blocks_expand_body.h"
#include "micro/blocks/blocks_quantise_body.h"
#include "micro/blocks/blocks_tile_body.h"

/* How far ahead of the decoder B is asked for, in bytes. Set on Zen 5. */
enum { PREFETCH_DISTANCE = 4096 };

/* Where a pass is in B. */
typedef struct strip_walk {
    const nbl_strip_map *map;
    const char *strip;
    size_t end;  /* of the pass's part of a strip, in bytes */
    size_t jump; /* from there to its part of the strip that comes next */
    size_t pace;
} strip_walk;

NBL_INLINE strip_walk start_walk(const nbl_blocks_operand *b, const nbl_blocks_pass *pass,
                                 size_t strips)
{
    const nbl_strip_map *const map = &b->map;
    const size_t step = map->chunk_stride ? map->chunk_stride : BLOCKS * map->bits * NBL_LINE;
    const size_t end = pass->bottom == map->k ? map->stride : pass->bottom / CHUNK * step;
    return (strip_walk){.map = map,
                        .strip = b->strips + pass->column / STRIP * map->stride,
                        .end = end,
                        .jump = strips * map->stride + pass->top / CHUNK * step - end,
                        .pace = step / BLOCKS};
}

NBL_INLINE stored_chunk chunk_at(const strip_walk *walk, size_t strip, size_t p)
{
    const nbl_strip_map *const map = walk->map;
    stored_chunk chunk = {.strip = walk->strip + strip * map->stride,
                          .at = nbl_map_chunk(map, p),
                          .pace = walk->pace};
    const size_t ahead = chunk.at.codes + PREFETCH_DISTANCE;
    chunk.ahead = (uintptr_t)chunk.strip + ahead + (ahead < walk->end ? 0 : walk->jump);
    return chunk;
}

/* Moves totals to or from C, of which only `columns` exist. */
NBL_INLINE void copy_totals(vf32 *totals, size_t vectors, char *c, size_t columns, bool to_c)
{
    if (columns < vectors * LANES) {
        memcpy(to_c ? (void *)c : totals, to_c ? (void *)totals : c, columns * sizeof(float));
        return;
    }
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++)
        if (to_c)
            store_f32(c + v * VECTOR_BYTES, totals[v]);
        else
            totals[v] = load_f32(c + v * VECTOR_BYTES);
}

NBL_INLINE void start_totals(const nbl_blocks_pass *pass, size_t j, size_t vectors)
{
    vf32 *totals = (vf32 *)pass->totals;
    for (size_t i = 0; i < pass->rows; i++, totals += vectors) {
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            totals[v] = (vf32){0};
        if (pass->top)
            copy_totals(totals, vectors, pass->c + i * pass->c_stride + 4 * j, pass->columns - j,
                        false);
    }
}

NBL_INLINE void store_totals(const nbl_blocks_pass *pass, size_t j, size_t vectors)
{
    for (size_t i = 0; i < pass->rows; i++)
        copy_totals((vf32 *)pass->totals + i * vectors, vectors,
                    pass->c + i * pass->c_stride + 4 * j, pass->columns - j, true);
}

/* A short tile holds its totals in registers. */
NBL_INLINE void short_tile(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in,
                           tile_kind kind)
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

/* Tiles of three heights cover any count of rows. */
NBL_INLINE void tiles(vf32 *totals, const nbl_q8_chunk *a, size_t rows, tile_input in,
                      nbl_scheme scheme, bool wide)
{
    const size_t tallest = wide ? WIDE_MR : MR;
    tile_kind kind = {.scheme = scheme, .wide = wide, .rows = tallest, .vectors = VECTORS};
    /* Spans of 16 are rare, and not worth the code of a tall tile. */
    for (; tallest > 2 && scheme != NBL_SPANS_OF_16 && rows >= tallest;
         rows -= tallest, a += tallest, totals += tallest * VECTORS)
        tile(totals, a, &in, kind);
    for (kind.rows = 2; rows >= 2; rows -= 2, a += 2, totals += 2 * VECTORS)
        short_tile(totals, a, &in, kind);
    kind.rows = 1;
    if (rows)
        short_tile(totals, a, &in, kind);
}

typedef void panel_tiles(vf32 *totals, const nbl_q8_chunk *a, size_t rows, const tile_input *in);

#define PANEL_TILES(name, scheme, wide)                                                            \
    NBL_UNUSED static void name(vf32 *totals, const nbl_q8_chunk *a, size_t rows,                  \
                                const tile_input *in)                                              \
    {                                                                                              \
        tiles(totals, a, rows, *in, scheme, wide);                                                 \
    }

PANEL_TILES(spans_of_16, NBL_SPANS_OF_16, false)
PANEL_TILES(spans_of_32, NBL_SPANS_OF_32, false)
PANEL_TILES(one_span, NBL_ONE_SPAN, false)
PANEL_TILES(sub_scaled_16, NBL_SUB_SCALED_16, false)
PANEL_TILES(sub_scaled_32, NBL_SUB_SCALED_32, false)
PANEL_TILES(wide_spans_of_16, NBL_SPANS_OF_16, true)
PANEL_TILES(wide_spans_of_32, NBL_SPANS_OF_32, true)
PANEL_TILES(wide_one_span, NBL_ONE_SPAN, true)
PANEL_TILES(wide_sub_scaled_32, NBL_SUB_SCALED_32, true)

NBL_INLINE panel_tiles *choose_tiles(const nbl_blocks_operand *b)
{
    const bool wide = SHORT_RUNS && b->wide;
    switch (b->recipe.scheme) {
    case NBL_SPANS_OF_16:
        return wide ? wide_spans_of_16 : spans_of_16;
    case NBL_SPANS_OF_32:
        return wide ? wide_spans_of_32 : spans_of_32;
    case NBL_ONE_SPAN:
        return wide ? wide_one_span : one_span;
    case NBL_SUB_SCALED_16:
        return sub_scaled_16;
    default:
        return wide ? wide_sub_scaled_32 : sub_scaled_32;
    }
}

typedef void row_tile(vf32 *totals, const nbl_q8_chunk *a, const tile_input *in);

/* The formats that one row decodes in registers: scheme, bits, table, wide, and on which ISAs. */
#define ROW_TILES(X)                                                                               \
    X(SPANS_OF_32, 1, 0, 0, true)                                                                  \
    X(SPANS_OF_32, 2, 0, 0, true)                                                                  \
    X(SPANS_OF_32, 3, 0, 0, true)                                                                  \
    X(SPANS_OF_32, 4, 0, 0, true)                                                                  \
    X(SPANS_OF_32, 5, 0, 0, true)                                                                  \
    X(SPANS_OF_32, 8, 0, 1, true)                                                                  \
    X(SPANS_OF_32, 2, 1, 1, true)                                                                  \
    X(SPANS_OF_32, 3, 1, 1, true)                                                                  \
    X(SPANS_OF_32, 4, 1, 0, SHORT_RUNS)                                                            \
    X(SPANS_OF_32, 4, 1, 1, true)                                                                  \
    X(ONE_SPAN, 2, 0, 0, true)                                                                     \
    X(ONE_SPAN, 8, 0, 1, true)                                                                     \
    X(SUB_SCALED_16, 2, 0, 0, true)                                                                \
    X(SUB_SCALED_16, 3, 0, 0, true)                                                                \
    X(SUB_SCALED_16, 5, 0, 0, SHORT_RUNS)                                                          \
    X(SUB_SCALED_16, 6, 0, 0, true)                                                                \
    X(SUB_SCALED_32, 4, 0, 0, true)                                                                \
    X(SUB_SCALED_32, 5, 0, 0, !SHORT_RUNS)                                                         \
    X(SUB_SCALED_32, 4, 1, 1, true)

#define ROW_TILE(scheme, bits, table, wide) row_##scheme##_##bits##_##table##_##wide

#define DEFINE_ROW_TILE(s, b, t, w, wanted)                                                        \
    NBL_UNUSED static void ROW_TILE(s, b, t, w)(vf32 * totals, const nbl_q8_chunk *a,              \
                                                const tile_input *in)                              \
    {                                                                                              \
        const tile_input own = *in;                                                                \
        short_tile(totals, a, &own,                                                                \
                   (tile_kind){.scheme = NBL_##s,                                                  \
                               .wide = (w) && SHORT_RUNS,                                          \
                               .rows = 1,                                                          \
                               .vectors = STRIP_VECTORS,                                           \
                               .bits = (b),                                                        \
                               .table = (t)});                                                     \
    }

ROW_TILES(DEFINE_ROW_TILE)

/* NULL if there is none. Only 8-bit codes are lifted in registers. */
NBL_INLINE row_tile *choose_row_tile(const nbl_blocks_operand *x)
{
    if (!SHUFFLES || (x->lift && x->format.bits != 8))
        return NULL;
#define MATCH_ROW_TILE(s, b, t, w, wanted)                                                         \
    if ((wanted) && x->recipe.scheme == NBL_##s && x->format.bits == (b) && !x->entries == !(t) && \
        (!SHORT_RUNS || x->wide == (w)))                                                           \
        return ROW_TILE(s, b, t, w);
    ROW_TILES(MATCH_ROW_TILE)
    return NULL;
}

static void multiply_row(const nbl_blocks_operand *b, const nbl_blocks_pass *pass, row_tile *sum,
                         panel *factors)
{
    strip_walk walk = start_walk(b, pass, 1);
    stored_chunk chunk;
    tile_input in = {.key = b->entries ? load_table(b->table) : (vu8){0} + b->lift,
                     .b = factors,
                     .stored = &chunk,
                     .summed = b->recipe.summed};
    for (size_t j = 0; j < pass->columns; j += STRIP) {
        const nbl_q8_chunk *a = pass->a;
        start_totals(pass, j, STRIP_VECTORS);
        for (size_t p = pass->top; p < pass->bottom; p += CHUNK, a += pass->a_step) {
            chunk = chunk_at(&walk, j / STRIP, p);
            in.blocks = nbl_ceil_div(chunk.at.depth, BLOCK);
            decode_factors(b, &chunk, factors, 0);
            sum((vf32 *)pass->totals, a, &in);
        }
        store_totals(pass, j, STRIP_VECTORS);
    }
}

static void multiply_rows(const nbl_blocks_operand *b, const nbl_blocks_pass *pass, panel *decoded)
{
    panel_tiles *const sum = choose_tiles(b);
    const strip_walk walk = start_walk(b, pass, PANEL_STRIPS);
    tile_input in = {.b = decoded, .summed = b->recipe.summed};
    for (size_t j = 0; j < pass->columns; j += NR) {
        const nbl_q8_chunk *a = pass->a;
        start_totals(pass, j, VECTORS);
        for (size_t p = pass->top; p < pass->bottom; p += CHUNK, a += pass->a_step) {
            for (size_t s = 0; s < PANEL_STRIPS; s++) { /* past the edge, a strip is repeated */
                const stored_chunk chunk =
                    chunk_at(&walk, nbl_min(j + s * STRIP, pass->columns - 1) / STRIP, p);
                in.blocks = nbl_ceil_div(chunk.at.depth, BLOCK);
                decode_factors(b, &chunk, decoded, s);
                unpack(b, &chunk, OF_STRIP(decoded->quads, s));
            }
#ifdef ARRANGE_PANEL
            ARRANGE_PANEL(decoded, in.blocks);
#endif
            sum((vf32 *)pass->totals, a, pass->rows, &in);
        }
        store_totals(pass, j, VECTORS);
    }
}

static void multiply(const nbl_blocks_operand *b, const nbl_blocks_pass *pass)
{
    panel decoded;
    row_tile *const sum = pass->rows == 1 ? choose_row_tile(b) : NULL;
    if (sum)
        multiply_row(b, pass, sum, &decoded);
    else
        multiply_rows(b, pass, &decoded);
}

/* The members of a descriptor that every ISA fills in alike. */
#define BLOCKS_MEMBERS                                                                             \
    .mr = MR, .nr = NR, .short_runs = SHORT_RUNS, .wide_bias = SHORT_RUNS ? 0 : B_OFFSET,          \
    .quantise = quantise, .multiply = multiply, .expand = expand

#endif
