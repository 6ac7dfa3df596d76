/* Decoding to f32 on AVX-512. Wide indices merge several permutes. */
#include "micro/decoded/decoded_avx512.h"

enum { ENTRIES = 1 << PERMUTED_BITS };

static void tabulate(const float *levels, unsigned bits, nbl_decoded_table *table)
{
    tabulate_floats(levels, bits, table);
}

NBL_INLINE vf32 permute_pair(const uint8_t *table, vu32 indices)
{
    return _mm512_permutex2var_ps(load_f32(table), (__m512i)indices,
                                  load_f32(table + VECTOR_BYTES));
}

/* Among the first 32 levels. */
NBL_INLINE void permute_floats(reader in, vu32 indices, vf32 levels[QUAD])
{
    NBL_UNROLL
    for (size_t r = 0; r < QUAD; r++)
        levels[r] = in.how == WIDE ? permute_pair(in.table->bytes, indices >> 8 * r)
                                   : (vf32)_mm512_permutexvar_ps((__m512i)(indices >> 8 * r),
                                                                 load_f32(in.table->bytes));
}

NBL_INLINE void look_up(reader in, const uint8_t *line NBL_UNUSED, vu32 indices, vf32 levels[QUAD])
{
    permute_floats(in, indices, levels);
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

#include "micro/decoded/decoded_methods_body.h"
#include "micro/decoded/decoded_panel_body.h"

const nbl_decoded_kernel nbl_decoded_avx512 = {
    .kernel = {.name = "avx512", .needs = NBL_CPU_AVX512},
    .products_per_ns = 100, /* on Zen 5 */
    .linear_bits = 6,
    DECODED_MEMBERS};
