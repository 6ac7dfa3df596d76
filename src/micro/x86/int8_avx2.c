/* Exact int8 on AVX2.
 *
 * vpmaddubsw adds pairs of u8 x s8 products and saturates at 16 bits, which is how other libraries
 * go wrong. Here the unsigned operand is |a|, at most 128, so a pair lies in -32768..32512. The
 * sign of a moves to b as a complement, which unlike a negation also works for -128:
 *
 *     a < 0:   a * b = |a| * ~b + |a|
 *
 * The |a| terms depend on the row alone and become its start value. That is four operations for 32
 * products, straight from the stored layout.
 *
 * A tile is one row by 64 columns: 8 accumulators, |a|, its sign and the ones. On Zen 3 that
 * runs at 185 GOPS; 2 x 32 at 180, 4 x 16 at 172, and vpmaddwd on widened operands at 163.
 */
#include "micro/x86/vector_avx2.h"

enum { PLANES = 2, MR = 1, ACCUMULATORS = 8 };

typedef vu32 accumulator;
typedef struct quad {
    __m256i magnitude, sign;
} quad;

/* A lane's term is at most 256, and a block has 64 vectors. */
NBL_INLINE vs16 prepare_vector(vu8 a, char *to, size_t plane)
{
    const __m256i magnitude = _mm256_abs_epi8((__m256i)a), sign = (__m256i)((vs8)a < 0);
    store_u8(to, (vu8)magnitude);
    store_u8(to + plane, (vu8)sign);
    return -(vs16)_mm256_maddubs_epi16(magnitude, sign);
}

NBL_INLINE quad load_quad(const char *a, size_t plane)
{
    return (quad){(__m256i)broadcast_u32(a), (__m256i)broadcast_u32(a + plane)};
}

NBL_INLINE accumulator dot(accumulator sum, quad a, vu8 b)
{
    const __m256i pairs = _mm256_maddubs_epi16(a.magnitude, (__m256i)b ^ a.sign);
    sum += (vu32)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    PIN(sum);
    return sum;
}

NBL_INLINE vu32 total(accumulator sum) { return sum; }

#include "micro/int8_dot_body.h"
#include "micro/int8_prepare_body.h"

/* Pairs are summed in 16 bits, which hold 128 of them. */
NBL_INLINE void sum_vectors(const int8_t *b, size_t stride, size_t quads, size_t vectors,
                            uint32_t *sums)
{
    vs16 pairs[WIDEST] = {{0}};
    for (size_t q = 0; q < quads; q++, b += stride) {
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            pairs[v] += (vs16)_mm256_maddubs_epi16(_mm256_set1_epi8(1),
                                                   (__m256i)load_u8(b + v * VECTOR_BYTES));
    }
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_u32(sums + v * LANES,
                  load_u32(sums + v * LANES) +
                      (vu32)_mm256_madd_epi16((__m256i)pairs[v], _mm256_set1_epi16(1)));
}

static void sum_columns(const int8_t *strip, size_t width, size_t quads, uint32_t *sums)
{
    for (size_t q = 0; q < quads; q += 128) {
        const int8_t *const b = strip + q * QUAD * width;
        const size_t count = nbl_min(128, quads - q);
        if (width == NBL_INT8_STRIP)
            sum_vectors(b, QUAD * width, count, WIDEST, sums);
        else
            for (size_t j = 0; j < width; j += NBL_INT8_COLUMNS)
                sum_vectors(b + QUAD * j, QUAD * width, count, NARROWEST, sums + j);
    }
}

const nbl_int8_kernel nbl_int8_avx2 = {
    .kernel = {"avx2", NBL_CPU_AVX2, 0},
    .mr = MR,
    .planes = PLANES,
    .a_type = NBL_S8,
    .products_per_ns = 90,
    .prepare = prepare,
    .multiply = multiply,
    .sum_columns = sum_columns,
};
