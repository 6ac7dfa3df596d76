/* Matrices of NBL_BITS. Nothing here touches a byte that holds none of the bits asked for. */
#ifndef NBL_BITS_H
#define NBL_BITS_H

#include "base/base.h"

NBL_INLINE size_t nbl_bit_bytes(size_t bits) { return nbl_ceil_div(bits, 8); }

/* From 1 to 64 of them. */
NBL_INLINE uint64_t nbl_low_bits(size_t count) { return UINT64_MAX >> (64 - count); }

/* The lowest bit of each of eight bytes. The product carries them all into its top byte. */
NBL_INLINE uint8_t nbl_lowest_bits(uint64_t bytes)
{
    return (uint8_t)((bytes & 0x0101010101010101) * 0x0102040810204080 >> 56);
}

/* From 1 to 64 bits, with zeros above them. An odd length is two loads that overlap. */
NBL_INLINE uint64_t nbl_load_bits(const char *from, size_t count)
{
    const size_t bytes = nbl_bit_bytes(count);
    uint64_t bits = 0;
    if (bytes == 8) {
        memcpy(&bits, from, 8);
    } else if (bytes >= 4) {
        bits = (uint32_t)nbl_load_s32(from) | (uint64_t)(uint32_t)nbl_load_s32(from + bytes - 4)
                                                  << 8 * (bytes - 4);
    } else {
        for (size_t i = 0; i < bytes; i++)
            bits |= (uint64_t)(uint8_t)from[i] << 8 * i;
    }
    return bits & nbl_low_bits(count);
}

/* From 1 to 64 bits, and zeros to the end of their last byte. */
NBL_INLINE void nbl_store_bits(char *to, uint64_t bits, size_t count)
{
    const size_t bytes = nbl_bit_bytes(count);
    bits &= nbl_low_bits(count);
    if (bytes == 8) {
        memcpy(to, &bits, 8);
    } else if (bytes >= 4) {
        const uint32_t first = (uint32_t)bits, last = (uint32_t)(bits >> 8 * (bytes - 4));
        memcpy(to, &first, 4);
        memcpy(to + bytes - 4, &last, 4);
    } else {
        for (size_t i = 0; i < bytes; i++)
            to[i] = (char)(bits >> 8 * i);
    }
}

/* Copies `part` of a matrix, stored either way, into rows. It must start on a byte. Bits that pad
 * the last byte of a row may be anything if the matrix is stored by rows, and are otherwise 0. */
typedef void nbl_bit_copier(nbl_matrix from, nbl_rect part, char *to, size_t to_stride);
nbl_bit_copier nbl_copy_bits;

#endif
