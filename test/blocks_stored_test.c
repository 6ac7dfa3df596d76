/* test/buffers holds a blocks buffer of every variant, written on x86-64 by the release that
 * brought in the format. Every later release must read the same weights from them, on every CPU. */
#include "blocks_test.h"

#include "embed.h"

#define GGUF_BUFFERS(X)                                                                            \
    X(q4_0)                                                                                        \
    X(q4_1)                                                                                        \
    X(q5_0)                                                                                        \
    X(q5_1)                                                                                        \
    X(q8_0) X(q2_k) X(q3_k) X(q4_k) X(q5_k) X(q6_k) X(iq4_nl) X(iq4_xs) X(tq1_0) X(tq2_0) X(mxfp4)
#define V2_BUFFERS(X)                                                                              \
    X(nvfp4) X(q1_0) X(q2_0) X(iq1_s) X(iq1_m) X(iq2_xxs) X(iq2_xs) X(iq2_s) X(iq3_xxs) X(iq3_s)
#define OTHER_BUFFERS(X) X(ordered) X(float_zeros) X(odd_groups) X(row_scales) X(minima)
#define EMBED_BLOCKS(name) EMBED(v1_blocks_##name);
#define LIST_BLOCKS(name) {v1_blocks_##name, v1_blocks_##name##_end},
#define EMBED_V2(name) EMBED(v2_blocks_##name);
#define LIST_V2(name) {v2_blocks_##name, v2_blocks_##name##_end},

GGUF_BUFFERS(EMBED_BLOCKS)
V2_BUFFERS(EMBED_V2)
OTHER_BUFFERS(EMBED_BLOCKS)

static const char *const buffers[][2] = {GGUF_BUFFERS(LIST_BLOCKS) V2_BUFFERS(LIST_V2)
                                             OTHER_BUFFERS(LIST_BLOCKS)};

enum { K = 288, N = 17, MINIMA = NBL_COUNT(buffers) - 1 };

/* These bytes must never change. Unless `codes`, any of them make a modest, finite float. */
static uint8_t *fixed_bytes(size_t count, bool codes)
{
    uint8_t *const bytes = guarded(count);
    for (size_t i = 0; i < count; i++) {
        const uint8_t byte = (uint32_t)(i + 1) * 2654435761U >> 13;
        bytes[i] = codes ? byte : (byte & 0x83) | 0x3c;
    }
    return bytes;
}

static nbl_array fixed_array(bool codes) { return (nbl_array){fixed_bytes(K * N, codes), K * N}; }

static layer gguf_sample(const gguf_type *t)
{
    const size_t k = nbl_round_up(K, t->weights),
                 n = t->type == NBL_GGUF_Q4_0 || t->type == NBL_GGUF_Q2_K ? N : 3;
    const size_t size = n * k / t->weights * t->size;
    uint8_t *const blocks = fixed_bytes(size, true);
    for (uint8_t *b = blocks; b < blocks + size; b += t->size) {
        if (t->type == NBL_GGUF_MXFP4)
            *b = 120 + *b % 8;
        for (size_t i = 0; i < t->floats; i++)
            set_half(t, b, i, half_of(t, b, i) & 0xbfff);
    }
    return gguf_layer_of(t, k, n, blocks);
}

static layer packed_sample(size_t index)
{
    static const nbl_packed kinds[] = {
        {.packing = NBL_PACKING_GPTQ, .bits = 3, .group = 128, .scale_type = NBL_F16},
        {.packing = NBL_PACKING_NBITS,
         .bits = 2,
         .group = 16,
         .scale_type = NBL_F32,
         .float_zeros = 1},
        {.packing = NBL_PACKING_NBITS, .bits = 4, .group = 48, .scale_type = NBL_BF16},
        {.packing = NBL_PACKING_S8, .bits = 8, .scale_type = NBL_F32, .row_scales = 1}};
    nbl_packed x = kinds[index];
    x.codes = fixed_array(true);
    x.scales = fixed_array(false);
    if (index < 2)
        x.zeros = fixed_array(!x.float_zeros);
    int32_t g_idx[K];
    for (size_t p = 0; p < K; p++)
        g_idx[p] = p * 7 % K / 128;
    if (index == 0)
        x.g_idx = (nbl_array){g_idx, sizeof g_idx};
    return packed_layer_of(&x, K, index ? 3 : N);
}

/* Weights that 7 bits and a minimum hold exactly, whatever a later quantiser makes of others. */
static layer minima_sample(void)
{
    const matrix w = tight_matrix(NBL_F32, 3, K);
    const uint8_t *const codes = fixed_bytes(3 * K, true);
    for (size_t at = 0; at < 3 * K; at++)
        put(w, at / K, at % K,
            (at % 32 < 2 ? at % 2 * 127.0 : codes[at] % 128) / 64 + (double)(at / 32 % 3));
    const layer l = float_layer_of(w, &(nbl_precision){.bits = 7, .minima = 1});
    assert_memory_equal(l.values, w.data, w.bytes);
    return l;
}

static layer sample(size_t index)
{
    return index < GGUF_TYPES ? gguf_sample(&gguf_types[index])
           : index < MINIMA   ? packed_sample(index - GGUF_TYPES)
                              : minima_sample();
}

TEST(released_buffers_hold_the_same_weights_in_the_same_bytes)
{
    for (size_t i = 0; i < NBL_COUNT(buffers); i++) {
        const size_t size = (size_t)(buffers[i][1] - buffers[i][0]);
        layer l = sample(i);
        assert_int_equal(l.size, size);
        if (i != MINIMA)
            assert_memory_equal(l.buffer, buffers[i][0], size);
        assert_ok(nbl_open(guarded_copy(buffers[i][0], size), size, &l.weights));
        assert_dequantises(&l);
        assert_multiplies(&l, 1 + i % 2);
        release_memory();
    }
}

void run_stored_tests(void)
{
    const struct CMUnitTest stored_blocks[] = {
        CASE(released_buffers_hold_the_same_weights_in_the_same_bytes)};
    RUN_ONCE(stored_blocks);
}
