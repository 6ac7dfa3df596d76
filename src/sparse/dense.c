/* Blocks from a dense matrix, and pruning one. */
#include "sparse/sources.h"

#include <math.h>
#include <stdlib.h>

enum { SIDE = NBL_SPARSE_SIDE };

NBL_INLINE size_t offset_of(const nbl_operand *x, size_t row, size_t column, size_t size)
{
    return (row * x->row_stride + column * x->column_stride) * size;
}

NBL_INLINE uint32_t bits_at(const nbl_operand *x, size_t row, size_t column)
{
    const size_t size = nbl_type_size(x->type);
    const uint8_t *const from = (const uint8_t *)x->data + offset_of(x, row, column, size);
    return (uint32_t)(size == 4 ? nbl_load_s32(from) : size == 2 ? from[0] | from[1] << 8 : *from);
}

/* A negative zero is a zero. */
NBL_INLINE bool is_set(const nbl_operand *x, size_t row, size_t column)
{
    const uint32_t sign = nbl_is_float(x->type) ? 1U << (8 * nbl_type_size(x->type) - 1) : 0;
    return bits_at(x, row, column) & ~sign;
}

/* The part of B in the block that starts here. */
static nbl_rect block_at(const nbl_dense_source *source, size_t row, size_t column)
{
    return (nbl_rect){row, column, nbl_min(SIDE, source->k - row),
                      nbl_min(SIDE, source->n - column)};
}

static bool is_kept(const nbl_dense_source *source, nbl_rect block)
{
    const nbl_operand x = source->mask.data ? source->mask : source->b;
    for (size_t j = 0; j < block.columns; j++)
        for (size_t p = 0; p < block.rows; p++)
            if (is_set(&x, block.row + p, block.column + j))
                return true;
    return false;
}

size_t nbl_dense_count(const nbl_dense_source *source)
{
    size_t count = 0;
    for (size_t column = 0; column < source->n; column += SIDE)
        for (size_t row = 0; row < source->k; row += SIDE)
            count += is_kept(source, block_at(source, row, column));
    return count;
}

static void copy_block(const nbl_dense_source *source, nbl_rect block, char *to)
{
    const size_t size = nbl_type_size(source->b.type);
    memset(to, 0, NBL_SPARSE_AREA * size);
    for (size_t j = 0; j < block.columns; j++)
        for (size_t p = 0; p < block.rows; p++)
            if (!source->mask.data || is_set(&source->mask, block.row + p, block.column + j)) {
                const uint32_t bits = bits_at(&source->b, block.row + p, block.column + j);
                memcpy(to + nbl_sparse_slot(source->b.type, p, j) * size, &bits, size);
            }
}

void nbl_dense_write(const nbl_dense_source *source, const nbl_sparse_layout *layout, char *payload)
{
    nbl_sparse_word *const starts = (void *)(payload + layout->starts);
    nbl_sparse_word *const positions = (void *)(payload + layout->positions);
    uint32_t count = 0;
    for (size_t strip = 0; strip < layout->strips; strip++) {
        starts[strip] = count;
        for (size_t row = 0; row < source->k; row += SIDE) {
            const nbl_rect block = block_at(source, row, strip * SIDE);
            if (is_kept(source, block)) {
                copy_block(source, block, payload + count * layout->block_size);
                positions[count++] = (uint32_t)row;
            }
        }
    }
    starts[layout->strips] = count;
}

static double magnitude(const nbl_operand *b, nbl_rect block)
{
    double sum = 0;
    for (size_t j = 0; j < block.columns; j++)
        for (size_t p = 0; p < block.rows; p++) {
            const uint32_t bits = bits_at(b, block.row + p, block.column + j);
            float real;
            memcpy(&real, &bits, sizeof real);
            sum += b->type == NBL_F32 ? fabs((double)real)
                                      : abs(b->type == NBL_S16 ? (int16_t)bits : (int8_t)bits);
        }
    return sum;
}

static size_t count_from(const uint64_t *ranks, size_t count, uint64_t least)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += ranks[i] >= least;
    return found;
}

/* Blocks are numbered down each strip in turn. */
static nbl_rect numbered_block(const nbl_dense_source *source, size_t number)
{
    const size_t down = nbl_ceil_div(source->k, SIDE);
    return block_at(source, number % down * SIDE, number / down * SIDE);
}

static void zero_block(const nbl_operand *b, nbl_rect block, char *data)
{
    const size_t size = nbl_type_size(b->type);
    for (size_t j = 0; j < block.columns; j++)
        for (size_t p = 0; p < block.rows; p++)
            memset(data + offset_of(b, block.row + p, block.column + j, size), 0, size);
}

nbl_status nbl_dense_prune(const nbl_dense_source *source, double density, char *b)
{
    const size_t count = nbl_ceil_div(source->k, SIDE) * nbl_ceil_div(source->n, SIDE);
    const size_t kept = (size_t)llround(density * (double)count);
    if (count == 0)
        return NBL_OK;
    /* The bits of magnitudes, which order as the magnitudes do. */
    uint64_t *const ranks = aligned_alloc(NBL_LINE, nbl_round_up(count * sizeof *ranks, NBL_LINE));
    if (!ranks)
        return NBL_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const double sum = magnitude(&source->b, numbered_block(source, i));
        if (!isfinite(sum)) {
            free(ranks);
            return NBL_ERR_VALUE;
        }
        memcpy(&ranks[i], &sum, sizeof sum);
    }
    uint64_t least = 0; /* the lowest rank that is kept, found a bit at a time */
    for (uint64_t bit = (uint64_t)1 << 62; bit; bit >>= 1)
        if (count_from(ranks, count, least | bit) >= kept)
            least |= bit;
    size_t ties = kept - count_from(ranks, count, least + 1);
    for (size_t i = 0; i < count; i++) {
        if (ranks[i] == least && ties)
            ties--;
        else if (ranks[i] <= least)
            zero_block(&source->b, numbered_block(source, i), b);
    }
    free(ranks);
    return NBL_OK;
}
