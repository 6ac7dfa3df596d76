/* Interleaves and transposes on 16-byte vectors, which every target has without any flag. */
#ifndef NBL_SHUFFLE_H
#define NBL_SHUFFLE_H

#include "base/base.h"

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef int8_t s8x16 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef int16_t s16x8 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef int32_t s32x4 __attribute__((vector_size(16)));
typedef float f32x4 __attribute__((vector_size(16)));
typedef uint64_t u64x2 __attribute__((vector_size(16)));

#ifdef __clang__
#define NBL_SHUFFLE(type, a, b, ...) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define NBL_SHUFFLE(type, a, b, ...) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

NBL_INLINE u8x16 load_16(const void *from)
{
    u8x16 v;
    memcpy(&v, from, sizeof v);
    return v;
}

NBL_INLINE void store_16(void *to, u8x16 v) { memcpy(to, &v, sizeof v); }

/* Alternates the elements of a and b, `size` bytes each, across the two results. */
NBL_INLINE void interleave(u8x16 a, u8x16 b, size_t size, u8x16 *low, u8x16 *high)
{
    if (size == 1) {
        *low = NBL_SHUFFLE(u8x16, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        *high =
            NBL_SHUFFLE(u8x16, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (size == 2) {
        *low = (u8x16)NBL_SHUFFLE(u16x8, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        *high = (u8x16)NBL_SHUFFLE(u16x8, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        *low = (u8x16)NBL_SHUFFLE(u32x4, a, b, 0, 4, 1, 5);
        *high = (u8x16)NBL_SHUFFLE(u32x4, a, b, 2, 6, 3, 7);
    }
}

/* Reads `count` vectors (4, 8 or 16) as the rows of a matrix of `size`-byte elements (1, 2 or 4),
 * and leaves its columns in them, one after the other. Each round is a perfect shuffle. */
NBL_INLINE void transpose_vectors(u8x16 *v, size_t count, size_t size)
{
    NBL_UNROLL
    for (int round = 0; round < __builtin_ctzll(count); round++) {
        u8x16 mixed[16];
        NBL_UNROLL
        for (size_t i = 0; i < count / 2; i++)
            interleave(v[i], v[i + count / 2], size, &mixed[2 * i], &mixed[2 * i + 1]);
        NBL_UNROLL
        for (size_t i = 0; i < count; i++)
            v[i] = mixed[i];
    }
}

/* Copies rows of `bytes`. Short ones go faster than by a memcpy each. */
void nbl_copy_rows(size_t rows, size_t bytes, const void *from, size_t from_stride, void *to,
                   size_t to_stride);

/* Writes the transpose of a rows x columns matrix of `size`-byte elements (1, 2 or 4). */
void nbl_transpose(size_t size, size_t rows, size_t columns, const void *from, size_t from_stride,
                   void *to, size_t to_stride);

#endif
