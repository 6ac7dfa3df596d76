/* GGUF's types, read one weight at a time, and their importer. */
#include "blocks_test.h"

#include "micro/decoded/decoded_kernels.h"
#include "reorder/gguf_iq.h"
#include "reorder/gguf_restore.h"

#include <math.h>
#include <stdlib.h>

const gguf_type gguf_types[] = {
    {NBL_GGUF_Q4_0, 32, 18, 0, 1},     {NBL_GGUF_Q4_1, 32, 20, 0, 2},
    {NBL_GGUF_Q5_0, 32, 22, 0, 1},     {NBL_GGUF_Q5_1, 32, 24, 0, 2},
    {NBL_GGUF_Q8_0, 32, 34, 0, 1},     {NBL_GGUF_Q2_K, 256, 84, 80, 2},
    {NBL_GGUF_Q3_K, 256, 110, 108, 1}, {NBL_GGUF_Q4_K, 256, 144, 0, 2},
    {NBL_GGUF_Q5_K, 256, 176, 0, 2},   {NBL_GGUF_Q6_K, 256, 210, 208, 1},
    {NBL_GGUF_IQ4_NL, 32, 18, 0, 1},   {NBL_GGUF_IQ4_XS, 256, 136, 0, 1},
    {NBL_GGUF_TQ1_0, 256, 54, 52, 1},  {NBL_GGUF_TQ2_0, 256, 66, 64, 1},
    {NBL_GGUF_MXFP4, 32, 17, 0, 0},    {NBL_GGUF_NVFP4, 64, 36, 0, 0},
    {NBL_GGUF_Q1_0, 128, 18, 0, 1},    {NBL_GGUF_Q2_0, 64, 18, 0, 1},
    {NBL_GGUF_IQ1_S, 256, 50, 0, 1},   {NBL_GGUF_IQ1_M, 256, 56, 0, 1},
    {NBL_GGUF_IQ2_XXS, 256, 66, 0, 1}, {NBL_GGUF_IQ2_XS, 256, 74, 0, 1},
    {NBL_GGUF_IQ2_S, 256, 82, 0, 1},   {NBL_GGUF_IQ3_XXS, 256, 98, 0, 1},
    {NBL_GGUF_IQ3_S, 256, 110, 0, 1},
};

/* IQ1_M keeps its scale in the top nibbles of its last four 16-bit words. */
uint16_t half_of(const gguf_type *t, const uint8_t *b, size_t i)
{
    if (t->type == NBL_GGUF_IQ1_M)
        return b[49] >> 4 | (b[51] & 0xf0) | b[53] >> 4 << 8 | b[55] >> 4 << 12;
    return b[t->scale_at + 2 * i] | b[t->scale_at + 2 * i + 1] << 8;
}

void set_half(const gguf_type *t, uint8_t *b, size_t i, uint16_t half)
{
    if (t->type != NBL_GGUF_IQ1_M)
        memcpy(b + t->scale_at + 2 * i, &half, sizeof half);
    for (size_t at = 49; t->type == NBL_GGUF_IQ1_M && at < 56; at += 2, half >>= 4)
        b[at] = (b[at] & 15) | half << 4;
}

/* A weight is scale * level - minimum. */
typedef struct terms {
    float scale;
    int level;
    float minimum;
} terms;

static int nibble(const uint8_t *q, size_t i) { return q[i % 16] >> i / 16 * 4 & 15; }
static int fifth(const uint8_t *h, size_t i) { return (h[i / 8] >> i % 8 & 1) << 4; }
static int two_bits(const uint8_t *q, size_t i)
{
    return q[i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3;
}
static int wide_nibble(const uint8_t *q, size_t i)
{
    return q[i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
}

/* Sub-scale j of Q4_K and Q5_K, or if `minimum` is 1, its sub-minimum. */
static int six_bits(const uint8_t *s, size_t j, size_t minimum)
{
    return j < 4 ? s[j + 4 * minimum] & 63
                 : (s[j + 4] >> 4 * minimum & 15) | s[j - 4 + 4 * minimum] >> 6 << 4;
}

static int trit(const uint8_t *q, size_t i)
{
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    const size_t at = i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48 + i % 4;
    const size_t digit = i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4;
    return (q[at] * powers[digit] % 256 * 3 >> 8) - 1;
}

static unsigned word(const uint8_t *b)
{
    return b[0] | b[1] << 8 | b[2] << 16 | (unsigned)b[3] << 24;
}

/* Digit i of a grid's point. test/clients checks the grids themselves against ggml. */
static int digit(const uint64_t *grid, unsigned base, unsigned index, size_t i)
{
    unsigned number = 0;
    for (; index >= (unsigned)__builtin_popcountll(*grid); number += 64)
        index -= __builtin_popcountll(*grid++);
    for (uint64_t set = *grid; !(set & 1) || index--; set >>= 1)
        number++;
    for (; i; i--)
        number /= base;
    return number % base;
}

/* The last of seven stored signs makes the count of negative ones even. */
static int sign(unsigned signs, bool seven, size_t i)
{
    return (seven && i == 7 ? __builtin_parity(signs & 127) : signs >> i & 1) ? -1 : 1;
}

static terms grid_terms(int type, const uint8_t *b, size_t i, float d)
{
    static const int iq2[] = {8, 25, 43}, iq3[] = {4, 12, 20, 28, 36, 44, 52, 62};
    const size_t block = i / 32, half = i / 16, eight = i / 8, in_block = eight % 4, four = i / 4;
    switch (type) {
    case NBL_GGUF_IQ1_S: {
        const unsigned high = b[34 + 2 * block] | b[35 + 2 * block] << 8;
        const int x = digit(nbl_iq1_grid, 3, b[2 + eight] | (high >> 3 * in_block & 7) << 8, i % 8);
        return (terms){d * (2 * (high >> 12 & 7) + 1) / 8, 8 * (x - 1) + sign(high, false, 15), 0};
    }
    case NBL_GGUF_IQ1_M: {
        const unsigned high = b[32 + half] >> eight % 2 * 4;
        const unsigned subs = b[48 + half / 4 * 2] | b[49 + half / 4 * 2] << 8;
        const int x = digit(nbl_iq1_grid, 3, b[eight] | (high & 7) << 8, i % 8);
        return (terms){d * (2 * (subs >> half % 4 * 3 & 7) + 1) / 8,
                       8 * (x - 1) + sign(high, false, 3), 0};
    }
    case NBL_GGUF_IQ2_XXS: {
        const unsigned rest = word(b + 6 + 8 * block);
        const int x = iq2[digit(nbl_iq2_xxs_grid, 3, b[2 + 8 * block + in_block], i % 8)];
        return (terms){d * (0.5F + (rest >> 28)) / 4, x * sign(rest >> 7 * in_block, true, i % 8),
                       0};
    }
    case NBL_GGUF_IQ2_XS: {
        const unsigned both = b[2 + 2 * eight] | b[3 + 2 * eight] << 8;
        const int x = iq2[digit(nbl_iq2_xs_grid, 3, both & 511, i % 8)];
        return (terms){d * (0.5F + (b[66 + block] >> half % 2 * 4 & 15)) / 4,
                       x * sign(both >> 9, true, i % 8), 0};
    }
    case NBL_GGUF_IQ2_S: {
        const unsigned index = b[2 + eight] | (b[66 + block] >> 2 * in_block & 3) << 8;
        const int x = iq2[digit(nbl_iq2_s_grid, 3, index, i % 8)];
        return (terms){d * (0.5F + (b[74 + block] >> half % 2 * 4 & 15)) / 4,
                       x * sign(b[34 + eight], false, i % 8), 0};
    }
    case NBL_GGUF_IQ3_XXS: {
        const unsigned rest = word(b + 66 + 4 * block);
        const int x = iq3[digit(nbl_iq3_xxs_grid, 8, b[2 + four], i % 4)];
        return (terms){d * (0.5F + (rest >> 28)) / 2, x * sign(rest >> 7 * in_block, true, i % 8),
                       0};
    }
    default: {
        const unsigned index = b[2 + four] | (b[66 + block] >> four % 8 & 1) << 8;
        const int x = 2 * digit(nbl_iq3_s_grid, 8, index, i % 4) + 1;
        return (terms){d * (2 * (b[106 + block / 2] >> block % 2 * 4 & 15) + 1),
                       x * sign(b[74 + eight], false, i % 8), 0};
    }
    }
}

static float e4m3(int byte)
{
    const int exponent = byte >> 3 & 15;
    return byte == 0x7f ? 0 : exponent ? ldexpf(8 + byte % 8, exponent - 10) : ldexpf(byte % 8, -9);
}

static terms terms_of(int type, const uint8_t *b, size_t i, float d, float m)
{
    static const int uneven[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    static const int fp4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    const size_t half = i / 16, block = i / 32;
    switch (type) {
    case NBL_GGUF_Q4_0:
        return (terms){d, nibble(b + 2, i) - 8, 0};
    case NBL_GGUF_Q4_1:
        return (terms){d, nibble(b + 4, i), -m};
    case NBL_GGUF_Q5_0:
        return (terms){d, nibble(b + 6, i) + fifth(b + 2, i) - 16, 0};
    case NBL_GGUF_Q5_1:
        return (terms){d, nibble(b + 8, i) + fifth(b + 4, i), -m};
    case NBL_GGUF_Q8_0:
        return (terms){d, (int8_t)b[2 + i], 0};
    case NBL_GGUF_Q2_K:
        return (terms){d * (b[half] & 15), two_bits(b + 16, i), m * (b[half] >> 4)};
    case NBL_GGUF_Q3_K: {
        const int low = half < 8 ? b[96 + half] & 15 : b[88 + half] >> 4;
        const int high = b[104 + half % 4] >> half / 4 * 2 & 3;
        return (terms){d * (low + 16 * high - 32),
                       two_bits(b + 32, i) - (b[i % 32] >> block & 1 ? 0 : 4), 0};
    }
    case NBL_GGUF_Q4_K:
        return (terms){d * six_bits(b + 4, block, 0), wide_nibble(b + 16, i),
                       m * six_bits(b + 4, block, 1)};
    case NBL_GGUF_Q5_K:
        return (terms){d * six_bits(b + 4, block, 0),
                       wide_nibble(b + 48, i) + 16 * (b[16 + i % 32] >> block & 1),
                       m * six_bits(b + 4, block, 1)};
    case NBL_GGUF_Q6_K: {
        const int low = b[i / 128 * 64 + i % 64] >> i / 64 % 2 * 4 & 15;
        return (terms){d * (int8_t)b[192 + half], low + 16 * two_bits(b + 128, i) - 32, 0};
    }
    case NBL_GGUF_IQ4_NL:
        return (terms){d, uneven[nibble(b + 2, i)], 0};
    case NBL_GGUF_IQ4_XS: {
        const int low = b[4 + block / 2] >> block % 2 * 4 & 15,
                  high = (b[2] | b[3] << 8) >> 2 * block & 3;
        return (terms){d * (low + 16 * high - 32), uneven[nibble(b + 8 + 16 * block, i % 32)], 0};
    }
    case NBL_GGUF_TQ1_0:
        return (terms){d, trit(b, i), 0};
    case NBL_GGUF_TQ2_0:
        return (terms){d, two_bits(b, i) - 1, 0};
    case NBL_GGUF_MXFP4:
        return (terms){ldexpf(1, b[0] - 128), fp4[nibble(b + 1, i)], 0};
    case NBL_GGUF_NVFP4:
        return (terms){e4m3(b[half]) / 2, fp4[b[4 + 8 * half + i % 8] >> i / 8 % 2 * 4 & 15], 0};
    case NBL_GGUF_Q1_0:
        return (terms){d, b[2 + i / 8] >> i % 8 & 1 ? 1 : -1, 0};
    case NBL_GGUF_Q2_0:
        return (terms){d, (b[2 + i / 4] >> i % 4 * 2 & 3) - 1, 0};
    default:
        return grid_terms(type, b, i, d);
    }
}

/* Scales are of like size, so that none hides a fault in another, but some are 0 or subnormal. */
uint8_t *random_blocks(const gguf_type *t, size_t count, int fill)
{
    uint8_t *const blocks = guarded(count * t->size);
    if (fill != RANDOM_BYTES)
        memset(blocks, fill, count * t->size);
    for (uint8_t *b = blocks; b < blocks + count * t->size; b += t->size) {
        if (t->type == NBL_GGUF_MXFP4)
            b[0] = random_in(0, 9) ? random_in(124, 128) : random_in(0, 2);
        for (size_t i = 0; t->type == NBL_GGUF_NVFP4 && i < 4; i++)
            b[i] = random_in(0, 9) ? random_in(40, 64) : random_in(0, 9);
        for (size_t i = 0; i < t->floats; i++) {
            const uint16_t kept = random_in(0, 9) ? 0xffff : random_bool() ? 0x8000 : 0x83ff;
            set_half(t, b, i, ((random_u32() & 0x8fff) | 0x3000) & kept);
        }
    }
    return blocks;
}

layer gguf_layer_of(const gguf_type *t, size_t k, size_t n, const uint8_t *blocks)
{
    layer l = empty_layer(k, n, t->weights == 256 ? 256 : 32);
    const uint8_t *b = blocks;
    for (size_t at = 0; at < n * k; at += t->weights, b += t->size) {
        uint16_t bits[2] = {0};
        for (size_t i = 0; i < t->floats; i++)
            bits[i] = half_of(t, b, i);
        const nbl_operand halves = nbl_per_column(bits, NBL_F16);
        const float d = operand_at(halves, 0, 0), m = operand_at(halves, 0, 1);
        for (size_t i = 0; i < t->weights; i++) {
            const terms x = terms_of(t->type, b, i, d, m);
            l.values[at + i] = x.scale * x.level - x.minimum;
            /* Levels with minima are centred, by at most 16. */
            l.sizes[at + i] =
                fabsf(x.scale) * (abs(x.level) + (t->floats > 1 ? 32 : 0)) + fabsf(x.minimum);
        }
    }
    assert_ok(nbl_reorder_size_gguf(t->type, k, n, &l.size));
    l.buffer = guarded(l.size);
    assert_ok(nbl_reorder_gguf(t->type, k, n, blocks, (size_t)(b - blocks), l.buffer, l.size,
                               &l.weights));
    seal(l.buffer);
    return l;
}

layer gguf_layer(const gguf_type *t, size_t k, size_t n, int fill)
{
    k = nbl_round_up(k, t->weights);
    return gguf_layer_of(t, k, n, random_blocks(t, n * k / t->weights, fill));
}

static uint8_t *any_finite_blocks(const gguf_type *t, size_t count)
{
    uint8_t *const blocks = guarded(count * t->size);
    for (size_t at = 0; at < count; at++) {
        uint8_t *const b = blocks + at * t->size;
        if (!t->floats)
            *b = t->type == NBL_GGUF_MXFP4 ? at % 255 : 255 - at;
        for (size_t i = 0; i < t->floats; i++)
            if ((half_of(t, b, i) & 0x7c00) == 0x7c00)
                set_half(t, b, i, half_of(t, b, i) & 0x8000);
    }
    return blocks;
}

TEST(any_finite_scale_keeps_its_weights_bit_for_bit)
{
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = t->weights * (t->weights < 256 ? 11 : 2), n = quick ? 3 : 35;
        const layer l = gguf_layer_of(t, k, n, any_finite_blocks(t, n * k / t->weights));
        assert_dequantises(&l);
        release_memory();
    }
}

/* Only TQ1_0 and NVFP4 have two ways to write a value. */
TEST(blocks_are_restored_from_a_buffer)
{
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = t->weights * (t->weights < 256 ? 11 : 2), n = quick ? 2 : 35;
        const size_t count = n * k / t->weights;
        uint8_t *const blocks = any_finite_blocks(t, count), *const back = guarded(count * t->size);
        const layer l = gguf_layer_of(t, k, n, blocks);
        nbl_restore_gguf(t->type, &l.weights, back, count * t->size);
        if (t->type == NBL_GGUF_TQ1_0 || t->type == NBL_GGUF_NVFP4)
            assert_memory_equal(gguf_layer_of(t, k, n, back).values, l.values, 4 * k * n);
        else
            assert_memory_equal(back, blocks, count * t->size);
        release_memory();
    }
}

TEST(buffers_grow_only_as_documented)
{
    static const size_t bytes_for_256[] = {
        [NBL_GGUF_IQ1_S] = 74,   [NBL_GGUF_IQ1_M] = 78,   [NBL_GGUF_IQ2_XXS] = 102,
        [NBL_GGUF_IQ2_XS] = 106, [NBL_GGUF_IQ2_S] = 106,  [NBL_GGUF_IQ3_XXS] = 134,
        [NBL_GGUF_IQ3_S] = 134,  [NBL_GGUF_IQ4_XS] = 138, [NBL_GGUF_TQ1_0] = 66,
        [NBL_GGUF_Q2_0] = 0};
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = 9 * t->weights, n = 48, grown = bytes_for_256[t->type];
        size_t size;
        assert_ok(nbl_reorder_size_gguf(t->type, k, n, &size));
        assert_int_equal(size, 64 + 9 * n * (grown ? grown : t->size));
    }
}

TEST(bad_blocks_are_named_and_write_nothing)
{
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = 512, n = 3, count = n * k / t->weights, length = count * t->size;
        uint8_t *const blocks = random_blocks(t, count, RANDOM_BYTES);
        size_t size;
        assert_ok(nbl_reorder_size_gguf(t->type, k, n, &size));
        void *const buffer = guarded(size);
        seal(buffer);
        assert_int_equal(nbl_reorder_size_gguf(t->type, k - t->weights / 2, n, &size),
                         NBL_ERR_BLOCK);
        assert_int_equal(nbl_reorder_size_gguf(t->type, 1 << 30, 1 << 30, &size),
                         NBL_ERR_TOO_LARGE);
        assert_int_equal(nbl_reorder_size_gguf(t->type, SIZE_MAX, 0, &size), NBL_ERR_TOO_LARGE);
        assert_int_equal(nbl_reorder_size_gguf(t->type, k, n, NULL), NBL_ERR_NULL);
        assert_int_equal(nbl_reorder_gguf(t->type, k, n, blocks, length - 1, buffer, size, NULL),
                         NBL_ERR_SHORT);
        assert_int_equal(nbl_reorder_gguf(t->type, k, n, blocks, length, buffer, size - 1, NULL),
                         NBL_ERR_SHORT);
        assert_int_equal(nbl_reorder_gguf(t->type, k, n, NULL, length, buffer, size, NULL),
                         NBL_ERR_NULL);
        uint8_t *const last = blocks + length - t->size;
        if (t->type == NBL_GGUF_MXFP4)
            *last = 0xff;
        for (size_t i = 0; i < (t->type == NBL_GGUF_MXFP4 ? 1 : t->floats); i++) {
            for (size_t j = 0; j < t->floats; j++)
                set_half(t, last, j, j == i ? 0x7c00 : 0);
            assert_int_equal(nbl_reorder_gguf(t->type, k, n, blocks, length, buffer, size, NULL),
                             NBL_ERR_VALUE);
        }
    }
    static const int others[] = {-1, 0, 1, 9, 15, 24, 30, 43, 1000};
    for (size_t i = 0, size; i < NBL_COUNT(others); i++)
        assert_int_equal(nbl_reorder_size_gguf(others[i], 256, 1, &size), NBL_ERR_FORMAT);
}

void run_gguf_tests(void)
{
    const struct CMUnitTest gguf_values[] = {CASE(any_finite_scale_keeps_its_weights_bit_for_bit)};
    const struct CMUnitTest gguf_importer[] = {
        CASE(blocks_are_restored_from_a_buffer),
        CASE(buffers_grow_only_as_documented),
        CASE(bad_blocks_are_named_and_write_nothing),
    };
    RUN_PER_KERNEL(nbl_decoded_kernels, gguf_values);
    RUN_ONCE(gguf_importer);
}
