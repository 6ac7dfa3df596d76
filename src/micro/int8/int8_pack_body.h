/* Packs the bulk of a strip on x86, and sums its columns on the way. Needs what int8_sums_body.h
 * does.
 *
 * Stores that go past the caches would be twice as fast into a large buffer that has been used
 * before. But most are new, and the system has just cleared their pages in cache: those take up to
 * a quarter longer. */
#ifndef NBL_INT8_PACK_BODY_H
#define NBL_INT8_PACK_BODY_H

#include "micro/int8/int8_sums_body.h"

enum { HALF_STRIP = NBL_INT8_STRIP / 2, AHEAD_IN_ROW = 128, AHEAD_IN_COLUMN = 256 };
_Static_assert((int)NBL_INT8_SUMMED_SLICE <= QUAD * SUMMED_QUADS, "partial sums hold a slice");

/*   mix(a, b, bytes, high)        alternates bytes or lanes, from one half of each 16 bytes
 *   load_row(from, second, v)     vector v of a row whose second 32 bytes lie `second` further on,
 *                                 in the order that mixing wants
 *   load_square(from, stride, v)  four quads or more of LANES columns, a quad in each vector
 */
#if VECTOR_BYTES == 64
enum { SQUARE_QUADS = LANES };

NBL_INLINE vu8 mix(vu8 a, vu8 b, bool bytes, bool high)
{
    const __m512i x = (__m512i)a, y = (__m512i)b;
    return bytes ? (high ? interleave_high(a, b) : interleave_low(a, b))
                 : (vu8)(high ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
}

NBL_INLINE vu8 load_row(const char *from, size_t second, size_t v NBL_UNUSED)
{
    const vs32 order = {0, 4, 16, 20, 1, 5, 17, 21, 2, 6, 18, 22, 3, 7, 19, 23};
    return (vu8)_mm512_permutex2var_epi32(
        _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from)), (__m512i)order,
        _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(from + second))));
}
#else
enum { SQUARE_QUADS = QUAD };

NBL_INLINE vu8 mix(vu8 a, vu8 b, bool bytes, bool high)
{
    const __m256i x = (__m256i)a, y = (__m256i)b;
    return bytes ? (high ? interleave_high(a, b) : interleave_low(a, b))
                 : (vu8)(high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
}

NBL_INLINE vu8 load_row(const char *from, size_t second, size_t v)
{
    const vs32 order = {0, 2, 4, 6, 1, 3, 5, 7};
    return (vu8)_mm256_permutevar8x32_epi32((__m256i)load_u8(from + v * second), (__m256i)order);
}
#endif

/* Two perfect shuffles of four vectors, within each 16 bytes. */
NBL_INLINE void shuffle_twice(vu8 v[QUAD], bool bytes)
{
    NBL_UNROLL
    for (size_t round = 0; round < 2; round++) {
        const vu8 in[QUAD] = {v[0], v[1], v[2], v[3]};
        NBL_UNROLL
        for (size_t i = 0; i < QUAD; i++)
            v[i] = mix(in[i / 2], in[i / 2 + 2], bytes, i % 2);
    }
}

#if VECTOR_BYTES == 64
/* Each line is loaded once, since the columns' stride often puts them all in one set of L1. */
NBL_INLINE void load_square(const char *from, size_t stride, vu8 v[SQUARE_QUADS])
{
    NBL_UNROLL
    for (size_t i = 0; i < LANES; i++)
        v[i] = load_u8(from + i * stride);
    NBL_UNROLL
    for (size_t i = 0; i < LANES; i += QUAD)
        shuffle_twice(v + i, false);
    NBL_UNROLL
    for (size_t apart = QUAD; apart < LANES; apart *= 2) {
        NBL_UNROLL
        for (size_t i = 0; i < LANES / 2; i++) {
            vu8 *const low = v + i + i / apart * apart, *const high = low + apart;
            const __m512i x = (__m512i)*low, y = (__m512i)*high;
            *low = (vu8)_mm512_shuffle_i32x4(x, y, 0x88);
            *high = (vu8)_mm512_shuffle_i32x4(x, y, 0xdd);
        }
    }
}
#else
NBL_INLINE void load_square(const char *from, size_t stride, vu8 v[SQUARE_QUADS])
{
    NBL_UNROLL
    for (size_t i = 0; i < QUAD; i++)
        v[i] = (vu8)_mm256_set_m128i(_mm_loadu_si128((const void *)(from + (i + QUAD) * stride)),
                                     _mm_loadu_si128((const void *)(from + i * stride)));
    shuffle_twice(v, false);
}
#endif

/* A step packs one quad of 64 columns, or two quads of 32 as if they lay side by side. */
NBL_INLINE void pack_rows(nbl_int8_packing s, bool summed)
{
    const size_t rows = s.width == HALF_STRIP ? 2 * QUAD : QUAD;
    const size_t second = s.width == HALF_STRIP ? QUAD * s.stride : HALF_STRIP;
    vu32 partial[WIDEST] = {{0}};
    for (size_t p = 0; p < s.depth; p += rows, s.from += rows * s.stride) {
        NBL_UNROLL
        for (size_t first = 0; first < WIDEST; first += QUAD, s.to += QUAD * VECTOR_BYTES) {
            vu8 v[QUAD];
            NBL_UNROLL
            for (size_t r = 0; r < QUAD; r++) {
                if (first == 0)
                    prefetch((uintptr_t)s.from + r * s.stride + AHEAD_IN_ROW);
                v[r] = load_row(s.from + r * s.stride, second, first / QUAD);
            }
            shuffle_twice(v, true);
            NBL_UNROLL
            for (size_t r = 0; r < QUAD; r++) {
                store_u8(s.to + r * VECTOR_BYTES, v[r]);
                partial[first + r] = summed ? add_bytes(partial[first + r], v[r]) : (vu32){0};
            }
        }
    }
    if (!summed)
        return;
    NBL_UNROLL
    for (size_t v = 0; v < WIDEST; v++) {
        uint32_t *const sums = s.sums + (v * LANES & (s.width - 1));
        store_u32(sums, load_u32(sums) + byte_totals(partial[v]));
    }
}

/* A few columns are read from end to end at a time, since their stride is often a power of two. */
NBL_INLINE void pack_columns(nbl_int8_packing s, bool summed)
{
    for (size_t j = 0; j < s.width; j += LANES, s.from += LANES * s.stride) {
        vu32 partial[2] = {{0}};
        int8_t *to = s.to + QUAD * j;
        for (size_t p = 0; p < s.depth; p += NBL_LINE) {
            NBL_UNROLL
            for (size_t i = 0; i < LANES; i++)
                prefetch((uintptr_t)s.from + i * s.stride + p + AHEAD_IN_COLUMN);
            NBL_UNROLL
            for (size_t at = 0; at < NBL_LINE; at += QUAD * SQUARE_QUADS) {
                vu8 v[SQUARE_QUADS];
                load_square(s.from + p + at, s.stride, v);
                NBL_UNROLL
                for (size_t q = 0; q < SQUARE_QUADS; q++, to += QUAD * s.width) {
                    store_u8(to, v[q]);
                    partial[q % 2] = summed ? add_bytes(partial[q % 2], v[q]) : (vu32){0};
                }
            }
        }
        if (summed)
            store_u32(s.sums + j,
                      load_u32(s.sums + j) + byte_totals(partial[0]) + byte_totals(partial[1]));
    }
}

static size_t pack_bulk(const nbl_int8_packing *packing)
{
    nbl_int8_packing s = *packing;
    if (s.width % HALF_STRIP)
        return 0;
    s.depth -= s.depth % (s.by_columns ? NBL_LINE : 2 * QUAD);
    if (s.by_columns && s.sums)
        pack_columns(s, true);
    else if (s.by_columns)
        pack_columns(s, false);
    else if (s.sums)
        pack_rows(s, true);
    else
        pack_rows(s, false);
    return s.depth;
}

#endif
