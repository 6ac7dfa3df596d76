/* The int8 mode's products on vpmaddubsw, which adds pairs of u8 x s8 and saturates at 16 bits.
 *
 * A pair of A sums to at most 128, so with levels up to 255 nothing saturates. Indices are at most
 * 15, so a block's 16 products to a 16-bit lane, at most 30480, need widening only once.
 */
#ifndef NBL_CODEBOOK_Q8_MADDUBS_H
#define NBL_CODEBOOK_Q8_MADDUBS_H

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    const vs16 pairs = dot_bytes(b, (vu8)broadcast_u32(a->values + QUAD * q));
    return linear ? (vu32)((vu16)sum + (vu16)pairs) : sum + add_halves(pairs);
}

NBL_INLINE vs32 total(vu32 sum, bool linear)
{
    return (vs32)(linear ? add_halves((vs16)sum) : sum);
}

#endif
