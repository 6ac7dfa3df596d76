/* Winograd's inner product, which takes two quads in one multiplication and two additions. That
 * pays on a CPU with more vector adders than multipliers. For activations a and codes c,
 *
 *     (a0 + c1) * (a1 + c0) = a0 * c0 + a1 * c1 + a0 * a1 + c0 * c1
 *
 * The last two terms belong to a row alone and to a column alone, so they are summed beforehand.
 *
 * The first factor must be an unsigned byte and the second a signed one. So if codes lie below 2h,
 * A is rounded to within a limit of 128 - h, and is stored as a0 + limit and a1 - h. With W(a, c)
 * for the product of the two factors,
 *
 *     a0 * c0 + a1 * c1 = W(a, c) - (W(a, 0) - W(0, 0)) - W(0, c)
 *
 * The row's term goes into each run's start, and the column's into the panel. All of it is exact,
 * so the results have the same bits as those of the other tiles.
 */
#ifndef NBL_BLOCKS_PAIRS_BODY_H
#define NBL_BLOCKS_PAIRS_BODY_H

#include "micro/blocks/blocks_panel.h"

/* The bits of the float 1.5 * 2^23, to which adding a small integer adds just as much to the float.
 * A span starts at this, so one subtraction both converts it and takes out the column's term. */
enum { FLOAT_ORIGIN = 0x4b400000 };

/* Only a kernel with PAIRS is ever given a paired recipe. */
NBL_INLINE vu32 add_pair(vu32 sum, vu8 a0, vu8 a1, vu8 c0, vu8 c1)
{
#if PAIRS
    return dot_quads(sum, a0 + c1, a1 + c0);
#else
    (void)a0, (void)a1, (void)c0, (void)c1;
    __builtin_unreachable();
    return sum;
#endif
}

/* How A's two quads are stored when they are zero. */
NBL_INLINE vu8 first_offset(const nbl_q8_recipe *recipe) { return (vu8){0} + recipe->limit; }
NBL_INLINE vu8 second_offset(const nbl_q8_recipe *recipe) { return first_offset(recipe) - 128; }

/* Adds two quads to a tile's runs. `b` has the vectors of the first, and then of the second. */
NBL_INLINE void add_pair_to_runs(vu32 *runs, size_t rows, const char *a, const vu8 *b)
{
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++, a += sizeof(nbl_q8_chunk)) {
        const vu8 a0 = (vu8)broadcast_u32(a), a1 = (vu8)broadcast_u32(a + QUAD);
        NBL_UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            runs[i * VECTORS + v] = add_pair(runs[i * VECTORS + v], a0, a1, b[v], b[VECTORS + v]);
    }
}

NBL_INLINE void sum_columns_by(const nbl_q8_recipe *recipe, panel *b, size_t blocks, size_t quads)
{
    const bool sub_scaled = nbl_is_sub_scaled(recipe->scheme),
               whole = sub_scaled || recipe->scheme == NBL_ONE_SPAN;
    const vu8 a0 = first_offset(recipe), a1 = second_offset(recipe);
    vu32 totals[VECTORS] = {0};
    for (size_t run = 0; run < blocks * QUADS / quads; run++) {
        NBL_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            vu32 sum = {0};
            NBL_UNROLL
            for (size_t q = 0; q < quads; q += 2)
                sum = add_pair(sum, a0, a1, b->quads[run * quads + q][v],
                               b->quads[run * quads + q + 1][v]);
            if (whole)
                totals[v] += sub_scaled ? sum * b->sub_scales[run][v] : sum;
            else
                b->column_terms[run][v] = sum + FLOAT_ORIGIN;
            if (sub_scaled && quads < QUADS) /* tiles multiply such runs by halves */
                b->sub_scales[run][v] &= 0xffff;
        }
    }
    if (!whole)
        return;
    NBL_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        b->column_terms[0][v] = sub_scaled ? -totals[v] : totals[v] + FLOAT_ORIGIN;
}

/* Fills in the columns' terms of a panel that is otherwise decoded. */
static void sum_columns(const nbl_q8_recipe *recipe, panel *b, size_t blocks)
{
    if (nbl_run_rows(recipe->scheme) == HALF)
        sum_columns_by(recipe, b, blocks, QUADS / 2);
    else
        sum_columns_by(recipe, b, blocks, QUADS);
}

#endif
