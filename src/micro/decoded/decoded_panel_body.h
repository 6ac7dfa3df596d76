/* The f32 kernel for a decoded panel. Needs what decoded_body.h does, and
 *
 *   MR, PANEL_STRIPS  the largest tile
 *
 * A sum runs down the panel in order, so its bits do not depend on the tile that it falls in.
 */
#ifndef NBL_DECODED_PANEL_BODY_H
#define NBL_DECODED_PANEL_BODY_H

NBL_INLINE void panel_tile(const float *b, size_t quads, const nbl_decoded_rows *t, size_t vectors,
                           size_t rows)
{
    vf32 sums[MR * PANEL_STRIPS * VECTORS];
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++) {
        sums[i] = (vf32){0};
        if (i % VECTORS == 0)
            prefetch((uintptr_t)t->c + i / vectors * t->c_stride + i % vectors * VECTOR_BYTES);
    }
    const size_t strip_size = quads * QUAD * STRIP;
    for (const char *a = t->a, *const end = a + quads * QUAD * 4; a < end;
         a += QUAD * 4, b += QUAD * STRIP) {
        NBL_UNROLL
        for (size_t r = 0; r < QUAD; r++) {
            vf32 weights[PANEL_STRIPS * VECTORS];
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                weights[v] =
                    load_f32(b + v / VECTORS * strip_size + r * STRIP + v % VECTORS * LANES);
            NBL_UNROLL
            for (size_t i = 0; i < rows; i++) {
                const vf32 x = element(a + i * NBL_DECODED_PANEL_STRIDE, r);
                NBL_UNROLL
                for (size_t v = 0; v < vectors; v++)
                    sums[i * vectors + v] = add_product(sums[i * vectors + v], x, weights[v]);
            }
        }
    }
    NBL_UNROLL
    for (size_t i = 0; i < rows * vectors; i++) {
        char *const c = t->c + i / vectors * t->c_stride + i % vectors * VECTOR_BYTES;
        store_f32(c, load_f32(c) + sums[i]);
    }
}

static void multiply_panel(const float *panel, size_t strips, size_t quads,
                           const nbl_decoded_rows *all)
{
    nbl_decoded_rows t = *all;
    for (size_t height; t.count; skip_rows(&t, height)) {
        height = next_height(t.count, MR);
        if (PANEL_STRIPS > 1 && strips == PANEL_STRIPS)
            WITH_CONSTANT(height, MR, panel_tile, panel, quads, &t, PANEL_STRIPS * VECTORS);
        else
            WITH_CONSTANT(height, MR, panel_tile, panel, quads, &t, VECTORS);
    }
}

#endif
