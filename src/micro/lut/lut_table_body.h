/* Many rows: a word of B becomes a table that stays in L1 while every row looks up its sums.
 * Needs a vector_<isa>.h.
 *
 * Loads bound the look-ups, and stores the tabulating. A 32-byte load does the work of 64
 * multiply-adds from a small table and of 85 from a large one, which takes twice as long to build.
 */
#ifndef NBL_LUT_TABLE_BODY_H
#define NBL_LUT_TABLE_BODY_H

#include "micro/lut/lut_line_body.h"

enum { WIDEST_GROUP = 6, HELD_BITS = 3, HELD = 1 << HELD_BITS };

NBL_INLINE size_t group_width(size_t lines, size_t first)
{
    return lines == NBL_LUT_SMALL_TABLE ? 4 : first < 8 * 5 ? 5 : 6;
}

/* For s8, `row` is a quad and `byte` says which of its rows. */
NBL_INLINE vu32 load_weights(const char *row, size_t byte, size_t v, nbl_type weight_type,
                             nbl_type type)
{
    if (weight_type == NBL_S8) {
        const uint32_t up = (uint32_t)(24 - 8 * byte);
        return pack_lanes((vs32)(load_u32(row + 2 * v * VECTOR_BYTES) << up) >> 24,
                          (vs32)(load_u32(row + (2 * v + 1) * VECTOR_BYTES) << up) >> 24);
    }
    if (type == NBL_S32)
        return (vu32)(widen_s16(row + v * VECTOR_BYTES / 2) & 0xffff) - 0x8000;
    return load_u32(row + v * VECTOR_BYTES) ^ (type == NBL_S16 ? 0x80008000 : 0);
}

/* The sums of every subset of `count` vectors. */
NBL_INLINE void sum_subsets(const vu32 *terms, size_t count, nbl_type type, vu32 *sums)
{
    sums[0] = (vu32){0};
    NBL_UNROLL
    for (size_t set = 1; set < HELD; set++) {
        const size_t rest = set & (set - 1);
        if (set >> count == 0)
            sums[set] = rest ? add(sums[rest], terms[__builtin_ctzll(set)], type)
                             : terms[__builtin_ctzll(set)];
    }
}

/* Writes the entries for `width` rows of B from `first`. Rows past `last` do not exist, but are
 * never selected either, so row `last` is read in their place. */
NBL_INLINE void tabulate_group(const char *b, size_t stride, size_t first, size_t last,
                               size_t width, nbl_type weight_type, nbl_type type, char *table)
{
    const size_t sets = (size_t)1 << width, together = weight_type == NBL_S8 ? NBL_INT8_QUAD : 1;
    const char *rows[WIDEST_GROUP];
    NBL_UNROLL
    for (size_t p = 0; p < width; p++) {
        rows[p] = b + nbl_min((first + p) / together, last / together) * together * stride;
        prefetch((uintptr_t)rows[p] + NBL_LUT_WORD * stride + p % together % 2 * NBL_LINE);
    }
    for (size_t v = 0; v < VECTORS; v++) {
        vu32 weights[WIDEST_GROUP], low[HELD], high[HELD];
        NBL_UNROLL
        for (size_t p = 0; p < width; p++)
            weights[p] = load_weights(rows[p], (first + p) % together, v, weight_type, type);
        sum_subsets(weights, HELD_BITS, type, low);
        sum_subsets(weights + HELD_BITS, width - HELD_BITS, type, high);
        NBL_UNROLL
        for (size_t set = 0; set < sets; set++)
            store_u32(table + set * NBL_LINE + v * VECTOR_BYTES,
                      set < HELD ? low[set] : add(high[set / HELD], low[set % HELD], type));
    }
}

NBL_INLINE void tabulate_as(const nbl_lut_panel *p, size_t depth, size_t lines,
                            nbl_type weight_type, nbl_type type, char *table)
{
    const char *const b = p->b;
    const size_t stride = p->b_stride;
    for (size_t first = 0, width; first < NBL_LUT_WORD; first += width) {
        width = group_width(lines, first);
        if (width == 4) /* rounding `first` tells the compiler that it starts a quad */
            tabulate_group(b, stride, first / 4 * 4, depth - 1, 4, weight_type, type, table);
        else if (width == 5)
            tabulate_group(b, stride, first, depth - 1, 5, weight_type, type, table);
        else
            tabulate_group(b, stride, first, depth - 1, 6, weight_type, type, table);
        table += NBL_LINE << width;
    }
}

static void tabulate(const nbl_lut_panel *p, size_t depth, size_t lines, char *table)
{
    if (p->weight_type == NBL_S8)
        tabulate_as(p, depth, lines, NBL_S8, NBL_S16, table);
    else if (p->type == NBL_S16)
        tabulate_as(p, depth, lines, NBL_S16, NBL_S16, table);
    else if (p->type == NBL_S32)
        tabulate_as(p, depth, lines, NBL_S16, NBL_S32, table);
    else
        tabulate_as(p, depth, lines, NBL_F32, NBL_F32, table);
}

/* Two rows at once, since one is a single chain of dependent additions. */
NBL_INLINE void look_up_pair(const uint64_t *words, size_t lines, const char *table, nbl_type type,
                             const char *from, char *to)
{
    const size_t groups = lines == NBL_LUT_SMALL_TABLE ? 16 : 12;
    const uint64_t pair[2] = {words[0], words[1]};
    line sums[2];
    load_line(&sums[0], from);
    load_line(&sums[1], from + NBL_LINE);
    size_t first = 0;
    NBL_UNROLL
    for (size_t group = 0; group < groups; group++) {
        const size_t width = group_width(lines, first);
        add_line(&sums[0], table + entry_offset(pair[0], first, width, NBL_LINE), type);
        add_line(&sums[1], table + entry_offset(pair[1], first, width, NBL_LINE), type);
        table += NBL_LINE << width;
        first += width;
    }
    NBL_UNROLL
    for (size_t v = 0; v < 2 * VECTORS; v++)
        store_u32(to + v * VECTOR_BYTES, sums[v / VECTORS].v[v % VECTORS]);
}

NBL_INLINE void look_up_as(const nbl_lut_panel *p, const uint64_t *words, size_t lines,
                           const char *table, nbl_type type)
{
    _Alignas(NBL_LINE) static const char zeros[2 * NBL_LINE];
    const char *from = p->fresh ? zeros : p->partial;
    const size_t step = p->fresh ? 0 : sizeof zeros;
    char *to = p->partial;
    for (const uint64_t *const end = words + p->rows; words < end;
         words += 2, from += step, to += sizeof zeros) {
        if (lines == NBL_LUT_SMALL_TABLE)
            look_up_pair(words, NBL_LUT_SMALL_TABLE, table, type, from, to);
        else
            look_up_pair(words, NBL_LUT_LARGE_TABLE, table, type, from, to);
    }
}

static void look_up(const nbl_lut_panel *p, const uint64_t *words, size_t lines, const char *table)
{
    if (p->type == NBL_S16)
        look_up_as(p, words, lines, table, NBL_S16);
    else if (p->type == NBL_S32)
        look_up_as(p, words, lines, table, NBL_S32);
    else
        look_up_as(p, words, lines, table, NBL_F32);
}

#endif
