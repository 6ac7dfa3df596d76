/* From the rows of a head, of any type, to vectors of f32. Every value is exact. */
#ifndef NBL_ATTENTION_ROWS_BODY_H
#define NBL_ATTENTION_ROWS_BODY_H

#include "micro/attention/attention_kernels.h"
#include "micro/epilogue/convert_body.h"

enum { BLOCK = NBL_CACHE_BLOCK, BLOCK_VECTORS = BLOCK / LANES, TILE = NBL_TILE_POSITIONS };

/* Calls a function with the type as a constant, after its other arguments. */
#define WITH_TYPE(type, function, ...)                                                             \
    ((type) == NBL_F16    ? function(__VA_ARGS__, NBL_F16)                                         \
     : (type) == NBL_BF16 ? function(__VA_ARGS__, NBL_BF16)                                        \
     : (type) == NBL_Q8_0 ? function(__VA_ARGS__, NBL_Q8_0)                                        \
     : (type) == NBL_Q4_0 ? function(__VA_ARGS__, NBL_Q4_0)                                        \
                          : function(__VA_ARGS__, NBL_F32))

NBL_INLINE vf32 block_scale(const char *block)
{
    uint16_t half;
    memcpy(&half, block, sizeof half);
    const vu16 halves = (vu16){0} + half;
    return widen_f16(&halves);
}

/* Vector v of a run of `vectors`, which is a power of two, and starts at a multiple of that many.
 * The compiler shares a block's scale among its vectors. */
NBL_INLINE vf32 values_at(const char *row, size_t column, size_t v, size_t vectors, nbl_type type)
{
    const char *const from = row + nbl_bytes_of(type, column) + nbl_bytes_of(type, v * LANES);
    if (!nbl_is_blocks(type))
        return load_floats(from, type);
    const size_t place = (vectors < BLOCK_VECTORS ? column % BLOCK : 0) + v * LANES % BLOCK;
    const vf32 scale = block_scale(from);
    if (type == NBL_Q8_0)
        return to_f32(widen_s8(from + 2 + place)) * scale;
    /* The first half of a block is in the low nibbles. */
    const vs32 codes = widen_u8(from + 2 + place % 16) >> (int)(place / 16 * 4) & 15;
    return to_f32(codes - 8) * scale;
}

/* The slow way, for gaps between values and for a row's ragged end. Past that are zeros. */
NBL_NOINLINE vf32 gather_values(const nbl_head *head, const char *row, size_t column)
{
    const size_t size = nbl_type_size(head->type);
    const ptrdiff_t stride = head->column_stride ? head->column_stride : (ptrdiff_t)size;
    char values[VECTOR_BYTES] = {0};
    for (size_t i = 0; i < LANES && column + i < head->width; i++) {
        const char *const from = row + (ptrdiff_t)(column + i) * stride;
        if (size == 4)
            memcpy(values + 4 * i, from, 4);
        else if (size == 2)
            memcpy(values + 2 * i, from, 2);
        else
            values[i] = *from;
    }
    return load_floats(values, head->type);
}

NBL_INLINE const char *row_of(const nbl_head_product *p, size_t j)
{
    return p->b.data + p->indices[j] * p->b.row_stride;
}

/* For a constant count of vectors. */
NBL_INLINE void fetch_values(uintptr_t address, size_t vectors, nbl_type type)
{
    NBL_UNROLL
    for (size_t i = 0; i < nbl_bytes_of(type, nbl_max(vectors * LANES, BLOCK)); i += NBL_LINE)
        prefetch(address + i);
}

NBL_INLINE void copy_typed_rows(const nbl_head_product *product, nbl_rect part, float *to,
                                size_t stride, nbl_type type)
{
    const nbl_head_product p = *product;
    const size_t whole = p.b.column_stride ? 0 : part.columns / LANES * LANES;
    for (size_t j = part.row; j < part.row + part.rows; j++, to += stride) {
        if (!(p.seen >> j & 1)) {
            memset(to, 0, nbl_round_up(part.columns, LANES) * sizeof(float));
            continue;
        }
        const char *const row = row_of(&p, j), *from = row + nbl_bytes_of(type, part.column);
        size_t i = 0;
        for (; i + BLOCK <= whole; i += BLOCK, from += nbl_bytes_of(type, BLOCK)) {
            NBL_UNROLL
            for (size_t v = 0; v < BLOCK_VECTORS; v++)
                store_f32(to + i + v * LANES, values_at(from, 0, v, BLOCK_VECTORS, type));
        }
        for (; i < whole; i += LANES)
            store_f32(to + i, values_at(row, part.column + i, 0, 1, type));
        for (; i < part.columns; i += LANES)
            store_f32(to + i, gather_values(&product->b, row, part.column + i));
    }
}

/* Part of B as rows of f32, padded to whole vectors. */
NBL_NOINLINE void copy_rows(const nbl_head_product *p, nbl_rect part, float *to, size_t stride)
{
    WITH_TYPE(p->b.type, copy_typed_rows, p, part, to, stride);
}

NBL_INLINE void scale_row(float *row, size_t width, float factor)
{
    for (size_t i = 0; i < width; i += LANES)
        store_f32(row + i, load_f32(row + i) * factor);
}

static void read_row(const nbl_head *head, float factor, float *to)
{

    const nbl_head_product p = {.b = *head, .indices = &(int32_t){0}, .seen = 1};
    copy_rows(&p, (nbl_rect){.rows = 1, .columns = head->width}, to, 0);
    scale_row(to, head->width, factor);
}

#endif
