/* f32 codebooks on AVX-512. A permute looks up 16 levels, or 32 from two registers, and wider
 * indices merge several of those. The panel tile is 12 x 32, in 24 accumulators. */
#include "micro/x86/vector_avx512.h"

#include "micro/codebook_slice_body.h"

enum { MR = 12, PANEL_STRIPS = 2, LINEAR_BITS = 6, ENTRIES = 2 * LANES };

/* Repeated to fill a register, so that the stray bits above an index do no harm. */
static void tabulate(const float *levels, unsigned bits, nbl_codebook_table *table)
{
    const size_t count = (size_t)1 << bits;
    for (size_t i = 0; i < nbl_max(count, LANES); i++)
        memcpy(table->bytes + 4 * i, levels + (i & (count - 1)), 4);
}

NBL_INLINE vf32 permute_pair(const uint8_t *table, vu32 indices)
{
    return _mm512_permutex2var_ps(load_f32(table), (__m512i)indices,
                                  load_f32(table + VECTOR_BYTES));
}

NBL_INLINE vu32 arrange(vu32 line, method how)
{
    (void)how;
    return line;
}

NBL_INLINE void look_up(reader in, const uint8_t *line, vu32 indices, vf32 levels[QUAD])
{
    (void)line;
    NBL_UNROLL
    for (size_t r = 0; r < QUAD; r++)
        levels[r] = in.how == WIDE ? permute_pair(in.table->bytes, indices >> 8 * r)
                                   : (vf32)_mm512_permutexvar_ps((__m512i)(indices >> 8 * r),
                                                                 load_f32(in.table->bytes));
    if (in.how != WIDE)
        return;
    for (uint32_t i = ENTRIES; i < 1U << in.bits; i += ENTRIES) {
        NBL_UNROLL
        for (size_t r = 0; r < QUAD; r++) {
            const vu32 row = (indices & low_bits(in.bits)) >> 8 * r & 0xff;
            const __mmask16 reached = _mm512_cmpge_epu32_mask((__m512i)row, (__m512i)splat_u32(i));
            levels[r] =
                _mm512_mask_mov_ps(levels[r], reached, permute_pair(in.table->bytes + 4 * i, row));
        }
    }
}

/* In assembly for the same reason as on AVX2. */
NBL_INLINE vf32 add_product(vf32 sum, vf32 a, vf32 b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

NBL_INLINE vf32 element(const char *a, size_t r) { return (vf32)broadcast_u32(a + 4 * r); }

#include "micro/codebook_body.h"
#include "micro/codebook_panel_body.h"
#include "micro/codebook_s4_body.h"

const nbl_codebook_kernel nbl_codebook_avx512 = {
    .kernel = {"avx512", NBL_CPU_AVX512, 0},
    .mr = MR,
    .nr = PANEL_STRIPS * STRIP,
    .products_per_ns = 70,
    .tabulate = tabulate,
    .multiply = multiply,
    .multiply_s4 = multiply_s4,
    .decode = decode,
    .decode_s4 = decode_s4,
    .multiply_panel = multiply_panel,
};
