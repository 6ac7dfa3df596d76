/* A tile's runs. Narrow levels use those of micro/cpu/runs.h, as do all levels where runs have 32
 * bits. Otherwise a wide level's products are widened at once.
 *
 * Each half of a 16-bit run of L rows takes L/2 products, and A is within 127. So a run of 16 holds
 * levels within 32, a run of 32 within 16, and a run of 256 within 2.
 */
#ifndef NBL_BLOCKS_RUNS_BODY_H
#define NBL_BLOCKS_RUNS_BODY_H

#include "micro/blocks/blocks_panel.h"

/* Only one member is ever in use. */
typedef struct tile_runs {
    run_sum narrow[MR * VECTORS];
    vu32 wide[MR * VECTORS];
} tile_runs;

NBL_INLINE void start_at(tile_runs *runs, size_t at, vu32 start, bool wide)
{
    if (wide)
        runs->wide[at] = (vu32){0}; /* these levels have no bias */
    else
        runs->narrow[at] = start_run(start);
}

NBL_INLINE void add_quad(tile_runs *runs, size_t rows, size_t vectors, const char *a, const vu8 *b,
                         bool wide)
{
    if (!wide) {
        add_quad_to_runs(runs->narrow, rows, vectors, a, sizeof(nbl_q8_chunk), b);
        return;
    }
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++) {
        const vu8 quad = (vu8)broadcast_u32(a + i * sizeof(nbl_q8_chunk));
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vu32 sum = runs->wide[i * vectors + v] + add_halves(dot_signed_bytes(quad, b[v]));
            PIN(sum);
            runs->wide[i * vectors + v] = sum;
        }
    }
}

NBL_INLINE vu32 sum_at(const tile_runs *runs, size_t at, bool wide)
{
    return wide ? runs->wide[at] : widen_run(runs->narrow[at]);
}

/* The sum times a sub-scale, as the panel holds it. */
NBL_INLINE vu32 sub_scaled_at(const tile_runs *runs, size_t at, vu32 sub_scale, bool wide)
{
    return wide ? runs->wide[at] * (vu32)((vs32)sub_scale >> 16)
                : scale_run(runs->narrow[at], sub_scale);
}

#endif
