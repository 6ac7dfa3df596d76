/* Quantises A, a chunk at a time, so that its blocks share their divisions and their sums across
 * lanes. */
#ifndef NBL_BLOCKS_QUANTISE_BODY_H
#define NBL_BLOCKS_QUANTISE_BODY_H

#include "micro/blocks/blocks_panel.h"
#include "micro/epilogue/quantise_body.h"

/* The vectors that hold a lane for each block, and for each half of one. */
enum { BLOCK_VECTORS = (BLOCKS + LANES - 1) / LANES, HALF_VECTORS = HALVES / LANES };

/* Joins neighbouring lanes of `count` vectors, which leaves half as many lanes at the start. They
 * hold peaks, or else two sums of 16 bits each. */
NBL_INLINE void fold(vu32 *v, size_t count, bool peaks)
{
    NBL_UNROLL
    for (size_t i = 0; i < count; i += 2) {
        const vu32 a = v[i], b = v[count > 1 ? i + 1 : i];
        v[i / 2] = peaks ? (vu32)fold_peaks((vs32)a, (vs32)b)
                         : (vu32)((vu16)take_even(a, b) + (vu16)take_odd(a, b));
    }
}

/* From a lane for each block to one for the chunk, repeated. */
NBL_INLINE void fold_blocks(vu32 *v, bool peaks)
{
    fold(v, BLOCK_VECTORS, peaks);
    fold(v, 1, peaks);
    fold(v, 1, peaks);
    v[BLOCK_VECTORS - 1] = v[0];
}

NBL_INLINE void find_peaks(const char *x, nbl_rounding rounding, vu32 peaks[BLOCKS])
{
    NBL_UNROLL
    for (size_t b = 0; b < BLOCKS; b++)
        peaks[b] = (vu32)lane_peaks(x + 4 * BLOCK * b, BLOCK);
    NBL_UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++)
        fold(peaks, nbl_max(BLOCKS >> round, 1), true);
    if (rounding == NBL_BY_CHUNK)
        fold_blocks(peaks, true);
}

/* Each lane of `sums` is what one run's two halves add up to. */
NBL_INLINE void store_starts(const vu32 *sums, size_t vectors, unsigned bias, nbl_q8_chunk *to)
{
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_u32(to->starts + v * LANES,
                  SHORT_RUNS ? (vu32)((vu16)sums[v] * (uint16_t)-bias)
                             : dot_halves((vs16)sums[v], (vs16){0} - (int16_t)bias));
}

NBL_INLINE void store_sums(const vu32 *sums, size_t count, const nbl_q8_recipe *recipe,
                           const vf32 *scales, nbl_q8_chunk *to)
{
    NBL_UNROLL
    for (size_t v = 0; v < nbl_ceil_div(count, LANES); v++) {
        const vs32 whole = (vs32)add_halves((vs16)sums[v]);
        if (nbl_is_sub_scaled(recipe->scheme))
            narrow_s16(to->sums.sub_groups + v * LANES, whole);
        else
            store_f32(to->sums.spans + v * LANES,
                      count == BLOCKS ? to_f32(whole) * scales[v] : to_f32(whole));
    }
    for (size_t h = 0; count == HALVES && recipe->scheme == NBL_SPANS_OF_16 && h < HALVES; h++)
        to->sums.spans[h] *= to->scales[h / 2];
}

/* `sums` has a lane for each quad. They are folded as far as the starts and the minima need. */
NBL_INLINE void summarise(vu32 *sums, const nbl_q8_recipe *recipe, const vf32 *scales,
                          nbl_q8_chunk *to)
{
    fold(sums, CHUNK / VECTOR_BYTES, false);
    fold(sums, CHUNK / VECTOR_BYTES / 2, false);
    if (nbl_run_rows(recipe->scheme) == HALF)
        store_starts(sums, HALF_VECTORS, recipe->bias, to);
    if (recipe->summed == HALF)
        store_sums(sums, HALVES, recipe, scales, to);
    fold(sums, HALF_VECTORS, false);
    if (recipe->summed == BLOCK)
        store_sums(sums, BLOCKS, recipe, scales, to);
    if (recipe->scheme == NBL_ONE_SPAN)
        fold_blocks(sums, false);
    if (nbl_run_rows(recipe->scheme) != HALF)
        store_starts(sums, BLOCK_VECTORS, recipe->bias, to);
}

static void quantise(const char *x, size_t chunks, const nbl_q8_recipe *recipe, float peak,
                     nbl_q8_chunk *to, size_t step)
{
    for (; chunks; chunks--, x += 4 * CHUNK, to += step) {
        vu32 peaks[BLOCKS] = {0}, sums[CHUNK / VECTOR_BYTES];
        vf32 scales[BLOCK_VECTORS];
        float inverses[BLOCK_VECTORS * LANES];
        if (recipe->rounding != NBL_BY_ROW)
            find_peaks(x, recipe->rounding, peaks);
        NBL_UNROLL
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            const q8_steps steps =
                steps_for(recipe->rounding == NBL_BY_ROW ? (vs32)splat_f32(peak) : (vs32)peaks[v]);
            scales[v] = steps.scales;
            store_f32(inverses + v * LANES, steps.inverses);
        }
        memcpy(to->scales, scales, sizeof to->scales);

        const float *inverse = inverses;
        HIDE(inverse); /* a load spreads a float more cheaply than a shuffle */
        NBL_UNROLL
        for (size_t p = 0; p < CHUNK; p += VECTOR_BYTES) {
            vf32 factors[4];
            NBL_UNROLL
            for (size_t v = 0; v < 4; v++)
                factors[v] = splat_f32(inverse[(p + v * LANES) / BLOCK]);
            const vu8 bytes = round_to_bytes(x + 4 * p, factors);
            store_u8(to->values + p, bytes);
            sums[p / VECTOR_BYTES] = (vu32)dot_signed_bytes(bytes, (vu8){0} + 1);
        }
        summarise(sums, recipe, scales, to);
    }
}

#endif
