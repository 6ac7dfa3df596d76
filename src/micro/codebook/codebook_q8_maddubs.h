/* The int8 mode's products on vpmaddubsw, which adds pairs of u8 x s8 and saturates at 16 bits.
 * Needs multiply_bytes(u8, s8) and add_pairs(s16), at the ISA's width.
 *
 * A pair of A sums to at most 128, so with levels up to 255 nothing saturates. Indices are at most
 * 15, so a block's 16 products to a 16-bit lane, at most 30480, need widening only once.
 */
#ifndef NBL_CODEBOOK_Q8_MADDUBS_H
#define NBL_CODEBOOK_Q8_MADDUBS_H

NBL_INLINE vu32 dot(vu32 sum, const nbl_q8_block *a, size_t q, vu8 b, bool linear)
{
    const vu16 pairs = multiply_bytes(b, (vu8)broadcast_u32(a->values + QUAD * q));
    return linear ? (vu32)((vu16)sum + pairs) : sum + add_pairs(pairs);
}

NBL_INLINE vs32 total(vu32 sum, bool linear) { return (vs32)(linear ? add_pairs((vu16)sum) : sum); }

#endif
