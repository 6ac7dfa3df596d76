/* The int8 mode, for any ISA that can add four products into each 32-bit lane. Needs
 * codebook_slice_body.h, and
 *
 *   MR                         the tallest tile
 *   FUSED_ROWS                 up to this many rows, at most 16, decode the codes in every tile
 *   LEVEL_OFFSET               128 if `dot` takes B as unsigned, otherwise 0
 *   dot(sum, a, q, b, linear)  sum plus the products of quad q of a block and a vector of B
 *   total(sum, linear)         a block's sums as s32
 *
 * For a linear codebook, B is the indices themselves.
 */
#ifndef NBL_CODEBOOK_Q8_BODY_H
#define NBL_CODEBOOK_Q8_BODY_H

#include <float.h>

enum { QUADS = BLOCK / QUAD, UNPACKED = 8 };

/* Taller tiles that decode are no faster, and each height is a copy for every width. */
enum { FUSED_MR = FUSED_ROWS < 6 ? FUSED_ROWS : 6 };

/* Half the largest magnitude of an element, or of the sum of a pair. NaN if there is one. */
NBL_INLINE float half_peak(const char *a, bool pairs)
{
    typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
    vf32 peaks = {0};
    vs32 nan = {0};
    NBL_UNROLL
    for (size_t i = 0; i < BLOCK; i += LANES) {
        const vf32 half = load_f32(a + 4 * i) * 0.5F;
        if (pairs)
            peaks = max_f32(abs_f32(half + (vf32)((vu64)half >> 32)), peaks);
        peaks = max_f32(abs_f32(half), peaks);
        nan |= is_nan(half);
    }
    int32_t bits[LANES], peak = 0;
    store_u32(bits, (vu32)peaks | (vu32)nan >> 1);
    for (size_t i = 0; i < LANES; i++)
        peak = bits[i] > peak ? bits[i] : peak;
    float result;
    memcpy(&result, &peak, sizeof result);
    return result;
}

static void quantise(const char *a, size_t blocks, const nbl_codebook_table *table,
                     nbl_q8_block *to)
{
    for (const char *const end = a + blocks * BLOCK * 4; a < end; a += BLOCK * 4, to++) {
        const float half = half_peak(a, !table->linear);
        if (!(half >= 0x1p-120F && half <= FLT_MAX)) { /* the inverse must be finite */
            *to = (nbl_q8_block){.scale = half * 0};
            continue;
        }
        const vf32 inverse = splat_f32(63.5F / half);
        vs32 sums = {0};
        NBL_UNROLL
        for (size_t i = 0; i < BLOCK; i += LANES) {
            const vs32 q = round_f32(load_f32(a + 4 * i) * inverse);
            sums += q;
            narrow_s8(to->values + i, q);
        }
        const int32_t sum = (int32_t)sum_lanes((vu32)sums);
        const float step = half * (1 / 63.5F);
        to->start = -LEVEL_OFFSET * sum;
        to->scale = step * table->step;
        to->sum = step * (float)sum;
    }
}

NBL_INLINE vu8 load_levels(const nbl_codebook_table *table)
{
    vu8 levels;
    NBL_UNROLL
    for (size_t i = 0; i < VECTOR_BYTES; i += 16)
        memcpy((char *)&levels + i, table->bytes, 16);
    return levels ^ (uint8_t)LEVEL_OFFSET;
}

NBL_INLINE vu8 load_weights(const uint8_t *codes, size_t q, size_t v, vu8 levels, unsigned bits,
                            bool linear)
{
    const uint8_t *const line = line_of(codes, q * bits) + v * VECTOR_BYTES;
    const unsigned shift = q * bits % 8;
    vu32 quad = load_u32(line) >> shift;
    if (shift + bits > 8)
        quad = join_indices(quad, load_u32(line + NBL_LINE), shift);
    const vu8 indices = (vu8)(quad & low_bits(bits));
    return linear || bits == UNPACKED ? indices : lookup(levels, indices);
}

NBL_INLINE const nbl_q8_block *block_at(const char *a, size_t a_stride, size_t row)
{
    return (const nbl_q8_block *)(a + row * a_stride);
}

NBL_INLINE void step(vu32 *sums, const char *a, size_t a_stride, const uint8_t *codes, size_t q,
                     vu8 levels, size_t rows, unsigned bits, bool linear)
{
    vu8 weights[VECTORS];
    NBL_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        weights[v] = load_weights(codes, q, v, levels, bits, linear);
    NBL_UNROLL
    for (size_t i = 0; i < rows * VECTORS; i++) {
        vu32 sum =
            dot(sums[i], block_at(a, a_stride, i / VECTORS), q, weights[i % VECTORS], linear);
        PIN(sum);
        sums[i] = sum;
    }
}

NBL_INLINE void multiply_block(vf32 *totals, const char *a, size_t a_stride, const uint8_t *codes,
                               vu8 levels, size_t rows, unsigned bits, bool linear)
{
    vu32 sums[MR * VECTORS];
    NBL_UNROLL
    for (size_t i = 0; i < rows * VECTORS; i++) {
        sums[i] = (vu32){0};
        if (LEVEL_OFFSET != 0 && !linear)
            sums[i] += (uint32_t)block_at(a, a_stride, i / VECTORS)->start;
    }
    NBL_UNROLL
    for (size_t q = 0; q < QUADS; q++)
        step(sums, a, a_stride, codes, q, levels, rows, bits, linear);
    NBL_UNROLL
    for (size_t i = 0; i < rows * VECTORS; i++) {
        const float scale = block_at(a, a_stride, i / VECTORS)->scale;
        totals[i] = fma_f32(to_f32(total(sums[i], linear)), splat_f32(scale), totals[i]);
    }
}

/* `codes` is the slice's own, or its unpacked panel. */
NBL_INLINE void tile(const nbl_codebook_slice *b, const uint8_t *codes, const nbl_codebook_rows *t,
                     unsigned bits, bool linear, size_t rows)
{
    const vu8 levels = load_levels(b->table);
    const char *a = t->a;
    const size_t a_stride = bits == UNPACKED ? NBL_Q8_PANEL_STRIDE : t->a_stride;
    /* The next slice is prefetched in two halves: DRAM serves two streams faster than one. */
    const size_t pace = b->bits * NBL_LINE / 2, half = nbl_ceil_div(b->depth, BLOCK) * pace;
    const size_t lines = bits > 2 ? 4 : 2;
    uintptr_t ahead = (uintptr_t)b->codes + b->next;
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++)
        prefetch((uintptr_t)t->c + i * t->c_stride);
    FOR_EACH_RUN(g, b)
    {
        vf32 totals[MR * VECTORS];
        float a_sums[MR];
        NBL_UNROLL
        for (size_t i = 0; i < rows * VECTORS; i++) {
            totals[i] = (vf32){0};
            a_sums[i / VECTORS] = 0;
        }
        for (size_t p = g.top; p < g.bottom; p += BLOCK) {
            NBL_UNROLL
            for (size_t line = 0; line < lines; line++)
                prefetch(ahead + line % 2 * half + line / 2 * NBL_LINE);
            multiply_block(totals, a, a_stride, codes, levels, rows, bits, linear);
            NBL_UNROLL
            for (size_t i = 0; i < rows; i++)
                a_sums[i] += block_at(a, a_stride, i)->sum;
            ahead += pace;
            codes += bits * NBL_LINE;
            a += sizeof(nbl_q8_block);
        }
        NBL_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            const vf32 scales = load_scales(b, g, v),
                       offsets = b->table->base - load_zeros(b, g, v);
            NBL_UNROLL
            for (size_t i = 0; i < rows; i++) {
                char *const c = t->c + i * t->c_stride + v * VECTOR_BYTES;
                const vf32 sum = fma_f32(offsets, splat_f32(a_sums[i]), totals[i * VECTORS + v]);
                store_f32(c, fma_f32(sum, scales, load_f32(c)));
            }
        }
    }
}

NBL_INLINE void unpack(const nbl_codebook_slice *b, uint8_t *panel, unsigned bits, bool linear)
{
    const vu8 levels = load_levels(b->table);
    const uint8_t *codes = b->codes;
    for (size_t p = 0, depth = b->depth; p < depth; p += BLOCK, codes += bits * NBL_LINE) {
        NBL_UNROLL
        for (size_t i = 0; i < QUADS * VECTORS; i++)
            store_u8(panel + p * STRIP + i * VECTOR_BYTES,
                     load_weights(codes, i / VECTORS, i % VECTORS, levels, bits, linear));
    }
}

/* A few rows read the codes as they are. More share one unpacking. */
NBL_INLINE void read_codes(const nbl_codebook_slice *b, const nbl_codebook_rows *all,
                           uint8_t *panel, bool linear, unsigned bits)
{
    if (all->count > FUSED_ROWS) {
        unpack(b, panel, bits, linear);
        return;
    }
    nbl_codebook_rows t = *all;
    for (size_t height; t.count; skip_rows(&t, height)) {
        height = next_height(t.count, FUSED_MR);
        WITH_CONSTANT(height, FUSED_MR, tile, b, b->codes, &t, bits, linear);
    }
}

NBL_NOINLINE void multiply_panel(const nbl_codebook_slice *b, nbl_codebook_rows t,
                                 const uint8_t *panel)
{
    for (size_t height; t.count; skip_rows(&t, height)) {
        height = next_height(t.count, MR);
        if (b->table->linear)
            WITH_CONSTANT(height, MR, tile, b, panel, &t, UNPACKED, true);
        else
            WITH_CONSTANT(height, MR, tile, b, panel, &t, UNPACKED, false);
    }
}

static void multiply(const nbl_codebook_slice *b, const nbl_codebook_rows *rows, uint8_t *panel)
{
    const unsigned bits = b->bits;
    if (b->table->linear)
        WITH_CONSTANT(bits, NBL_Q8_MAX_BITS, read_codes, b, rows, panel, true);
    else if (bits > 1) /* two levels are always linear */
        WITH_CONSTANT(bits, NBL_Q8_MAX_BITS, read_codes, b, rows, panel, false);
    if (rows->count > FUSED_ROWS)
        multiply_panel(b, *rows, panel);
}

#define Q8_KERNEL(name, needs, products_per_ns)                                                    \
    {                                                                                              \
        {name, needs, 0}, MR, FUSED_ROWS, products_per_ns, quantise, multiply                      \
    }

#endif
