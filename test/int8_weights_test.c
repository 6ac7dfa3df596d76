/* Reordered int8 buffers: sizes, bytes and opening. */
#include "int8_test.h"
#include "reorder/header.h"

TEST(sizes_do_not_overflow)
{
    size_t size = 0;
    assert_ok(nbl_reorder_size_s8(65536, 65536, &size));
    assert_int_equal(size, NBL_HEADER_SIZE + 4295229440);
    assert_int_equal(nbl_reorder_size_s8(SIZE_MAX / 2, 2, &size), NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_reorder_size_s8(4, SIZE_MAX / 2 + 1, &size), NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_reorder_size_s8(NBL_MAX_DIMENSION, NBL_MAX_DIMENSION, &size),
                     NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_reorder_size_s8(1, 1, NULL), NBL_ERR_NULL);
    assert_int_equal(size, NBL_HEADER_SIZE + 4295229440);
}

/* The kernel's reorder of b, however it is stored, against the portable one's. */
static void check_bytes(size_t k, size_t n, nbl_order order)
{
    const matrix b = random_matrix(NBL_S8, k, n, order, NBL_NO_TRANS),
                 other = tight_matrix(NBL_S8, k, n);
    for (size_t at = 0; at < k * n; at++)
        put(other, at / n, at % n, get(b, at / n, at % n));
    size_t size;
    assert_ok(nbl_reorder_size_s8(k, n, &size));
    force_shares(random_in(1, 4));
    const char *const first = int8_weights(b, true).data, *const isa = nbl_get_isa();
    force_shares(1);
    nbl_set_isa("portable");
    const char *const second = int8_weights(other, true).data;
    nbl_set_isa(isa);
    assert_memory_equal(first - NBL_HEADER_SIZE, second - NBL_HEADER_SIZE, size);
    release_memory();
}

TEST(bytes_depend_only_on_the_matrix)
{
    for (size_t i = 0; i < repeats(60); i++) {
        check_bytes(random_in(0, 300), random_in(0, 200), random_order());
        check_bytes(random_in(500, 1100), 32 * random_in(1, 3), random_order());
    }
    check_bytes(quick ? 70 : 2100, 1128, NBL_ROW_MAJOR);
    check_bytes(quick ? 70 : 2100, 1128, NBL_COL_MAJOR);
}

TEST(column_sums_hold_the_extremes)
{
    enum { K = 2100, N = 64 };
    for (int value = INT8_MIN; value <= INT8_MAX; value += UINT8_MAX)
        for (nbl_order order = NBL_ROW_MAJOR; order <= NBL_COL_MAJOR; order++) {
            const matrix b = random_matrix(NBL_S8, K, N, order, NBL_NO_TRANS);
            fill_matrix(b, value);
            const char *const sums = (const char *)int8_weights(b, true).data + (size_t)K * N;
            for (size_t j = 0; j < N; j++)
                assert_int_equal(nbl_load_s32(sums + 4 * j), 128 * K * value);
        }
}

TEST(only_a_whole_buffer_opens)
{
    size_t size;
    nbl_weights weights = int8_weights(tight_matrix(NBL_S8, 21, 19), true);
    assert_ok(nbl_reorder_size_s8(21, 19, &size));
    char *const buffer = guarded_copy((const char *)weights.data - NBL_HEADER_SIZE, size);
    assert_opens_only_whole(nbl_open_s8, buffer, size);
    nbl_write_header(buffer,
                     &(nbl_weights){.family = NBL_FAMILY_INT8, .type = NBL_S8, .k = 25, .n = 19},
                     size - NBL_HEADER_SIZE);
    assert_int_equal(nbl_open_s8(buffer, size, &weights), NBL_ERR_DAMAGED);
}

TEST(a_refused_reorder_writes_nothing)
{
    const matrix b = tight_matrix(NBL_S8, 5, 17);
    const size_t size = NBL_HEADER_SIZE + 384;
    void *const buffer = guarded(size);
    seal(buffer);
    assert_int_equal(nbl_reorder_s8(b.order, b.trans, 5, 17, b.data, 17, buffer, size - 1, NULL),
                     NBL_ERR_SHORT);
    assert_int_equal(nbl_reorder_s8(b.order, b.trans, 5, 17, b.data, 16, buffer, size, NULL),
                     NBL_ERR_STRIDE);
    assert_int_equal(nbl_reorder_s8(b.order, b.trans, 5, 17, NULL, 17, buffer, size, NULL),
                     NBL_ERR_NULL);
    assert_int_equal(nbl_reorder_s8(b.order, b.trans, 5, 17, b.data, 17, NULL, size, NULL),
                     NBL_ERR_NULL);
    assert_int_equal(nbl_reorder_s8(b.order, 0, 5, 17, b.data, 17, buffer, size, NULL),
                     NBL_ERR_FLAG);
    assert_int_equal(nbl_wrap_s8(b.order, b.trans, 5, 17, b.data, 17, NULL), NBL_ERR_NULL);
}

void run_weights_tests(void)
{
    const struct CMUnitTest int8_buffers[] = {CASE(sizes_do_not_overflow),
                                              CASE(only_a_whole_buffer_opens),
                                              CASE(a_refused_reorder_writes_nothing)};
    const struct CMUnitTest int8_reorders[] = {CASE(bytes_depend_only_on_the_matrix),
                                               CASE(column_sums_hold_the_extremes)};
    RUN_ONCE(int8_buffers);
    RUN_PER_KERNEL(nbl_int8_kernels, int8_reorders);
}
