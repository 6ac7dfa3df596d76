/* The bit utilities, element by element. */
#include "xnor_test.h"

#include <math.h>

static matrix random_rows(nbl_type type, size_t rows, size_t columns)
{
    return random_matrix(type, rows, columns, NBL_ROW_MAJOR, NBL_NO_TRANS);
}

static bool is_set(nbl_bit_rule rule, double value)
{
    return rule == NBL_SET_IF_POSITIVE ? value > 0 : value < 0;
}

static void scatter_edge_cases(matrix x)
{
    const double least = x.type == NBL_F16 ? 0x1p-24 : x.type == NBL_BF16 ? 0x1p-133 : 0x1p-149;
    const double floats[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY, least, -least};
    static const double integers[] = {0, 0, 0, 0, 1, -1, 127, -128};
    for (size_t at = 0; at < x.rows * x.columns; at += random_in(1, 6))
        put(x, at / x.columns, at % x.columns,
            (x.type == NBL_S8 ? integers : floats)[random_in(0, 7)]);
}

TEST(packing_and_unpacking_follow_the_rule)
{
    static const nbl_type types[] = {NBL_S8, NBL_F32, NBL_F16, NBL_BF16};
    for (size_t i = 0; i < 8 * 200; i += quick ? 13 : 1) {
        const nbl_bit_rule rule = i % 2 ? NBL_SET_IF_POSITIVE : NBL_SET_IF_NEGATIVE;
        const size_t rows = random_in(0, 6), columns = i / 8;
        const matrix values = random_rows(types[i / 2 % 4], rows, columns),
                     bits = random_rows(NBL_BITS, rows, columns), packed = copy_matrix(bits);
        scatter_edge_cases(values);
        const matrix unpacked = copy_matrix(values), noise = copy_matrix(bits);
        for (size_t at = 0; at < rows * columns; at++) {
            const size_t row = at / columns, column = at % columns;
            put(packed, row, column, is_set(rule, get(values, row, column)));
            put(unpacked, row, column, sign_at(rule, noise, row, column));
        }
        clear_padding(packed);
        assert_ok(nbl_pack_bits(rule, rows, columns, values.data, values.type, values.ld, bits.data,
                                bits.ld));
        assert_matrix(bits, packed, 0);
        const bool halves = nbl_type_size(values.type) == 2;
        assert_int_equal(nbl_unpack_bits(rule, rows, columns, noise.data, noise.ld, values.data,
                                         values.type, values.ld),
                         halves ? NBL_ERR_TYPE : NBL_OK);
        if (!halves)
            assert_matrix(values, unpacked, 0);
        release_memory();
    }
}

TEST(filters_are_packed_by_tap_with_their_means)
{
    for (size_t i = 0; i < repeats(100); i++) {
        const nbl_bit_rule rule = random_rule();
        const nbl_layout layout = random_bool() ? NBL_NCHW : NBL_NHWC;
        const size_t n = random_in(0, 4),
                     channels = i % 5    ? random_in(0, 130)
                                : i % 10 ? 128
                                         : random_in(500, quick ? 900 : 9000),
                     taps = random_in(0, 9), k = channels * taps;
        const matrix filters = tight_matrix(NBL_F32, n, k), bits = random_rows(NBL_BITS, n, k),
                     expected = copy_matrix(bits), means = tight_matrix(NBL_F32, n, 1),
                     expected_means = copy_matrix(means);
        const bool wanted = random_in(0, 3);
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t p = 0; p < k; p++) {
                const double value =
                    get(filters, j, layout == NBL_NHWC ? p : p % channels * taps + p / channels);
                put(expected, j, p, is_set(rule, value));
                sum += fabs(value);
            }
            if (wanted)
                put(expected_means, j, 0, k ? sum / (double)k : 0);
        }
        clear_padding(expected);
        assert_ok(nbl_binarise_filters(rule, layout, n, channels, taps, filters.data, bits.data,
                                       bits.ld, wanted ? means.data : NULL));
        assert_matrix(bits, expected, 0);
        assert_matrix(means, expected_means, 0x1p-24);
        release_memory();
    }
}

TEST(transposing_any_shape)
{
    for (size_t i = 0; i < repeats(100); i++) {
        const bool large = i == 1;
        const size_t rows = large ? (quick ? 133 : 1700)
                                  : random_in(0, i % 10 == 5 ? 30
                                                 : i % 10    ? 140
                                                             : 700);
        const size_t columns = large ? (quick ? 261 : 1301)
                                     : random_in(0, i % 20 == 10 ? 30
                                                    : i % 5      ? 140
                                                    : quick      ? 300
                                                                 : 600);
        const size_t to_rows = columns, to_columns = rows;
        const matrix from = random_rows(NBL_BITS, rows, columns),
                     to = random_rows(NBL_BITS, to_rows, to_columns), expected = copy_matrix(to);
        for (size_t at = 0; at < rows * columns; at++)
            put(expected, at % columns, at / columns, get(from, at / columns, at % columns));
        clear_padding(expected);
        assert_ok(nbl_transpose_bits(rows, columns, from.data, from.ld, to.data, to.ld));
        assert_matrix(to, expected, 0);
        release_memory();
    }
}

TEST(refused_conversions_write_nothing)
{
    const nbl_bit_rule rule = NBL_SET_IF_POSITIVE;
    void *const in = guarded(1024), *const out = guarded(1024);
    seal(out);
    assert_int_equal(nbl_pack_bits(0, 2, 9, in, NBL_F32, 9, out, 2), NBL_ERR_FLAG);
    assert_int_equal(nbl_pack_bits(rule, 2, 9, in, NBL_U8, 9, out, 2), NBL_ERR_TYPE);
    assert_int_equal(nbl_pack_bits(rule, 2, 9, in, NBL_F32, 8, out, 2), NBL_ERR_STRIDE);
    assert_int_equal(nbl_pack_bits(rule, 2, 9, in, NBL_F32, 9, out, 1), NBL_ERR_STRIDE);
    assert_int_equal(nbl_pack_bits(rule, 2, 9, NULL, NBL_F32, 9, out, 2), NBL_ERR_NULL);
    assert_int_equal(nbl_unpack_bits(rule, 2, 9, in, 1, out, NBL_S8, 9), NBL_ERR_STRIDE);
    assert_int_equal(nbl_unpack_bits(rule, SIZE_MAX, 9, in, 2, out, NBL_S8, 9), NBL_ERR_TOO_LARGE);
    assert_int_equal(nbl_transpose_bits(9, 2, in, 1, out, 1), NBL_ERR_STRIDE);
    assert_int_equal(nbl_transpose_bits(9, 2, in, 1, NULL, 2), NBL_ERR_NULL);
    assert_int_equal(nbl_binarise_filters(rule, 0, 2, 3, 9, in, out, 4, out), NBL_ERR_FLAG);
    assert_int_equal(nbl_binarise_filters(rule, NBL_NCHW, 2, 3, 9, in, out, 3, out),
                     NBL_ERR_STRIDE);
    assert_int_equal(
        nbl_binarise_filters(rule, NBL_NCHW, 2, (size_t)1 << 32, (size_t)1 << 32, in, out, 4, out),
        NBL_ERR_TOO_LARGE);
}

void run_bits_tests(void)
{
    const struct CMUnitTest xnor_packing[] = {CASE(packing_and_unpacking_follow_the_rule),
                                              CASE(filters_are_packed_by_tap_with_their_means),
                                              CASE(transposing_any_shape)};
    const struct CMUnitTest xnor_bits[] = {CASE(refused_conversions_write_nothing)};
    RUN_PER_KERNEL(nbl_xnor_kernels, xnor_packing);
    RUN_ONCE(xnor_bits);
}
