/* GGUF's types, read one weight at a time, and their importer. */
#include "blocks_test.h"

#include "micro/decoded/decoded_kernels.h"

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
    {NBL_GGUF_MXFP4, 32, 17, 0, 0},
};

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
    default:
        return (terms){ldexpf(1, b[0] - 128), fp4[nibble(b + 1, i)], 0};
    }
}

/* Scales are of like size, so that none hides a fault in another, but some are 0 or subnormal. */
uint8_t *random_blocks(const gguf_type *t, size_t count, int fill)
{
    uint8_t *const blocks = guarded(count * t->size);
    if (fill != RANDOM_BYTES)
        memset(blocks, fill, count * t->size);
    for (uint8_t *b = blocks; b < blocks + count * t->size; b += t->size) {
        if (!t->floats)
            b[0] = random_in(0, 9) ? random_in(124, 128) : random_in(0, 2);
        for (size_t i = 0; i < t->floats; i++) {
            const uint16_t kept = random_in(0, 9) ? 0xffff : random_bool() ? 0x8000 : 0x83ff;
            const uint16_t half = ((random_u32() & 0x8fff) | 0x3000) & kept;
            memcpy(b + t->scale_at + 2 * i, &half, sizeof half);
        }
    }
    return blocks;
}

layer gguf_layer_of(const gguf_type *t, size_t k, size_t n, const uint8_t *blocks)
{
    layer l = empty_layer(k, n, t->weights);
    const uint8_t *b = blocks;
    for (size_t at = 0; at < n * k; at += t->weights, b += t->size) {
        const nbl_operand halves = nbl_per_column(b + t->scale_at, NBL_F16);
        const float d = t->floats ? operand_at(halves, 0, 0) : 0,
                    m = t->floats > 1 ? operand_at(halves, 0, 1) : 0;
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

TEST(any_finite_scale_keeps_its_weights_bit_for_bit)
{
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = t->weights * (t->weights == 32 ? 11 : 2), n = quick ? 3 : 35;
        const size_t count = n * k / t->weights;
        uint8_t *const blocks = guarded(count * t->size);
        for (size_t at = 0; at < count; at++) {
            uint8_t *const scale = blocks + at * t->size + t->scale_at;
            if (!t->floats)
                *scale = at % 255;
            for (size_t i = 0; i < t->floats; i++)
                if ((scale[2 * i + 1] & 0x7c) == 0x7c)
                    scale[2 * i] = 0, scale[2 * i + 1] &= 0x80;
        }
        const layer l = gguf_layer_of(t, k, n, blocks);
        assert_dequantises(&l);
        release_memory();
    }
}

TEST(buffers_are_within_three_percent_of_the_file)
{
    for (const gguf_type *t = gguf_types; t < gguf_types + GGUF_TYPES; t++) {
        const size_t k = t->weights == 32 ? 576 : 768, n = 48;
        const size_t original = n * k / t->weights * (t->type == NBL_GGUF_TQ1_0 ? 66 : t->size);
        size_t size;
        assert_ok(nbl_reorder_size_gguf(t->type, k, n, &size));
        assert_in_range(size, original, original * 103 / 100);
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
        for (size_t i = 0; i < nbl_max(t->floats, 1); i++) {
            uint8_t *const top =
                blocks + length - t->size + t->scale_at + (t->floats ? 2 * i + 1 : 0);
            *top = t->floats ? 0x7c : 0xff;
            assert_int_equal(nbl_reorder_gguf(t->type, k, n, blocks, length, buffer, size, NULL),
                             NBL_ERR_VALUE);
            *top = 0;
        }
    }
    static const int others[] = {-1, 0, 1, 9, 15, 16, 30, 40, 1000};
    for (size_t i = 0, size; i < NBL_COUNT(others); i++)
        assert_int_equal(nbl_reorder_size_gguf(others[i], 256, 1, &size), NBL_ERR_FORMAT);
}

void run_gguf_tests(void)
{
    const struct CMUnitTest gguf_values[] = {CASE(any_finite_scale_keeps_its_weights_bit_for_bit)};
    const struct CMUnitTest gguf_importer[] = {
        CASE(buffers_are_within_three_percent_of_the_file),
        CASE(bad_blocks_are_named_and_write_nothing),
    };
    RUN_PER_KERNEL(nbl_decoded_kernels, gguf_values);
    RUN_ONCE(gguf_importer);
}
