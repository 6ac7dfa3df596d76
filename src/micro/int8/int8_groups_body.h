/* Multiplies a strip that is made of short groups, and applies each group's zero points and scales
 * while its sums are in registers. Needs what int8_body.h does.
 *
 * A's zero point is usually met by summing B's columns. A kernel that can subtract it from A
 * instead defines SUBTRACTS_ZERO, and
 *
 *   vs16 prepare_difference(vu8 a, int8_t zero, char *to, size_t array_size, vu8 *unsafe)
 *
 * which is prepare_vector() for a - zero. It sets a top bit of *unsafe if that would not be exact.
 */
#ifndef NBL_INT8_GROUPS_BODY_H
#define NBL_INT8_GROUPS_BODY_H

#include "micro/epilogue/convert_body.h"
#include "micro/int8/int8_body.h"

/* A vector of a row at `p`, with `padding` in place of everything from `end` on. */
NBL_INLINE vu8 load_until(const char *row, size_t p, size_t end, size_t depth, uint8_t padding)
{
    if (p + VECTOR_BYTES <= end)
        return load_u8(row + p);
    uint8_t bytes[VECTOR_BYTES];
    if (p + VECTOR_BYTES <= depth) {
        static const uint32_t starts[] = {0,  4,  8,  12, 16, 20, 24, 28,
                                          32, 36, 40, 44, 48, 52, 56, 60};
        const vu8 inside = (vu8)((vs32)load_u32(starts) < (int32_t)(end - p));
        return (load_u8(row + p) & inside) | (padding & ~inside);
    }
    store_u8(bytes, (vu8){0} + padding);
    return load_u8(memcpy(bytes, row + p, end - p));
}

/* Prepares a group of one row, less `zero`, and fills in its start value and sum. False if that is
 * not exact. Its last vector may run on into the next group, which is prepared afterwards. */
NBL_INLINE bool prepare_group(const nbl_int8_rows *a, const char *row, size_t top, size_t group,
                              int8_t zero, char *to, size_t array_size, nbl_int8_row_terms *terms)
{
    const uint8_t padding = (uint8_t)zero ^ a->flip, to_unsigned = a->type == NBL_S8 ? 0x80 : 0;
    vs16 starts = {0}, sums = {0};
    vu8 unsafe = {0};
    size_t p = top;
    for (; p < top + group; p += VECTOR_BYTES) {
        const vu8 x = load_until(row, p, top + group, a->depth, padding);
#ifdef SUBTRACTS_ZERO
        starts += prepare_difference(x ^ a->flip, zero, to + p, array_size, &unsafe);
#else
        starts += prepare_vector(x ^ a->flip, to + p, array_size);
#endif
        sums += add_unsigned_bytes(x ^ to_unsigned);
    }
    if (any_set(unsafe))
        return false;
    /* Each total is below 2^16, so one sum across the lanes gives both. */
    const uint32_t both = sum_lanes(add_halves(starts) | add_halves(sums) << 16);
    terms->start = both & 0xffff;
    terms->sum += (both >> 16) - (uint32_t)(p - top - group) * (padding ^ to_unsigned) -
                  (uint32_t)group * to_unsigned;
    terms->zero -= (uint32_t)zero;
    return true;
}

static NBL_UNUSED void prepare_groups(const nbl_int8_rows *rows, size_t group, char *prepared,
                                      size_t stride, nbl_int8_row_terms *terms,
                                      size_t terms_per_group)
{
    const nbl_int8_rows a = *rows;
    for (size_t i = 0; i < a.rows; i++, prepared += stride) {
        const char *const row = a.data + i * a.stride;
        nbl_int8_row_terms *own = terms + i;
        for (size_t top = 0; top < a.depth; top += group, own += terms_per_group) {
#ifdef SUBTRACTS_ZERO
            if (own->zero && own->zero + 128 < 256 &&
                prepare_group(&a, row, top, group, (int8_t)own->zero, prepared, stride / ARRAYS,
                              own))
                continue;
#endif
            prepare_group(&a, row, top, group, 0, prepared, stride / ARRAYS, own);
        }
    }
}

/* The operands of one group, widened to 32 bits. */
typedef struct group_columns {
    _Alignas(NBL_LINE) uint32_t sums[NBL_INT8_STRIP];
    uint32_t zeros[NBL_INT8_STRIP];
    float scales[NBL_INT8_STRIP];
} group_columns;

/* `type` should be a constant. Returns the OR of the zero points, each moved up by the limit. */
NBL_INLINE vu32 widen_columns_of(nbl_type type, const char *from, size_t width, bool scales,
                                 char *to)
{
    vu32 seen = {0};
    for (size_t j = 0; j < width; j += NBL_INT8_COLUMNS) {
        NBL_UNROLL
        for (size_t v = 0; v < NARROWEST; v++) {
            const char *const at = from + (j + v * LANES) * nbl_type_size(type);
            const vu32 values =
                scales ? (vu32)load_floats(at, type) : (vu32)load_integers(at, type);
            store_u32(to + 4 * (j + v * LANES), values);
            if (!scales && nbl_type_size(type) > 1)
                seen |= values + NBL_INT8_ZERO_LIMIT;
        }
    }
    return seen;
}

/* Row g of an operand. Its rows are far apart, so the hardware does not fetch them in time. */
NBL_INLINE const char *group_row(const nbl_operand *x, size_t g, size_t count, size_t width)
{
    enum { GROUPS_AHEAD = 6 }; /* tuned on Zen 5 */
    const size_t size = nbl_type_size(x->type), stride = x->row_stride * size;
    const size_t later = g + GROUPS_AHEAD;
    const uintptr_t ahead =
        (uintptr_t)x->data +
        (later < count ? later * stride : (later - count) * stride + width * size);
    for (size_t at = 0; at < width * size; at += NBL_LINE)
        prefetch(ahead + at);
    return (const char *)x->data + g * stride;
}

NBL_INLINE vu32 widen_zeros(nbl_type type, const char *from, size_t width, void *to)
{
    return type == NBL_S32  ? widen_columns_of(NBL_S32, from, width, false, to)
           : type == NBL_S8 ? widen_columns_of(NBL_S8, from, width, false, to)
           : type == NBL_U8 ? widen_columns_of(NBL_U8, from, width, false, to)
                            : widen_columns_of(NBL_S16, from, width, false, to);
}

NBL_INLINE const float *widen_scales(nbl_type type, const char *from, size_t width, float *to)
{
    if (type == NBL_F32)
        return (const float *)(const void *)from;
    if (type == NBL_F16)
        widen_columns_of(NBL_F16, from, width, true, (char *)to);
    else
        widen_columns_of(NBL_BF16, from, width, true, (char *)to);
    return to;
}

static NBL_UNUSED bool multiply_groups(const nbl_int8_strip *strip, const nbl_int8_groups *groups)
{
    const nbl_int8_strip s = *strip;
    const nbl_int8_groups all = *groups;
    const size_t count = s.quads / all.quads, group_bytes = all.quads * QUAD * s.width;
    const size_t lead = nbl_max(BYTES_AHEAD, group_bytes), strip_bytes = count * group_bytes;
    group_columns columns;
    nbl_int8_terms terms = {.rows = all.rows, .b_zeros = all.b_zeros.data ? columns.zeros : NULL};
    pass p = {.a = s.a,
              .b = s.b,
              .c = s.c,
              .quads = all.quads,
              .array_size = s.a_stride / ARRAYS,
              .pace = nbl_ceil_div(QUAD * s.width, count_passes(&s))};
    vu32 seen = {0};
    for (size_t g = 0; g < count; g++) {
        if (all.b_zeros.data)
            seen |= widen_zeros(all.b_zeros.type, group_row(&all.b_zeros, g, count, s.width),
                                s.width, columns.zeros);
        if (all.b_scales.data)
            terms.b_scales =
                widen_scales(all.b_scales.type, group_row(&all.b_scales, g, count, s.width),
                             s.width, columns.scales);
        uint32_t any_zero = 0;
        for (size_t i = 0; i < s.rows; i++)
            any_zero |= terms.rows[i].zero;
        terms.column_sums = any_zero ? columns.sums : NULL;
        if (any_zero)
            sum_columns(p.b, s.width, all.quads, false, columns.sums);

        const size_t ahead = g * group_bytes + lead;
        p.ahead = ahead < strip_bytes ? (uintptr_t)s.b + ahead : s.next + (ahead - strip_bytes);
        p.first = g == 0;
        tiles_down(&s, p, FEW_PASSES, &terms);
        p.a += QUAD * all.quads;
        p.b += group_bytes;
        terms.rows += s.rows;
    }
    return !sign_bits(seen >= 2 * NBL_INT8_ZERO_LIMIT);
}

#endif
