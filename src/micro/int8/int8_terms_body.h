/* Applies zero points and scales to integer sums. Needs a vector_<isa>.h. */
#ifndef NBL_INT8_TERMS_BODY_H
#define NBL_INT8_TERMS_BODY_H

#include "micro/int8/int8_kernels.h"

/* For `vectors` of one row's sums, which should be a constant. The float arithmetic is never fused,
 * so that every CPU gives the same bits. */
NBL_INLINE void store_with_terms(vu32 *sums, size_t vectors, const nbl_int8_terms *terms,
                                 size_t row, size_t column, bool accumulate, char *c)
{
    const nbl_int8_row_terms *const own = &terms->rows[row];
    if (terms->column_sums) {
        const vu32 zero = broadcast_u32(&own->zero);
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] -= zero * load_u32(terms->column_sums + column + v * LANES);
    }
    if (terms->b_zeros) {
        const vu32 sum = broadcast_u32(&own->sum);
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] -= sum * load_u32(terms->b_zeros + column + v * LANES);
    }
    /* Where C is not to be read, zeros stand in for it, which saves a second copy of the code. */
    static const vu32 zeros[NBL_INT8_STRIP / LANES];
    const char *const old = accumulate ? c : (const char *)zeros;
    if (terms->b_scales) {
        const float *const b_scales = terms->b_scales + column;
        const vf32 a_scale = splat_f32(own->scale);
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            store_f32(c + v * VECTOR_BYTES,
                      load_f32(old + v * VECTOR_BYTES) +
                          to_f32((vs32)sums[v]) * load_f32(b_scales + v * LANES) * a_scale);
    } else {
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            store_u32(c + v * VECTOR_BYTES, load_u32(old + v * VECTOR_BYTES) + sums[v]);
    }
}

/* `vectors` should be a constant. */
NBL_INLINE void apply_terms_down(const nbl_int8_strip *s, nbl_int8_terms terms, nbl_matrix from,
                                 size_t column, size_t vectors)
{
    const bool accumulate = s->accumulate;
    char *c = s->c + 4 * column;
    for (size_t i = 0, rows = s->rows, stride = s->c_stride; i < rows; i++, c += stride) {
        vu32 sums[NBL_INT8_STRIP / LANES];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] = load_u32(from.data + i * from.stride + 4 * (column + v * LANES));
        store_with_terms(sums, vectors, &terms, i, column, accumulate, c);
    }
}

static NBL_UNUSED void apply_terms(const nbl_int8_strip *s, const nbl_int8_terms *terms,
                                   nbl_matrix from)
{
    if (s->width == NBL_INT8_STRIP)
        apply_terms_down(s, *terms, from, 0, NBL_INT8_STRIP / LANES);
    else
        for (size_t j = 0; j < s->width; j += NBL_INT8_COLUMNS)
            apply_terms_down(s, *terms, from, j, NBL_INT8_COLUMNS / LANES);
}

#endif
