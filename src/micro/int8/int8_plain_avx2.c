/* One row of A by a B that is stored by rows and not reordered, for every x86 kernel. Packing B
 * would take longer than multiplying it, and would read it down its columns. This reads it along a
 * few rows at a time, and multiplies in 16 bits, which is exact for s8 and u8 alike. */
#include "micro/cpu/vector_avx2.h"
#include "micro/int8/int8_kernels.h"

enum { ROWS = 8, PARTS = 4 };
_Static_assert(ROWS * 255 * 128 * 256 <= INT32_MAX, "256 times a sum over ROWS fits 32 bits");
_Static_assert(NBL_INT8_PLAIN_COLUMNS == (int)VECTOR_BYTES, "the narrowest B is one vector");

/* Two rows are interleaved 16 bits at a time, so that vpmaddwd adds a product from each. Moving a
 * weight to the top of its 16 bits keeps its sign, and multiplies it by 256. */
NBL_INLINE void add_rows(vu32 sums[PARTS], const vs16 a[ROWS / 2], const char *const b[ROWS],
                         size_t column)
{
    vu32 parts[PARTS] = {{0}};
    NBL_UNROLL
    for (size_t r = 0; r < ROWS; r += 2) {
        const __m256i upper = (__m256i)load_u8(b[r] + column),
                      lower = (__m256i)load_u8(b[r + 1] + column);
        const vu16 mixed[] = {(vu16)_mm256_unpacklo_epi16(upper, lower),
                              (vu16)_mm256_unpackhi_epi16(upper, lower)};
        NBL_UNROLL
        for (size_t i = 0; i < PARTS; i++) {
            vu32 part =
                parts[i] +
                dot_halves((vs16)(i % 2 ? mixed[i / 2] & 0xff00 : mixed[i / 2] << 8), a[r / 2]);
            PIN(part);
            parts[i] = part;
        }
    }
    NBL_UNROLL
    for (size_t i = 0; i < PARTS; i++)
        sums[i] += (vu32)((vs32)parts[i] >> 8);
}

void nbl_int8_multiply_plain_avx2(const nbl_int8_rows *a, nbl_matrix b, size_t columns, uint32_t *c)
{
    /* A ragged end steps back, and has sums of its own. */
    vu32 sums[NBL_INT8_PANEL / VECTOR_BYTES][PARTS];
    const size_t vectors = nbl_ceil_div(columns, VECTOR_BYTES), last = columns - VECTOR_BYTES;
    memset(sums, 0, vectors * sizeof *sums);
    for (size_t top = 0; top < a->depth; top += ROWS) {
        const char *rows[ROWS];
        uint32_t values[ROWS];
        vs16 pairs[ROWS / 2];
        NBL_UNROLL
        for (size_t r = 0; r < ROWS; r++) {
            const size_t p =
                nbl_min(top + r, a->depth - 1); /* past the end, 0 times the last row */
            rows[r] = b.data + p * b.stride;
            values[r] = p < top + r         ? 0
                        : a->type == NBL_U8 ? (uint8_t)a->data[p]
                                            : (uint16_t)(int8_t)a->data[p];
        }
        NBL_UNROLL
        for (size_t r = 0; r < ROWS; r += 2)
            pairs[r / 2] = (vs16)splat_u32(values[r] | values[r + 1] << 16);
        for (size_t v = 0; v < vectors; v++) {
            const size_t column = nbl_min(v * VECTOR_BYTES, last);
            /* The next rows, half of them with each half of a cache line. */
            NBL_UNROLL
            for (size_t r = 0; r < ROWS / 2; r++)
                prefetch((uintptr_t)rows[r] + (ROWS + v % 2 * ROWS / 2) * b.stride + column);
            add_rows(sums[v], pairs, rows, column);
        }
    }
    /* Each half of a vector was interleaved on its own. */
    for (size_t v = 0; v < vectors; v++)
        for (size_t j = 0; j < VECTOR_BYTES; j++)
            c[nbl_min(v * VECTOR_BYTES, last) + j] =
                sums[v][j % 16 / 8 * 2 + j % 2][j / 16 * 4 + j % 8 / 2];
}
