/* GPTQ, AWQ, MatMulNBits and int8 checkpoints, read one bit at a time, and their importer. */
#include "blocks_test.h"

#include "micro/decoded/decoded_kernels.h"

#include <math.h>

typedef struct checkpoint {
    nbl_packed packed;
    size_t k, n, group, groups;
    int32_t *g_idx;
} checkpoint;

static bool is_gptq(nbl_packing packing) { return packing <= NBL_PACKING_GPTQ_V2; }

/* Field i of a stream of 32-bit words that lie `stride` words apart. */
static int field(const void *words, size_t stride, size_t i, unsigned bits)
{
    int value = 0;
    for (size_t b = 0, at = i * bits; b < bits; b++, at++)
        value |= (((const uint8_t *)words)[at / 32 * stride * 4 + at % 32 / 8] >> at % 8 & 1) << b;
    return value;
}

static size_t awq_nibble(size_t j)
{
    static const size_t places[] = {0, 4, 1, 5, 2, 6, 3, 7};
    return j / 8 * 8 + places[j % 8];
}

static size_t nbits_row(const checkpoint *c)
{
    return c->packed.group ? c->groups * c->packed.group : c->k;
}

static int code_at(const checkpoint *c, size_t p, size_t j)
{
    const char *const codes = c->packed.codes.data;
    const unsigned bits = c->packed.bits;
    if (is_gptq(c->packed.packing))
        return field(codes + 4 * j, c->n, p, bits);
    if (c->packed.packing == NBL_PACKING_AWQ)
        return field(codes + p * c->n / 2, 1, awq_nibble(j), bits);
    if (c->packed.packing == NBL_PACKING_NBITS)
        return field(codes + j * nbl_ceil_div(nbits_row(c) * bits, 8), 1, p, bits);
    return (int8_t)codes[j * c->k + p];
}

static float zero_at(const checkpoint *c, size_t g, size_t j)
{
    const nbl_packed *const x = &c->packed;
    const char *const zeros = x->zeros.data;
    if (x->packing == NBL_PACKING_S8)
        return zeros ? (int8_t)zeros[j * c->groups + g] : 0;
    if (!zeros)
        return (1 << x->bits) / 2.0F;
    if (x->float_zeros)
        return operand_at(nbl_strided(zeros, x->scale_type, 1, c->groups), g, j);
    if (x->packing == NBL_PACKING_NBITS)
        return field(zeros + j * nbl_ceil_div(c->groups * x->bits, 8), 1, g, x->bits);
    const int stored = field(zeros + g * 4 * nbl_ceil_div(c->n * x->bits, 32), 1,
                             x->packing == NBL_PACKING_AWQ ? awq_nibble(j) : j, x->bits);
    return (stored + (x->packing == NBL_PACKING_GPTQ)) % (1 << x->bits);
}

static nbl_array random_array(size_t size, int fill)
{
    void *const data = guarded(size);
    return (nbl_array){fill == RANDOM_BYTES ? data : memset(data, fill, size), size};
}

static nbl_array random_values(nbl_type type, size_t count)
{
    const matrix x = tight_matrix(type, 1, count);
    return (nbl_array){x.data, count * nbl_type_size(type)};
}

static void add_g_idx(checkpoint *c, bool shuffled)
{
    c->g_idx = guarded(4 * c->k);
    for (size_t p = 0; p < c->k; p++) {
        const size_t other = shuffled ? random_in(0, p) : p;
        c->g_idx[p] = c->g_idx[other];
        c->g_idx[other] = p / c->group;
    }
    c->packed.g_idx = (nbl_array){c->g_idx, 4 * c->k};
}

static checkpoint make_checkpoint(nbl_packed x, size_t k, size_t n, bool zeros, int fill)
{
    checkpoint c = {.packed = x,
                    .k = is_gptq(x.packing) ? nbl_round_up(k, x.bits == 3 ? 32 : 32 / x.bits) : k,
                    .n = x.packing == NBL_PACKING_AWQ ? nbl_round_up(n, 8) : n};
    c.group = x.group ? x.group : nbl_max(c.k, 1);
    c.groups = nbl_ceil_div(c.k, c.group);
    c.packed.codes =
        random_array(x.packing == NBL_PACKING_NBITS ? c.n * nbl_ceil_div(nbits_row(&c) * x.bits, 8)
                                                    : c.n * c.k * x.bits / 8,
                     fill);
    c.packed.scales = random_values(x.scale_type, c.groups * c.n);
    if (zeros && x.float_zeros)
        c.packed.zeros = random_values(x.scale_type, c.groups * c.n);
    else if (zeros)
        c.packed.zeros = random_array(x.packing >= NBL_PACKING_NBITS
                                          ? c.n * nbl_ceil_div(c.groups * x.bits, 8)
                                          : c.groups * 4 * nbl_ceil_div(c.n * x.bits, 32),
                                      RANDOM_BYTES);
    return c;
}

static checkpoint random_checkpoint(size_t k, size_t n, int fill)
{
    static const unsigned widths[] = {2, 4, 8, 3};
    static const size_t groups[] = {0, 16, 32, 32, 48, 64, 96, 128, 256, 512};
    const nbl_packing packing = random_in(NBL_PACKING_GPTQ, NBL_PACKING_S8);
    const nbl_packed x = {.packing = packing,
                          .bits = packing == NBL_PACKING_AWQ ? 4
                                  : packing == NBL_PACKING_S8
                                      ? 8
                                      : widths[random_in(0, is_gptq(packing) ? 3 : 2)],
                          .group = groups[random_in(0, NBL_COUNT(groups) - 1)],
                          .scale_type = random_in(NBL_F16, NBL_F32),
                          .float_zeros = packing == NBL_PACKING_NBITS && random_bool(),
                          .row_scales = random_in(0, 3) == 0};
    checkpoint c = make_checkpoint(x, k, n, random_bool(), fill);
    if (random_bool())
        add_g_idx(&c, random_bool());
    return c;
}

layer packed_layer_of(const nbl_packed *x, size_t k, size_t n)
{
    const size_t group = x->group ? x->group : nbl_max(k, 1);
    const checkpoint c = {*x,
                          k,
                          n,
                          group,
                          nbl_ceil_div(k, group),
                          x->g_idx.data ? guarded_copy(x->g_idx.data, 4 * k) : NULL};
    const bool by_columns = x->packing >= NBL_PACKING_NBITS;
    const nbl_operand scales =
        nbl_strided(x->scales.data, x->scale_type, by_columns ? 1 : c.n, by_columns ? c.groups : 1);
    layer l = empty_layer(c.k, c.n, x->row_scales ? c.k : 32);
    for (size_t j = 0; j < c.n; j++)
        for (size_t p = 0; p < c.k; p++) {
            const size_t g = c.g_idx ? (size_t)c.g_idx[p] : p / c.group;
            const float scale = operand_at(scales, g, j),
                        level = code_at(&c, p, j) - zero_at(&c, g, j);
            l.values[j * c.k + p] = level * scale;
            l.sizes[j * c.k + p] =
                (fabsf(level) + (x->zeros.data ? 1 << x->bits : 0)) * fabsf(scale);
        }
    if (c.g_idx)
        l.order = guarded(c.k * sizeof *l.order);
    for (size_t g = 0, count = 0; c.g_idx && g < c.groups; g++)
        for (size_t p = 0; p < c.k; p++)
            if ((size_t)c.g_idx[p] == g)
                l.order[count++] = p;
    assert_ok(nbl_reorder_size_packed(c.k, c.n, x, &l.size));
    l.buffer = guarded(l.size);
    assert_ok(nbl_reorder_packed(c.k, c.n, x, l.buffer, l.size, &l.weights));
    seal(l.buffer);
    return l;
}

layer packed_layer(size_t k, size_t n, int fill)
{
    const checkpoint c = random_checkpoint(k, n, fill);
    return packed_layer_of(&c.packed, c.k, c.n);
}

TEST(every_packing_keeps_its_weights_bit_for_bit)
{
    for (size_t i = 0; i < repeats(200); i++) {
        const layer l = packed_layer(random_in(0, i % 4 ? 150 : 700), random_in(0, quick ? 18 : 36),
                                     RANDOM_BYTES);
        assert_dequantises(&l);
        release_memory();
    }
}

static void assert_refused(const checkpoint *c, nbl_packed x, nbl_status cause)
{
    enum { ROOM = 1 << 14 };
    void *const buffer = guarded(ROOM);
    seal(buffer);
    assert_int_equal(nbl_reorder_packed(c->k, c->n, &x, buffer, ROOM, NULL), cause);
}

#define ASSERT_REFUSED(c, change, cause)                                                           \
    do {                                                                                           \
        nbl_packed x = (c).packed;                                                                 \
        x.change;                                                                                  \
        assert_refused(&(c), x, cause);                                                            \
    } while (0)

TEST(bad_checkpoints_are_named_and_write_nothing)
{
    for (nbl_packing packing = NBL_PACKING_GPTQ; packing <= NBL_PACKING_S8; packing++) {
        const nbl_packed good = {.packing = packing,
                                 .bits = packing == NBL_PACKING_S8 ? 8 : 4,
                                 .group = 32,
                                 .scale_type = NBL_F32};
        checkpoint c = make_checkpoint(good, 96, 8, true, RANDOM_BYTES);
        add_g_idx(&c, true);
        ASSERT_REFUSED(c, packing = 0, NBL_ERR_FORMAT);
        ASSERT_REFUSED(c, packing = NBL_PACKING_S8 + 1, NBL_ERR_FORMAT);
        ASSERT_REFUSED(c, bits = 5, NBL_ERR_WIDTH);
        ASSERT_REFUSED(c, bits = 36, NBL_ERR_WIDTH);
        ASSERT_REFUSED(c, group = 24, NBL_ERR_GROUP);
        ASSERT_REFUSED(c, scale_type = NBL_S32, NBL_ERR_TYPE);
        ASSERT_REFUSED(c, codes.size--, NBL_ERR_SHORT);
        ASSERT_REFUSED(c, scales.size--, NBL_ERR_SHORT);
        ASSERT_REFUSED(c, zeros.size--, NBL_ERR_SHORT);
        ASSERT_REFUSED(c, g_idx.size--, NBL_ERR_SHORT);
        ASSERT_REFUSED(c, codes.data = NULL, NBL_ERR_NULL);
        ASSERT_REFUSED(c, scales.data = NULL, NBL_ERR_NULL);
        ASSERT_REFUSED(c, float_zeros = 1,
                       packing == NBL_PACKING_NBITS ? NBL_ERR_SHORT : NBL_ERR_TYPE);

        const float infinite[24] = {[23] = INFINITY};
        ASSERT_REFUSED(c, scales.data = infinite, NBL_ERR_VALUE);
        const int32_t last = c.g_idx[95], wrong[] = {-1, 3, (last + 1) % 3};
        for (size_t i = 0; i < NBL_COUNT(wrong); i++) {
            c.g_idx[95] = wrong[i];
            assert_refused(&c, c.packed, i < 2 ? NBL_ERR_INDEX : NBL_ERR_GROUP);
        }
        size_t size;
        if (packing <= NBL_PACKING_AWQ)
            assert_int_equal(nbl_reorder_size_packed(100, 4, &good, &size), NBL_ERR_BLOCK);
        assert_int_equal(nbl_reorder_size_packed(1 << 30, 1 << 30, &good, &size),
                         NBL_ERR_TOO_LARGE);
        assert_int_equal(nbl_reorder_size_packed(96, 8, NULL, &size), NBL_ERR_NULL);
    }
}

void run_packed_tests(void)
{
    const struct CMUnitTest packed_values[] = {CASE(every_packing_keeps_its_weights_bit_for_bit)};
    const struct CMUnitTest packed_importer[] = {CASE(bad_checkpoints_are_named_and_write_nothing)};
    RUN_PER_KERNEL(nbl_decoded_kernels, packed_values);
    RUN_ONCE(packed_importer);
}
