/* Decoding to f32 with VBMI. For wide indices, a byte permute looks up one byte of 64 levels at
 * once, and unpacking joins the four bytes. */
#include "micro/decoded/decoded_avx512.h"

enum { PLANE = NBL_MAX_LEVELS };

static void tabulate(const float *levels, unsigned bits, nbl_decoded_table *table)
{
    if (bits <= PERMUTED_BITS) {
        tabulate_floats(levels, bits, table);
        return;
    }
    for (size_t i = 0; i < (size_t)1 << bits; i += LANES)
        for (size_t byte = 0; byte < 4; byte++)
            narrow_u8(table->bytes + byte * PLANE + i,
                      (vs32)(load_u32(levels + i) >> 8 * byte & 0xff));
}

NBL_INLINE __m512i permute_128(const uint8_t *plane, __m512i indices)
{
    return _mm512_permutex2var_epi8((__m512i)load_u8(plane), indices,
                                    (__m512i)load_u8(plane + VECTOR_BYTES));
}

NBL_INLINE void permute_bytes(const uint8_t *table, __m512i indices, unsigned bits, __m512i *bytes)
{
    NBL_UNROLL
    for (size_t byte = 0; byte < 4; byte++) {
        const uint8_t *const plane = table + byte * PLANE;
        bytes[byte] = bits == 6 ? _mm512_permutexvar_epi8(indices, (__m512i)load_u8(plane))
                                : permute_128(plane, indices);
        if (bits == 8)
            bytes[byte] = _mm512_mask_mov_epi8(bytes[byte], _mm512_movepi8_mask(indices),
                                               permute_128(plane + PLANE / 2, indices));
    }
}

NBL_INLINE void look_up(reader in, const uint8_t *line NBL_UNUSED, vu32 indices, vf32 levels[QUAD])
{
    const __m512i by_rows = _mm512_shuffle_epi8(
        (__m512i)indices, _mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400));
    __m512i bytes[4];
    if (in.bits == 6)
        permute_bytes(in.table->bytes, by_rows, 6, bytes);
    else if (in.bits == 7)
        permute_bytes(in.table->bytes, by_rows, 7, bytes);
    else
        permute_bytes(in.table->bytes, by_rows, 8, bytes);
    const __m512i low[] = {_mm512_unpacklo_epi8(bytes[0], bytes[1]),
                           _mm512_unpackhi_epi8(bytes[0], bytes[1])};
    const __m512i high[] = {_mm512_unpacklo_epi8(bytes[2], bytes[3]),
                            _mm512_unpackhi_epi8(bytes[2], bytes[3])};
    NBL_UNROLL
    for (size_t half = 0; half < 2; half++) {
        levels[2 * half] = (vf32)_mm512_unpacklo_epi16(low[half], high[half]);
        levels[2 * half + 1] = (vf32)_mm512_unpackhi_epi16(low[half], high[half]);
    }
}

#include "micro/decoded/decoded_body.h"
#include "micro/decoded/decoded_factors_body.h"

/* For any other slice, the AVX-512 kernel is as fast. */
static bool is_wide(const nbl_decoded_slice *b)
{
    return b->bits > PERMUTED_BITS && !b->table->linear;
}

static void multiply(const nbl_decoded_slice *b, const nbl_decoded_rows *rows, const float *a_sums)
{
    if (is_wide(b))
        WITH_CONSTANT(rows->count, NBL_DECODED_FUSED_ROWS, fused_tiles, b, rows, a_sums, WIDE);
    else
        nbl_decoded_avx512.multiply(b, rows, a_sums);
}

static void decode(const nbl_decoded_slice *b, float *panel)
{
    if (is_wide(b))
        decode_slice(b, panel, WIDE);
    else
        nbl_decoded_avx512.decode(b, panel);
}

static void multiply_panel(const float *panel, size_t strips, size_t quads,
                           const nbl_decoded_rows *rows)
{
    nbl_decoded_avx512.multiply_panel(panel, strips, quads, rows);
}

const nbl_decoded_kernel nbl_decoded_avx512vbmi = {
    .kernel = {.name = "avx512vbmi", .needs = NBL_CPU_AVX512VBMI},
    .products_per_ns = 100, /* on Zen 5 */
    .linear_bits = 8,
    DECODED_MEMBERS};
