/* Packs the bulk of a strip for every x86 kernel, and leaves the edges to the portable code. */
#include "micro/cpu/vector_avx2.h"
#include "micro/int8/int8_kernels.h"

enum { QUAD = NBL_INT8_QUAD, AHEAD_IN_ROW = 128, AHEAD_IN_COLUMN = 256 };

/* Two perfect shuffles of four vectors, within each half. */
NBL_INLINE void shuffle_twice(__m256i v[QUAD], bool bytes)
{
    NBL_UNROLL
    for (size_t round = 0; round < 2; round++) {
        const __m256i in[QUAD] = {v[0], v[1], v[2], v[3]};
        NBL_UNROLL
        for (size_t i = 0; i < 2; i++) {
            v[2 * i] = bytes ? _mm256_unpacklo_epi8(in[i], in[i + 2])
                             : _mm256_unpacklo_epi32(in[i], in[i + 2]);
            v[2 * i + 1] = bytes ? _mm256_unpackhi_epi8(in[i], in[i + 2])
                                 : _mm256_unpackhi_epi32(in[i], in[i + 2]);
        }
    }
}

static void pack_rows(const char *from, size_t stride, size_t depth, size_t width, int8_t *to)
{
    const __m256i by_halves = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    for (size_t p = 0; p < depth; p += QUAD, from += QUAD * stride)
        for (size_t j = 0; j < width; j += VECTOR_BYTES, to += QUAD * VECTOR_BYTES) {
            __m256i v[QUAD];
            NBL_UNROLL
            for (size_t r = 0; r < QUAD; r++) {
                prefetch((uintptr_t)from + r * stride + j + AHEAD_IN_ROW);
                v[r] = _mm256_permutevar8x32_epi32((__m256i)load_u32(from + r * stride + j),
                                                   by_halves);
            }
            shuffle_twice(v, true);
            NBL_UNROLL
            for (size_t r = 0; r < QUAD; r++)
                store_u32(to + r * VECTOR_BYTES, (vu32)v[r]);
        }
}

/* Eight columns are read from end to end at a time, since their stride is often a power of two. */
static void pack_columns(const char *from, size_t stride, size_t depth, size_t width, int8_t *to)
{
    for (size_t j = 0; j < width; j += LANES, from += LANES * stride)
        for (size_t line = 0; line < depth; line += NBL_LINE) {
            NBL_UNROLL
            for (size_t i = 0; i < LANES; i++)
                prefetch((uintptr_t)from + i * stride + line + AHEAD_IN_COLUMN);
            NBL_UNROLL
            for (size_t at = 0; at < NBL_LINE; at += 16) {
                const size_t p = line + at;
                __m256i v[QUAD];
                NBL_UNROLL
                for (size_t i = 0; i < QUAD; i++)
                    v[i] = _mm256_set_m128i(
                        _mm_loadu_si128((const void *)(from + (i + QUAD) * stride + p)),
                        _mm_loadu_si128((const void *)(from + i * stride + p)));
                shuffle_twice(v, false);
                NBL_UNROLL
                for (size_t q = 0; q < QUAD; q++)
                    store_u32(to + (p + QUAD * q) * width + QUAD * j, (vu32)v[q]);
            }
        }
}

void nbl_int8_pack_strip_avx2(nbl_matrix b, nbl_rect part, int8_t *strip)
{
    const size_t width = part.columns, step = b.transposed ? NBL_LINE : QUAD;
    const size_t bulk = width % VECTOR_BYTES ? 0 : part.rows - part.rows % step;
    if (bulk)
        (b.transposed ? pack_columns : pack_rows)(nbl_element(b, part.row, part.column, 1),
                                                  b.stride, bulk, width, strip);
    if (bulk < part.rows)
        nbl_int8_pack_strip(b, (nbl_rect){part.row + bulk, part.column, part.rows - bulk, width},
                            strip + bulk * width);
}
