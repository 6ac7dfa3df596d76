/* The loop that multiplies signed bytes of A by bytes of B for a run of quads. A quad is four
 * consecutive elements of k, and a vector of B holds one quad of each of LANES columns.
 *
 * Without an instruction for four exact products, widening each product to 32 bits costs as much
 * as making it. So a run is summed in the two 16-bit halves of each lane and widened once. The low
 * half takes the first two products of every quad, and the high half the other two. The caller
 * must know that
 *
 *   - each such pair of products fits 16 bits, since x86 saturates there, and that
 *   - each half, with its start value, ends within 16 bits. It may wrap on the way.
 *
 * With dot_quads, a run is summed in 32 bits and has neither limit. Include a vector_<isa>.h first.
 */
#ifndef NBL_RUNS_H
#define NBL_RUNS_H

#include "micro/cpu/vector.h"

/* B is multiplied as signed bytes on Arm, and elsewhere as unsigned ones. Adding B_OFFSET to a
 * signed B suits both, and codes below 128 need nothing.
 *
 *   start_run(start)    a run that holds `start`: two halves if SHORT_RUNS, otherwise 32 bits
 *   load_run_quad(a)    a quad of A, for every lane
 *   add_to_run(run, quad, b)
 *   run_of(quad, b)     a run of just these products
 *   run_halves(run)     its halves; only if SHORT_RUNS
 *   widen_run(run)      its sum, in 32 bits
 *   scale_run(run, x)   its sum times x, which is in both halves of a lane if SHORT_RUNS
 */
#ifdef NBL_VECTOR_NEON_H
enum { B_OFFSET = 0 };
#else
enum { B_OFFSET = 128 };
#endif

#if defined(NBL_VECTOR_DOTPROD_H)
typedef float run_quad;
NBL_INLINE run_quad load_run_quad(const char *a) { return load_lane(a); }
#else
typedef vu8 run_quad;
NBL_INLINE run_quad load_run_quad(const char *a)
{
    vu8 quad = (vu8)broadcast_u32(a);
    PIN(quad); /* or clang builds the two halves of a NEON vector apart */
    return quad;
}
#endif

#if defined(HAS_DOT_QUADS)
enum { SHORT_RUNS = false };
typedef vu32 run_sum;

NBL_INLINE run_sum start_run(vu32 start) { return start; }
NBL_INLINE vu32 widen_run(run_sum run) { return run; }
NBL_INLINE run_sum add_to_run(run_sum run, run_quad a, vu8 b)
{
#ifdef NBL_VECTOR_DOTPROD_H
    return dot_lane(run, a, b);
#else
    return dot_quads(run, b, a);
#endif
}

#elif defined(NBL_VECTOR_NEON_H)
enum { SHORT_RUNS = true };
typedef byte_products run_sum; /* two registers */

NBL_INLINE run_sum start_run(vu32 start)
{
    return (run_sum){vzip1q_s16((vs16)start, (vs16){0}), vzip2q_s16((vs16)start, (vs16){0})};
}
NBL_INLINE vs16 run_halves(run_sum run) { return pair_products(run); }
NBL_INLINE vu32 widen_run(run_sum run) { return add_halves(run_halves(run)); }
NBL_INLINE run_sum add_to_run(run_sum run, run_quad a, vu8 b)
{
    return add_byte_products(run, a, b);
}

#else
enum { SHORT_RUNS = true };
typedef vu16 run_sum;

NBL_INLINE run_sum start_run(vu32 start) { return (run_sum)start; }
NBL_INLINE vs16 run_halves(run_sum run) { return (vs16)run; }
NBL_INLINE vu32 widen_run(run_sum run) { return add_halves(run_halves(run)); }
NBL_INLINE run_sum add_to_run(run_sum run, run_quad a, vu8 b)
{
    return add_in_place(run, (vu16)dot_bytes(b, a));
}
#endif

NBL_INLINE run_sum run_of(run_quad a, vu8 b)
{
#if defined(HAS_DOT_QUADS) || defined(NBL_VECTOR_NEON_H)
    return add_to_run(start_run((vu32){0}), a, b);
#else
    return (run_sum)dot_bytes(b, a);
#endif
}

NBL_INLINE vu32 scale_run(run_sum run, vu32 x)
{
#ifdef HAS_DOT_QUADS
    return run * x;
#else
    return dot_halves(run_halves(run), (vs16)x);
#endif
}

/* A tile's runs are rows x vectors of them, row by row. This adds to each the products of its
 * row's quad at `a` with its vector of `b`. The counts should be constants. */
NBL_INLINE void add_quad_to_runs(run_sum *runs, size_t rows, size_t vectors, const char *a,
                                 size_t a_stride, const vu8 *b)
{
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++) {
        const run_quad quad = load_run_quad(a + i * a_stride);
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            runs[i * vectors + v] = add_to_run(runs[i * vectors + v], quad, b[v]);
    }
}

#endif
