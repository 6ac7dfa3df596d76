/* Reordering and opening LUT-dot weights. */
#include "lut_test.h"
#include "reorder/header.h"

#include <math.h>

nbl_type random_lut_type(void)
{
    static const nbl_type types[] = {NBL_S8, NBL_S16, NBL_F32};
    return types[random_in(0, 2)];
}

nbl_lut_mode random_lut_mode(void) { return random_bool() ? NBL_LUT_ZERO_ONE : NBL_LUT_MINUS_PLUS; }

matrix random_lut_matrix(nbl_type type, size_t k, size_t n)
{
    const matrix b = random_matrix(type, k, n, random_order(), random_trans());
    const double divisor = random_bool() ? 1 : 1 << random_in(4, 9);
    for (size_t at = 0; type == NBL_S16 && divisor > 1 && at < k * n; at++)
        put(b, at / n, at % n, get(b, at / n, at % n) / divisor);
    return b;
}

static void *reorder(matrix b, size_t *size, nbl_weights *weights)
{
    assert_ok(nbl_reorder_size_lut(b.rows, b.columns, b.type, size));
    void *const buffer = guarded(*size);
    assert_ok(nbl_reorder_lut(b.order, b.trans, b.rows, b.columns, b.data, b.type, b.ld, buffer,
                              *size, weights));
    return buffer;
}

nbl_weights lut_weights(matrix b)
{
    nbl_weights weights;
    size_t size;
    seal(reorder(b, &size, &weights));
    return weights;
}

TEST(the_layout_is_as_documented)
{
    enum { K = 3, N = 67, TOTALS = 448 };
    const matrix b = tight_matrix(NBL_S16, K, N);
    uint16_t expected[(TOTALS + 4 * N + 64) / 2] = {0};
    for (size_t j = 0; j < N; j++) {
        const int weights[K] = {(int)j, -100, 7};
        for (size_t p = 0; p < K; p++) {
            put(b, p, j, weights[p]);
            expected[j < 64 ? p * 64 + j : K * 64 + p * 4 + j - 64] = weights[p] + 32768;
        }
        memcpy(&expected[TOTALS / 2 + 2 * j], &(int32_t){(int32_t)j - 93}, 4);
    }
    nbl_weights weights;
    size_t size;
    const char *const buffer = reorder(b, &size, &weights);
    assert_int_equal(size, 64 + sizeof expected);
    assert_memory_equal(buffer + 64, expected, sizeof expected);
    assert_int_equal(weights.variant, 327);
    assert_int_equal(weights.detail[0], 100);
    assert_int_equal(weights.detail[1], 173);
}

static void check_layout_of_bytes(size_t k, size_t n, size_t totals,
                                  size_t (*place)(size_t p, size_t j))
{
    const matrix b = tight_matrix(NBL_S8, k, n);
    int8_t *const expected = sparse_memory(totals + 4 * n + 64);
    for (size_t j = 0; j < n; j++) {
        int32_t total = 0;
        for (size_t p = 0; p < k; p++) {
            expected[place(p, j)] = (int8_t)get(b, p, j);
            total += (int32_t)get(b, p, j);
        }
        memcpy(expected + totals + 4 * j, &total, 4);
    }
    size_t size;
    const char *const buffer = reorder(b, &size, NULL);
    assert_int_equal(size, 64 + totals + 4 * n + 64);
    assert_memory_equal(buffer + 64, expected, size - 64);
}

static size_t in_70_by_83(size_t p, size_t j)
{
    return (j < 64 ? p / 4 * 256 : 72 * 64 + p / 4 * 128) + j % 64 * 4 + p % 4;
}
static size_t in_70_by_4(size_t p, size_t j) { return 70 * j + p; }
static size_t in_2_by_83(size_t p, size_t j) { return 2 * j + p; }

TEST(the_layout_of_s8_is_as_documented)
{
    check_layout_of_bytes(70, 83, 72 * 96, in_70_by_83);
    check_layout_of_bytes(70, 4, 320, in_70_by_4);
    check_layout_of_bytes(2, 83, 192, in_2_by_83);
}

TEST(the_bytes_depend_only_on_the_weights)
{
    for (size_t round = 0; round < repeats(100); round++) {
        const size_t k = random_in(0, round % 2 ? 3 : 140), n = random_in(0, 140);
        const matrix b = random_lut_matrix(random_lut_type(), k, n),
                     same = random_matrix(b.type, k, n, random_order(), random_trans());
        for (size_t at = 0; at < k * n; at++)
            put(same, at / n, at % n, get(b, at / n, at % n));
        size_t size;
        const void *const first = reorder(b, &size, NULL);
        assert_memory_equal(first, reorder(same, &size, NULL), size);
        release_memory();
    }
}

TEST(a_large_buffer_is_at_most_four_times_its_weights)
{
    for (size_t narrow = 1; narrow < 300; narrow++) {
        const size_t wide = (1 << 20) + narrow;
        size_t tall_size, flat_size;
        assert_ok(nbl_reorder_size_lut(wide, narrow, NBL_S8, &tall_size));
        assert_ok(nbl_reorder_size_lut(narrow, wide, NBL_S8, &flat_size));
        assert_true(nbl_max(tall_size, flat_size) <= 4 * narrow * wide);
    }
}

TEST(bad_weights_are_named_and_write_nothing)
{
    const matrix b = tight_matrix(NBL_F32, 5, 4);
    size_t size;
    assert_int_equal(nbl_reorder_size_lut(5, 4, NBL_U8, &size), NBL_ERR_TYPE);
    assert_int_equal(nbl_reorder_size_lut(SIZE_MAX / 2, 4, NBL_S8, &size), NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_reorder_size_lut(INT32_MAX, INT32_MAX, NBL_F32, &size), NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_reorder_size_lut(5, 4, NBL_F32, NULL), NBL_ERR_NULL);
    assert_ok(nbl_reorder_size_lut(5, 4, NBL_F32, &size));
    void *const buffer = guarded(size), *const before = guarded_copy(buffer, size);
#define REORDER(b, type, ldb, buffer, size)                                                        \
    nbl_reorder_lut(NBL_ROW_MAJOR, NBL_NO_TRANS, 5, 4, b, type, ldb, buffer, size, NULL)
    assert_int_equal(REORDER(b.data, NBL_S32, 4, buffer, size), NBL_ERR_TYPE);
    assert_int_equal(REORDER(NULL, NBL_F32, 4, buffer, size), NBL_ERR_NULL);
    assert_int_equal(REORDER(b.data, NBL_F32, 3, buffer, size), NBL_ERR_STRIDE);
    assert_int_equal(REORDER(b.data, NBL_F32, 4, NULL, size), NBL_ERR_NULL);
    assert_int_equal(REORDER(b.data, NBL_F32, 4, buffer, size - 1), NBL_ERR_SHORT);
    put(b, 4, 3, NAN);
    assert_int_equal(REORDER(b.data, NBL_F32, 4, buffer, size), NBL_ERR_VALUE);
    put(b, 4, 3, -INFINITY);
    assert_int_equal(REORDER(b.data, NBL_F32, 4, buffer, size), NBL_ERR_VALUE);
    assert_memory_equal(buffer, before, size);
}

TEST(opens_only_whole_buffers)
{
    nbl_weights good, opened;
    size_t size;
    void *const buffer = reorder(tight_matrix(NBL_S8, 5, 4), &size, &good);
    assert_opens_only_whole(nbl_open_lut, buffer, size);
    nbl_weights forged[] = {good, good, good, good, good};
    forged[0].variant = 0;
    forged[1].detail[1] = UINT64_MAX;
    forged[2].type = NBL_U8;
    forged[3].type = NBL_F32;
    forged[4].k = 500;
    for (size_t i = 0; i < NBL_COUNT(forged); i++) {
        nbl_write_header(buffer, &forged[i], size - NBL_HEADER_SIZE);
        assert_int_equal(nbl_open_lut(buffer, size, &opened), NBL_ERR_DAMAGED);
    }
}

/* Guard pages and the sanitizers are the judges. */
TEST(any_payload_under_a_false_proof_is_safe_to_use)
{
    for (size_t round = 0; round < repeats(60); round++) {
        const size_t m = random_in(1, 70), k = random_in(1, round % 2 ? 64 : 300),
                     n = random_in(1, 64);
        nbl_weights b = {.family = NBL_FAMILY_LUT, .type = random_lut_type(), .k = k, .n = n};
        b.variant = b.type == NBL_F32 ? 0 : random_in(3, INT16_MAX);
        size_t size;
        assert_ok(nbl_reorder_size_lut(k, n, b.type, &size));
        void *const buffer = guarded(size);
        nbl_write_header(buffer, &b, size - NBL_HEADER_SIZE);
        assert_ok(nbl_open_lut(buffer, size, &b));
        assert_ok(nbl_gemm_lut(NBL_ROW_MAJOR, NBL_NO_TRANS, m, n, k, random_lut_mode(), 1,
                               guarded(m * k), k, 0, &b, guarded(4 * m * n), n, NULL));
        const nbl_lut_layer layer = {.weights = &b, .mode = random_lut_mode()};
        nbl_lut_chain chain;
        if (round % 6 == 1) {
            assert_ok(nbl_chain_size_lut(&layer, 1, &size));
            assert_ok(nbl_chain_lut(&layer, 1, guarded(size), size, &chain));
            assert_ok(nbl_run_chain_lut(&chain, m, guarded(8 * m), 8, guarded(8 * m), 8));
        }
        release_memory();
    }
}

void run_weights_tests(void)
{
    const struct CMUnitTest lut_buffers[] = {
        CASE(the_layout_is_as_documented),
        CASE(the_layout_of_s8_is_as_documented),
        CASE(the_bytes_depend_only_on_the_weights),
        CASE(a_large_buffer_is_at_most_four_times_its_weights),
        CASE(bad_weights_are_named_and_write_nothing),
        CASE(opens_only_whole_buffers),
    };
    const struct CMUnitTest lut_forgeries[] = {
        CASE(any_payload_under_a_false_proof_is_safe_to_use)};
    RUN_ONCE(lut_buffers);
    RUN_PER_KERNEL(nbl_int8_kernels, lut_forgeries);
}
