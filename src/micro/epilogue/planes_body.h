/* Bytes into bit planes, for nbl_pack_planes and for a C of planes. Needs a vector_<isa>.h. */
#ifndef NBL_PLANES_BODY_H
#define NBL_PLANES_BODY_H

#include "base/bits.h"

/* Writes the last `count` of 64 values. */
NBL_INLINE void split_64(const uint8_t *values, size_t count, unsigned bits, char *planes,
                         size_t plane_stride)
{
    enum { VECTORS = 64 / VECTOR_BYTES };
    vu16 v[VECTORS];
    NBL_UNROLL
    for (size_t i = 0; i < VECTORS; i++) {
        const vu8 x = load_u8(values + i * VECTOR_BYTES);
        v[i] = (vu16)(x | (vu8)(x > (uint8_t)((1U << bits) - 1))) << (8 - bits);
    }
    /* The top bit of each byte is a plane, highest first. */
    for (size_t q = bits; q--;) {
        uint64_t plane = 0;
        NBL_UNROLL
        for (size_t i = 0; i < VECTORS; i++) {
            plane |= bits_of_bytes((vs8)v[i] < 0) << i * VECTOR_BYTES;
            v[i] += v[i];
        }
        nbl_store_bits(planes + q * plane_stride, plane >> (64 - count), count);
    }
}

/* Up to eight values, in a general register. */
NBL_INLINE void split_8(const uint8_t *values, size_t count, unsigned bits, char *planes,
                        size_t plane_stride)
{
    const uint64_t ones = 0x0101010101010101;
    const uint64_t x = nbl_load_bits((const char *)values, 8 * count);
    const uint64_t excess = x >> bits & ones * (0xff >> bits);
    const uint64_t too_large = (excess + ones * 0x7f) >> 7;
    for (size_t q = 0; q < bits; q++)
        planes[q * plane_stride] = (char)nbl_lowest_bits(x >> q | too_large);
}

static void split_planes(size_t rows, size_t count, const uint8_t *values, size_t stride,
                         unsigned bits, char *planes, size_t row_stride, size_t plane_stride)
{
    for (size_t i = 0; i < rows; i++, values += stride, planes += row_stride) {
        size_t at = 0;
        for (; at + 64 <= count; at += 64)
            split_64(values + at, 64, bits, planes + at / 8, plane_stride);
        if (at && at < count)
            split_64(values + count - 64, count - at, bits, planes + at / 8, plane_stride);
        for (; count < 64 && at < count; at += 8)
            split_8(values + at, nbl_min(8, count - at), bits, planes + at / 8, plane_stride);
    }
}

#endif
