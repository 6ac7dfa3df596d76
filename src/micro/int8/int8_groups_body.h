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
#include "micro/int8/int8_quantise_body.h"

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

/* `type` should be a constant. Returns where the 32-bit values are, which is `from` if they need no
 * widening. Zero points that might be past the limit are moved up by it, and ORed into *seen. */
NBL_INLINE const void *widen_columns(nbl_type type, const char *from, size_t width, void *to,
                                     vu32 *seen)
{
    NBL_UNROLL
    for (size_t j = 0; j < NBL_INT8_STRIP; j += NBL_INT8_COLUMNS) {
        NBL_UNROLL
        for (size_t v = 0; v < NARROWEST; v++) {
            const size_t column = nbl_min(j, width - NBL_INT8_COLUMNS) + v * LANES;
            const char *const at = from + column * nbl_type_size(type);
            const vu32 values = seen ? (vu32)load_integers(at, type) : (vu32)load_floats(at, type);
            if (nbl_type_size(type) < 4)
                store_u32((char *)to + 4 * column, values);
            if (seen && nbl_type_size(type) > 1)
                *seen |= values + NBL_INT8_ZERO_LIMIT;
        }
    }
    return nbl_type_size(type) < 4 ? to : (const void *)from;
}

NBL_INLINE const void *widen_zeros(nbl_type type, const char *from, size_t width, void *to,
                                   vu32 *seen)
{
    return type == NBL_S32  ? widen_columns(NBL_S32, from, width, to, seen)
           : type == NBL_S8 ? widen_columns(NBL_S8, from, width, to, seen)
           : type == NBL_U8 ? widen_columns(NBL_U8, from, width, to, seen)
                            : widen_columns(NBL_S16, from, width, to, seen);
}

NBL_INLINE const void *widen_scales(nbl_type type, const char *from, size_t width, void *to)
{
    return type == NBL_F32   ? from
           : type == NBL_F16 ? widen_columns(NBL_F16, from, width, to, NULL)
                             : widen_columns(NBL_BF16, from, width, to, NULL);
}

/* One of B's operands, a row for each group. The rows are too far apart for the hardware to fetch
 * them in time, so the one GROUPS_AHEAD further on is prefetched. */
enum { GROUPS_AHEAD = 3 }; /* tuned on Zen 5 */
typedef struct operand_walk {
    const char *row; /* NULL if there is no operand */
    size_t stride;
    nbl_type type;
    uintptr_t ahead, next_strip;
} operand_walk;

/* What is carried from one group of a strip to the next. */
typedef struct group_walk {
    operand_walk zeros, scales;
    size_t rows_to_fetch;      /* before the prefetches go on to the next strip's operands */
    size_t ahead, strip_bytes; /* how far into the strip B is being prefetched, and its end */
    vu32 seen;                 /* the OR of B's zero points, each moved up by the limit */
} group_walk;

NBL_INLINE operand_walk start_operand(const nbl_operand *x, size_t width)
{
    const size_t size = nbl_type_size(x->type), stride = x->row_stride * size;
    return (operand_walk){.row = x->data,
                          .stride = stride,
                          .type = x->type,
                          .ahead = (uintptr_t)x->data + GROUPS_AHEAD * stride,
                          .next_strip = (uintptr_t)x->data + width * size};
}

NBL_INLINE group_walk start_walk(const nbl_int8_strip *s, const nbl_int8_groups *groups)
{
    const size_t count = s->quads / groups->quads;
    return (group_walk){.zeros = start_operand(&groups->b_zeros, s->width),
                        .scales = start_operand(&groups->b_scales, s->width),
                        .rows_to_fetch = count - nbl_min(count, GROUPS_AHEAD),
                        .ahead = nbl_max(nbl_prefetch_distance(), groups->quads * QUAD * s->width),
                        .strip_bytes = s->quads * QUAD * s->width};
}

NBL_INLINE const char *next_row(operand_walk *x, bool to_next_strip)
{
    if (to_next_strip)
        x->ahead = x->next_strip;
    NBL_UNROLL
    for (size_t at = 0; at <= 4 * NBL_INT8_STRIP; at += NBL_LINE)
        prefetch(x->ahead + at);
    x->ahead += x->stride;
    const char *const row = x->row;
    x->row += x->stride;
    return row;
}

/* Points the terms at the next group's zero points and scales. Returns where to prefetch B. */
NBL_INLINE uintptr_t next_group(group_walk *w, const nbl_int8_strip *s, size_t width, size_t quads,
                                group_columns *columns, nbl_int8_terms *terms)
{
    const bool to_next_strip = w->rows_to_fetch == 0;
    w->rows_to_fetch = to_next_strip ? SIZE_MAX : w->rows_to_fetch - 1;
    if (w->zeros.row)
        terms->b_zeros = widen_zeros(w->zeros.type, next_row(&w->zeros, to_next_strip), width,
                                     columns->zeros, &w->seen);
    if (w->scales.row)
        terms->b_scales = widen_scales(w->scales.type, next_row(&w->scales, to_next_strip), width,
                                       columns->scales);
    const size_t ahead = w->ahead;
    w->ahead += quads * QUAD * width;
    return ahead < w->strip_bytes ? (uintptr_t)s->b + ahead : s->next + (ahead - w->strip_bytes);
}

NBL_INLINE bool within_limit(const group_walk *w)
{
    return !sign_bits(w->seen >= 2 * NBL_INT8_ZERO_LIMIT);
}

NBL_NOINLINE bool multiply_tiles_of_groups(const nbl_int8_strip *restrict s,
                                           const nbl_int8_groups *groups)
{
    const size_t quads = groups->quads;
    group_walk walk = start_walk(s, groups);
    group_columns columns;
    nbl_int8_terms terms = {.rows = groups->rows};
    pass p = {.a = s->a,
              .row_start = s->a, /* unused here, but moved on with the rows */
              .b = s->b,
              .c = s->c,
              .quads = quads,
              .array_size = s->a_stride / ARRAYS,
              .first = true,
              .pace = nbl_ceil_div(QUAD * s->width, count_passes(s))};
    for (size_t q = 0; q < s->quads; q += quads) {
        p.ahead = next_group(&walk, s, s->width, quads, &columns, &terms);
        uint32_t any_zero = 0;
        for (size_t i = 0; i < s->rows; i++)
            any_zero |= terms.rows[i].zero;
        terms.column_sums = any_zero ? columns.sums : NULL;
        if (any_zero)
            sum_columns(p.b, s->width, quads, false, columns.sums);
        tiles_down(s, p, FEW_PASSES, &terms);
        p.a += QUAD * quads;
        p.b += QUAD * quads * s->width;
        p.first = false;
        terms.rows += s->rows;
    }
    return within_limit(&walk);
}

/* One row by a whole strip, as in decoding. A group is then so little work that finding the way
 * through the tiles above would take a third of the time. */
NBL_NOINLINE bool multiply_row_of_groups(const nbl_int8_strip *restrict s,
                                         const nbl_int8_groups *groups)
{
    enum { B_STRIDE = QUAD * NBL_INT8_STRIP };
    const size_t quads = groups->quads, array_size = s->a_stride / ARRAYS,
                 vectors = tile_vectors(1);
    group_walk walk = start_walk(s, groups);
    group_columns columns;
    nbl_int8_terms terms = {.rows = groups->rows};
    _Alignas(NBL_LINE) char c[4 * NBL_INT8_STRIP] = {0};
    if (s->accumulate)
        memcpy(c, s->c, sizeof c);
    const int8_t *b = s->b;
    for (const char *a = s->a, *const end = a + QUAD * s->quads; a < end;
         a += QUAD * quads, b += quads * B_STRIDE, terms.rows++) {
        uintptr_t ahead = next_group(&walk, s, NBL_INT8_STRIP, quads, &columns, &terms);
        terms.column_sums = terms.rows->zero ? columns.sums : NULL;
        if (terms.rows->zero)
            sum_vectors(b, B_STRIDE, quads, WIDEST, true, columns.sums);
        for (size_t left = 0; left < WIDEST; left += vectors) {
            accumulator sums[WIDEST];
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[v] = holding(broadcast_u32(&terms.rows->start));
            size_t q = 0;
            do {
                ahead = look_ahead(ahead, vectors * VECTOR_BYTES, vectors, FEW_PASSES);
                NBL_UNROLL
                for (size_t v = 0; v < vectors; v++)
                    sums[v] = dot(sums[v], load_quad(a + QUAD * q, array_size),
                                  load_u8(b + q * B_STRIDE + (left + v) * VECTOR_BYTES));
            } while (++q < quads);
            vu32 row[WIDEST];
            NBL_UNROLL
            for (size_t v = 0; v < vectors; v++)
                row[v] = total(sums[v]);
            store_with_terms(row, vectors, &terms, 0, left * LANES, true, c + left * VECTOR_BYTES);
        }
    }
    memcpy(s->c, c, sizeof c);
    return within_limit(&walk);
}

static NBL_UNUSED bool multiply_groups(const nbl_int8_strip *strip, const nbl_int8_groups *groups)
{
    return strip->rows == 1 && strip->width == NBL_INT8_STRIP
               ? multiply_row_of_groups(strip, groups)
               : multiply_tiles_of_groups(strip, groups);
}

#define INT8_MEMBERS                                                                               \
    .mr = MR, .arrays = ARRAYS, .tools.sum_columns = sum_columns, .prepare = prepare,              \
    .multiply = multiply, .apply_terms = apply_terms, .quantise_lines = quantise_lines,            \
    .dot_lines = dot_lines, .dot_groups = dot_groups, .prepare_groups = prepare_groups,            \
    .multiply_groups = multiply_groups

#endif
