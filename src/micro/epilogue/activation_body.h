/* Activation functions on vectors. Needs a vector_<isa>.h.
 * Nothing here is fused or estimated, so that every ISA gives the same bits. */
#ifndef NBL_ACTIVATION_BODY_H
#define NBL_ACTIVATION_BODY_H

/* exp(x) = power * (1 + fraction) */
typedef struct exponential {
    vf32 power, fraction;
} exponential;

/* For x <= 0. Results too small to be normal numbers become 0. */
NBL_INLINE exponential split_exp(vf32 x)
{
    const float lowest = -87.0F, rounder = 0x1.8p23F;
    const vf32 held = max_f32(splat_f32(lowest), x);
    const vf32 shifted = held * 1.44269504F + rounder, n = shifted - rounder;
    /* ln 2 in two parts, the first short enough for its product with n to be exact. */
    const vf32 r = held - n * 0.693359375F + n * 2.12194440e-4F, r2 = r * r;
    /* Taylor's series to r^7: 5e-9 off at the ends of |r| <= ln 2 / 2. */
    const vf32 high = (1.0F / 24 + r * (1.0F / 120)) + r2 * (1.0F / 720 + r * (1.0F / 5040));
    const vu32 power = ((vu32)shifted + 127) << 23;
    return (exponential){(vf32)(power & ~(vu32)(x < lowest)),
                         r + r2 * ((0.5F + r * (1.0F / 6)) + r2 * high)};
}

NBL_INLINE vf32 exp_of_negative(vf32 x)
{
    const exponential e = split_exp(x);
    return e.power * (e.fraction + 1.0F);
}

NBL_INLINE vf32 sigmoid_f32(vf32 v)
{
    const vf32 e = exp_of_negative(-abs_f32(v));
    return select_f32(v < 0.0F, e, splat_f32(1.0F)) / (e + 1.0F);
}

/* Through exp(x) - 1, which keeps small values accurate. */
NBL_INLINE vf32 tanh_f32(vf32 v)
{
    const exponential e = split_exp(abs_f32(v) * -2.0F);
    const vf32 less_one = e.power * e.fraction + (e.power - 1.0F);
    return (vf32)((vs32)abs_f32(less_one / (less_one + 2.0F)) | ((vs32)v & INT32_MIN));
}

/* v * gate, where a closed gate also stops an infinity. */
NBL_INLINE vf32 gated(vf32 v, vf32 gate) { return (vf32)((vs32)(v * gate) & (gate != 0.0F)); }

NBL_INLINE vf32 swish_f32(vf32 v, float alpha) { return gated(v, sigmoid_f32(v * alpha)); }

/* (1 + tanh u) / 2 is sigmoid(2u). */
NBL_INLINE vf32 gelu_tanh_f32(vf32 v)
{
    return gated(v, sigmoid_f32(v * (1.59576912F + v * v * (1.59576912F * 0.044715F))));
}

/* erfc by Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7. */
NBL_INLINE vf32 gelu_erf_f32(vf32 v)
{
    const vf32 t = 1.0F / (1.0F + abs_f32(v) * (0.3275911F * 0.70710678F));
    const vf32 series =
        t * (0.254829592F +
             t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    const vf32 tail = 0.5F * series * exp_of_negative(v * v * -0.5F);
    return gated(v, select_f32(v < 0.0F, tail, 1.0F - tail));
}

#endif
