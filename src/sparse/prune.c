/* Zeroes all but the heaviest blocks of a dense matrix. */
#include "sparse/dense.h"

#include "system/memory.h"
#include <math.h>

enum { SIDE = NBL_SPARSE_SIDE };

/* A whole number that orders blocks by the sums of their absolute values. For floats it is the bits
 * of that sum as a double. */
NBL_INLINE uint64_t rank_of(const char *from, size_t stride, size_t lines, size_t length,
                            nbl_type type)
{
    double real[SIDE] = {0};
    int32_t whole = 0;
    NBL_UNROLL
    for (size_t i = 0; i < NBL_SPARSE_AREA; i++) {
        union {
            float f32;
            int16_t s16;
            int8_t s8;
        } w = {0};
        if (i / SIDE < lines && i % SIDE < length)
            memcpy(&w, from + i / SIDE * stride + i % SIDE * nbl_type_size(type),
                   nbl_type_size(type));
        if (type == NBL_F32)
            real[i % SIDE] += (double)fabsf(w.f32);
        else
            whole += abs(type == NBL_S16 ? w.s16 : w.s8);
    }
    const double sum = (real[0] + real[1]) + (real[2] + real[3]);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return type == NBL_F32 ? bits : (uint64_t)whole;
}

/* Ranks are numbered down each strip in turn, which is the order in which ties are kept. */
typedef struct ranking {
    nbl_lines b;
    uint64_t *ranks;
    size_t band_step, block_step; /* between the numbers of neighbours */
} ranking;

/* Returns the largest rank. */
NBL_INLINE uint64_t rank_blocks(ranking r, nbl_type type)
{
    uint64_t largest = 0;
    for (size_t line = 0; line < r.b.count; line += SIDE, r.ranks += r.band_step)
        for (size_t e = 0; e < r.b.length; e += SIDE) {
            const nbl_rect block = nbl_block_at(&r.b, line, e);
            const char *const from = r.b.data + line * r.b.stride + e * nbl_type_size(type);
            const uint64_t rank = nbl_is_whole(block)
                                      ? rank_of(from, r.b.stride, SIDE, SIDE, type)
                                      : rank_of(from, r.b.stride, block.rows, block.columns, type);
            r.ranks[e / SIDE * r.block_step] = rank;
            largest = nbl_max(largest, rank);
        }
    return largest;
}

/* Replaces the `kept` highest ranks with 1 and the others with 0. The lowest that is kept is found
 * a byte at a time, from a count of the ranks that share the bytes found so far. */
static void keep_highest(uint64_t *ranks, size_t count, uint64_t largest, size_t kept)
{
    uint64_t least = 0;
    for (int shift = (63 - __builtin_clzll(largest | 1)) / 8 * 8; shift >= 0; shift -= 8) {
        size_t counts[256] = {0}, byte = 255;
        for (size_t i = 0; i < count; i++) {
            const uint64_t differs = (ranks[i] ^ least) >> shift;
            counts[(differs > 255 ? i : differs) % 256] += differs <= 255;
        }
        for (; counts[byte] < kept; byte--)
            kept -= counts[byte];
        least |= (uint64_t)byte << shift;
        if (counts[byte] == kept)
            break;
    }
    for (size_t i = 0; i < count; i++) {
        const bool tie_kept = ranks[i] == least && kept;
        kept -= tie_kept;
        ranks[i] = ranks[i] > least || tie_kept;
    }
}

NBL_INLINE void zero_blocks(ranking r, size_t size, char *b)
{
    for (size_t line = 0; line < r.b.count; line += SIDE, r.ranks += r.band_step)
        for (size_t e = 0; e < r.b.length; e += SIDE) {
            const nbl_rect block = nbl_block_at(&r.b, line, e);
            char *const to = b + line * r.b.stride + e * size;
            for (size_t i = 0; i < block.rows && !r.ranks[e / SIDE * r.block_step]; i++)
                if (block.columns == SIDE)
                    memset(to + i * r.b.stride, 0, SIDE * size);
                else
                    memset(to + i * r.b.stride, 0, block.columns * size);
        }
}

NBL_INLINE nbl_status prune(ranking r, size_t count, size_t kept, nbl_type type, char *b)
{
    const uint64_t infinity = 0x7ff0000000000000, largest = rank_blocks(r, type);
    if (largest >= infinity)
        return NBL_ERR_VALUE;
    keep_highest(r.ranks, count, largest, kept);
    zero_blocks(r, nbl_type_size(type), b);
    return NBL_OK;
}

nbl_status nbl_dense_prune(const nbl_dense_source *source, double density, char *b)
{
    const size_t down = nbl_ceil_div(source->k, SIDE), count = down * nbl_ceil_div(source->n, SIDE);
    const size_t kept = (size_t)llround(density * (double)count);
    if (count == 0)
        return NBL_OK;
    const bool by_columns = nbl_by_columns(source);
    const ranking r = {.b = nbl_lines_of(source, &source->b),
                       .ranks = nbl_allocate(count * sizeof(uint64_t)),
                       .band_step = by_columns ? down : 1,
                       .block_step = by_columns ? 1 : down};
    if (!r.ranks)
        return NBL_ERR_MEMORY;
    const nbl_status status = r.b.type == NBL_F32   ? prune(r, count, kept, NBL_F32, b)
                              : r.b.type == NBL_S16 ? prune(r, count, kept, NBL_S16, b)
                                                    : prune(r, count, kept, NBL_S8, b);
    nbl_free(r.ranks);
    return status;
}
