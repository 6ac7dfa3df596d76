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

#include "micro/xnor.h"

enum {
    STRIP_VECTORS = NBL_XNOR_STRIP / LANES,
    TILE = MR * STRIPS * STRIP_VECTORS,
    STEP = CARRY_SAVE ? 4 : 1, /* words */
    AHEAD = 2048
};

/* Adds or stores the sums for columns j and on, but none from `columns` on. */
NBL_INLINE void put_sums(char *row, size_t j, size_t columns, bool accumulate, vu32 sums)
{
    if (j + LANES <= columns) {
        store_u32(row + 4 * j, accumulate ? sums + load_u32(row + 4 * j) : sums);
        return;
    }
    uint32_t lanes[LANES];
    store_u32(lanes, sums);
    for (const uint32_t *lane = lanes; j < columns; j++, lane++) {
        const uint32_t sum = *lane + (accumulate ? (uint32_t)nbl_load_s32(row + 4 * j) : 0);
        memcpy(row + 4 * j, &sum, sizeof sum);
    }
}

/* A full adder on every bit: leaves the sum, and returns the carry. */
NBL_INLINE vu32 add_bits(vu32 *sum, vu32 x, vu32 y)
{
    const vu32 odd = x ^ y, carry = (x & y) | (*sum & odd);
    *sum ^= odd;
    PIN(*sum);
    return carry;
}

NBL_INLINE vu32 unequal(const char *a, const char *b, size_t word)
{
    return broadcast_u32(a + 4 * word) ^ load_u32(b + NBL_LINE * word);
}

NBL_INLINE size_t vector_offset(size_t v, size_t b_stride)
{
    return v / STRIP_VECTORS * b_stride + v % STRIP_VECTORS * VECTOR_BYTES;
}

/* The tile at the top left of t, which is no deeper than the counts allow. */
NBL_INLINE void count_tile(const nbl_xnor_task *t, size_t rows, size_t strips)
{
    const size_t vectors = strips * STRIP_VECTORS, words = nbl_xnor_words(t->depth);
    const size_t a_stride = t->a_stride, b_stride = t->b_stride;
    const size_t prefetches = rows == 1 ? strips * STEP : 0; /* taller tiles find B in cache */
    vu32 counts[TILE], ones[TILE], twos[TILE];
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++)
        counts[at] = ones[at] = twos[at] = (vu32){0};

    const char *a = t->a, *b = t->b;
    for (size_t left = words / STEP; left; left--, a += 4 * STEP, b += NBL_LINE * STEP) {
        NBL_UNROLL
        for (size_t line = 0; line < prefetches; line++)
            prefetch((uintptr_t)b + line / STEP * b_stride + line % STEP * NBL_LINE + AHEAD);
        NBL_UNROLL
        for (size_t at = 0; at < rows * vectors; at++) {
            const char *const x = a + at / vectors * a_stride;
            const char *const y = b + vector_offset(at % vectors, b_stride);
            vu32 bits = unequal(x, y, 0);
            if (CARRY_SAVE) {
                const vu32 carry = add_bits(&ones[at], bits, unequal(x, y, 1));
                bits = add_bits(&twos[at], carry,
                                add_bits(&ones[at], unequal(x, y, 2), unequal(x, y, 3)));
            }
            counts[at] = tally(counts[at], bits);
            PIN(counts[at]);
        }
    }

    vu32 sums[TILE];
    NBL_UNROLL
    for (size_t at = 0; at < rows * vectors; at++) {
        vu32 distance = STEP * total(counts[at]);
        if (CARRY_SAVE) {
            vu32 rest = tally(2 * tally((vu32){0}, twos[at]), ones[at]);
            for (size_t word = 0; word < words % STEP; word++)
                rest = tally(rest, unequal(a + at / vectors * a_stride,
                                           b + vector_offset(at % vectors, b_stride), word));
            distance += total(rest);
        }
        sums[at] = (uint32_t)t->depth - 2 * distance;
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < vectors; v++)
            put_sums(t->c + i * t->c_stride, v * LANES, t->columns, t->accumulate,
                     sums[i * vectors + v]);
}

NBL_INLINE void count_down(nbl_xnor_task t, size_t strips)
{
    for (; t.rows > MR; t.rows -= MR, t.a += MR * t.a_stride, t.c += MR * t.c_stride)
        count_tile(&t, MR, strips);
    NBL_UNROLL
    for (size_t rows = 1; rows <= MR; rows++)
        if (t.rows == rows)
            count_tile(&t, rows, strips);
}

/* Strips go in slices that stay in L1 while every row passes over them. */
static void count(const nbl_xnor_task *task)
{
    const size_t words = nbl_xnor_words(task->depth);
    const size_t most = nbl_min(TALLIES * STEP, nbl_cache_size(1) / 2 / (STRIPS * NBL_LINE));
    const size_t slice =
        words <= most ? words : nbl_round_up(nbl_ceil_div(words, nbl_ceil_div(words, most)), STEP);
    for (size_t j = 0, strips; j < task->columns; j += strips * NBL_XNOR_STRIP) {
        strips = task->columns - j > (STRIPS - 1) * NBL_XNOR_STRIP ? STRIPS : 1;
        for (size_t word = 0; word < words; word += slice) {
            nbl_xnor_task t = *task;
            t.columns -= j;
            t.depth = nbl_min(slice * NBL_XNOR_WORD, t.depth - word * NBL_XNOR_WORD);
            t.a += 4 * word;
            t.b += j / NBL_XNOR_STRIP * t.b_stride + word * NBL_LINE;
            t.accumulate |= word > 0;
            t.c += 4 * j;
            if (strips == STRIPS)
                count_down(t, STRIPS);
            else
                count_down(t, 1);
        }
    }
}

#define COUNT_KERNEL(name, needs, products_per_ns)                                                 \
    {                                                                                              \
        {name, needs, 0}, MR, products_per_ns, 0, 0, count, pack, unpack                           \
    }

#endif
