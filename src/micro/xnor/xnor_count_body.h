/* The XNOR kernel that counts the bits of a ^ b, straight from the stored layout. Needs a
 * vector_<isa>.h, and
 *
 *   MR, STRIPS                    the largest tile
 *   vu32 tally(counts, vu32 bits) counts plus the set bits, kept by the byte or by the lane
 *   vu32 total(counts)            what each lane holds
 *   TALLIES                       how often tally() can be applied before a count overflows
 *   CARRY_SAVE                    true if tally() costs more than a full adder. Four words then go
 *                                 through three adders, and only their carry is tallied.
 */
#ifndef NBL_XNOR_COUNT_BODY_H
#define NBL_XNOR_COUNT_BODY_H

#include "micro/xnor/xnor_kernels.h"

enum {
    STRIP_VECTORS = NBL_XNOR_STRIP / LANES,
    TILE = MR * STRIPS * STRIP_VECTORS,
    STEP = CARRY_SAVE ? 4 : 1, /* words */
    AHEAD = 2048
};

NBL_NOINLINE void put_some_sums(char *c, size_t count, bool accumulate, const uint32_t *sums)
{
    for (size_t j = 0; j < count; j++, c += sizeof *sums) {
        const uint32_t sum = sums[j] + (accumulate ? (uint32_t)nbl_load_s32(c) : 0);
        memcpy(c, &sum, sizeof sum);
    }
}

/* Adds or stores `columns` sums, which `vectors` vectors hold. */
NBL_INLINE void put_sums(char *c, size_t columns, bool accumulate, const vu32 *sums, size_t vectors)
{
    if (columns < vectors * LANES) {
        uint32_t lanes[4 * LANES];
        NBL_UNROLL
        for (size_t v = 0; v < vectors; v++)
            store_u32(lanes + v * LANES, sums[v]);
        put_some_sums(c, columns, accumulate, lanes);
        return;
    }
    NBL_UNROLL
    for (size_t v = 0; v < vectors; v++, c += VECTOR_BYTES)
        store_u32(c, accumulate ? sums[v] + load_u32(c) : sums[v]);
}

/* A full adder on every bit: leaves the sum, and returns the carry. */
NBL_INLINE vu32 add_bits(vu32 *sum, vu32 x, vu32 y)
{
    const vu32 odd = x ^ y, carry = (x & y) | (*sum & odd);
    *sum ^= odd;
    PIN(*sum);
    return carry;
}

NBL_INLINE size_t vector_offset(size_t v, size_t b_stride)
{
    return v / STRIP_VECTORS * b_stride + v % STRIP_VECTORS * VECTOR_BYTES;
}

/* The bits in which row i and vector v differ, in one word. */
NBL_INLINE vu32 unequal(const nbl_xnor_task *t, size_t i, size_t v, size_t word)
{
    return broadcast_u32(t->a + i * t->a_stride + 4 * word) ^
           load_u32(t->b + vector_offset(v, t->b_stride) + NBL_LINE * word);
}

/* The distances of a tile so far are STEP * (totals + counts) + 2 * twos + ones. */
typedef struct counters {
    vu32 totals[TILE], counts[TILE], twos[TILE], ones[TILE];
} counters;

NBL_INLINE void count_step(const nbl_xnor_task *t, size_t rows, size_t vectors, counters *c)
{
    /* A taller tile finds B in cache, or has the time to wait for it. */
    const size_t lines = rows == 1 ? vectors / STRIP_VECTORS * STEP : 0;
    NBL_UNROLL
    for (size_t line = 0; line < lines; line++)
        prefetch((uintptr_t)t->b + line / STEP * t->b_stride + line % STEP * NBL_LINE + AHEAD);
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++) {
        const size_t i = at / vectors, v = at % vectors;
        vu32 bits = unequal(t, i, v, 0);
        if (CARRY_SAVE) {
            const vu32 first = add_bits(&c->ones[at], bits, unequal(t, i, v, 1));
            const vu32 second = add_bits(&c->ones[at], unequal(t, i, v, 2), unequal(t, i, v, 3));
            bits = add_bits(&c->twos[at], first, second);
        }
        c->counts[at] = tally(c->counts[at], bits);
        PIN(c->counts[at]);
    }
}

/* A tile at the left of t, from row `top` down. */
NBL_INLINE void count_tile(nbl_xnor_task t, size_t top, size_t rows, size_t vectors)
{
    t.a += top * t.a_stride;
    t.c += top * t.c_stride;
    const size_t words = nbl_xnor_words(t.depth);
    counters c;
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++)
        c.totals[at] = c.counts[at] = c.twos[at] = c.ones[at] = (vu32){0};

    for (size_t left = words / STEP, steps; left; left -= steps) {
        steps = nbl_min(left, TALLIES);
        const char *const end = t.a + 4 * STEP * steps;
        do {
            count_step(&t, rows, vectors, &c);
            t.a += 4 * STEP;
            t.b += NBL_LINE * STEP;
        } while (t.a < end);
        NBL_UNROLL
        for (size_t at = 0; at < rows * vectors; at++) {
            c.totals[at] += total(c.counts[at]);
            c.counts[at] = (vu32){0};
        }
    }

    if (CARRY_SAVE) {
        NBL_UNROLL
        for (size_t at = 0; at < rows * vectors; at++)
            c.counts[at] = tally(2 * tally(c.counts[at], c.twos[at]), c.ones[at]);
        for (size_t word = 0; word < words % STEP; word++) {
            NBL_UNROLL
            for (size_t at = 0; at < rows * vectors; at++)
                c.counts[at] = tally(c.counts[at], unequal(&t, at / vectors, at % vectors, word));
        }
    }
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++) {
        const vu32 distance = CARRY_SAVE ? STEP * c.totals[at] + total(c.counts[at]) : c.totals[at];
        c.totals[at] = (uint32_t)t.depth - 2 * distance;
    }
    NBL_UNROLL
    for (size_t i = 0; i < rows; i++)
        put_sums(t.c + i * t.c_stride, t.columns, t.accumulate, &c.totals[i * vectors], vectors);
}

/* The strips from `first` to `end`, in tiles that are `strips` wide. */
NBL_INLINE void count_across(const nbl_xnor_task *slice, size_t first, size_t end, size_t strips)
{
    for (size_t strip = first; strip < end; strip += strips) {
        nbl_xnor_task t = *slice;
        t.columns -= strip * NBL_XNOR_STRIP;
        t.b += strip * t.b_stride;
        t.c += strip * NBL_XNOR_STRIP * sizeof(int32_t);
        size_t i = 0;
        for (; i + MR <= t.rows; i += MR)
            count_tile(t, i, MR, strips * STRIP_VECTORS);
        NBL_UNROLL
        for (size_t rows = 1; rows < MR; rows++)
            if (t.rows - i == rows)
                count_tile(t, i, rows, strips * STRIP_VECTORS);
    }
}

/* If rows pass over B more than once, it goes in slices that stay in L1 meanwhile. */
static void count(const nbl_xnor_task *task)
{
    const size_t words = nbl_xnor_words(task->depth);
    const size_t slices =
        task->rows <= MR ? 1 : nbl_ceil_div(words * STRIPS * NBL_LINE, nbl_cache_size(1) / 2);
    const size_t slice = nbl_round_up(nbl_ceil_div(words, slices), STEP);
    const size_t wide = nbl_ceil_div(task->columns, NBL_XNOR_STRIP) / STRIPS * STRIPS;
    for (size_t word = 0; word < words; word += slice) {
        nbl_xnor_task t = *task;
        t.depth = nbl_min(slice * NBL_XNOR_WORD, t.depth - word * NBL_XNOR_WORD);
        t.a += 4 * word;
        t.b += word * NBL_LINE;
        t.accumulate |= word > 0;
        count_across(&t, 0, wide, STRIPS);
        if (STRIPS > 1)
            count_across(&t, wide, nbl_ceil_div(t.columns, NBL_XNOR_STRIP), 1);
    }
}

#define COUNT_KERNEL(name, needs, products_per_ns)                                                 \
    {                                                                                              \
        {name, needs, 0}, MR, products_per_ns, 0, 0, count, pack, unpack                           \
    }

#endif
