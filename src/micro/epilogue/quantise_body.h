/* How activations are rounded to bytes, in every family. Needs a vector_<isa>.h.
 *
 * A group's peak is its largest magnitude. Peaks are compared as the bits of floats, which puts
 * infinity above every number and NaN above that, so neither is lost.
 */
#ifndef NBL_QUANTISE_BODY_H
#define NBL_QUANTISE_BODY_H

#include <float.h>

/* The peak in each lane of `count` f32, a multiple of LANES. */
NBL_INLINE vs32 lane_peaks(const char *x, size_t count)
{
    vs32 peaks = (vs32)abs_f32(load_f32(x));
    NBL_UNROLL
    for (size_t i = LANES; i < count; i += LANES)
        peaks = max_s32(peaks, (vs32)abs_f32(load_f32(x + 4 * i)));
    return peaks;
}

/* The larger of each two neighbouring lanes of a, and then of b. */
NBL_INLINE vs32 fold_peaks(vs32 a, vs32 b)
{
    return max_s32((vs32)take_even((vu32)a, (vu32)b), (vs32)take_odd((vu32)a, (vu32)b));
}

typedef struct q8_steps {
    vf32 scales, inverses;
} q8_steps;

/* The steps that put each peak at `limit`, at most 127. No scale is below FLT_MIN, so that its
 * inverse is finite. A peak that is not finite gives a scale of NaN. */
NBL_INLINE q8_steps steps_for(vs32 peaks, float limit)
{
    const vf32 held = (vf32)max_s32(peaks, (vs32)splat_f32(127 * FLT_MIN));
    return (q8_steps){.scales = held / limit + held * 0, .inverses = limit / held};
}

/* VECTOR_BYTES f32, each vector of them times its own inverse, rounded to the nearest s8. */
NBL_INLINE vu8 round_to_bytes(const char *x, const vf32 inverses[4])
{
    vs32 rounded[4];
    NBL_UNROLL
    for (size_t v = 0; v < 4; v++)
        rounded[v] = round_f32(load_f32(x + v * VECTOR_BYTES) * inverses[v]);
    return pack_s8(rounded);
}

#endif
