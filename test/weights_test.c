/* What the weights of every family can do: be opened, described, and viewed in part. */
#include "any_family.h"
#include "micro/int8/int8_kernels.h"

#include <stdio.h>

TEST(any_buffer_opens_and_says_what_it_is)
{
    static const unsigned bits[LAYER_KINDS] = {8, 8, 1, 8, 16, 32, LAYER_CODE_BITS, 32, 16, 8};
    for (layer_kind kind = 0; kind < LAYER_KINDS; kind++) {
        const any_layer l = random_layer(kind, 70, 19);
        nbl_description d;
        assert_ok(nbl_describe(&l.weights, &d));
        assert_true(d.family == l.weights.family && d.k == 70 && d.n == 19);
        assert_int_equal(d.bits, bits[kind]);
        assert_int_equal(d.group, kind == CODEBOOK_LAYER ? LAYER_GROUP : 70);
        if (!l.buffer)
            continue;
        nbl_weights untouched = {0};
        assert_int_equal(nbl_open(l.buffer, l.size - 1, &untouched), NBL_ERR_SHORT);
        assert_int_equal(nbl_open(l.buffer, 12, &untouched), NBL_ERR_SHORT);
        assert_int_equal(nbl_open(l.buffer, l.size, NULL), NBL_ERR_NULL);
        assert_int_equal(untouched.family, 0);
    }
    nbl_weights w = {0};
    assert_int_equal(nbl_describe(&w, &(nbl_description){0}), NBL_ERR_FAMILY);
    assert_int_equal(nbl_describe(NULL, &(nbl_description){0}), NBL_ERR_NULL);
    assert_int_equal(nbl_open("GGUF and so on", 14, &w), NBL_ERR_FOREIGN);
}

TEST(a_family_from_a_later_release_is_called_newer)
{
    enum { FAMILY_AT = 10, CHECKSUM_AT = 56 };
    const any_layer l = random_layer(XNOR_LAYER, 8, 8);
    uint8_t *const buffer = guarded_copy(l.buffer, l.size);
    nbl_weights w;
    buffer[FAMILY_AT] = 99;
    assert_int_equal(nbl_open(buffer, l.size, &w), NBL_ERR_DAMAGED);
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < CHECKSUM_AT; i++)
        hash = (hash ^ buffer[i]) * 0x100000001b3;
    memcpy(buffer + CHECKSUM_AT, &hash, sizeof hash);
    assert_int_equal(nbl_open(buffer, l.size, &w), NBL_ERR_VERSION);
    assert_int_equal(nbl_open_xnor(buffer, l.size, &w), NBL_ERR_FAMILY);
}

static size_t random_edge(size_t from, size_t n)
{
    return nbl_min(n, nbl_round_up(random_in(from, n), NBL_COLUMN_STEP));
}

static void check_view(const any_layer *l, const nbl_weights *view, size_t first, size_t m)
{
    const matrix a = random_input(l, m);
    const matrix c = random_matrix(l->c_type, m, view->n, NBL_ROW_MAJOR, NBL_NO_TRANS);
    const matrix expected = copy_matrix(c);
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < view->n; j++)
            put(expected, i, j, layer_sum(l, a, i, first + j));
    nbl_product product = product_of(l, a, c);
    product.b = view;
    assert_ok(nbl_gemm_batch(&product, 1, NULL));
    assert_matrix(c, expected, 0);
}

TEST(a_view_gives_those_columns_of_the_product)
{
    for (size_t round = 0; round < repeats(20) * LAYER_KINDS; round++) {
        /* Some end in a few columns, which alone would be stored another way, and some are wide
         * enough to cross an int8 panel. */
        const bool wide = round % 7 == 0 && !quick;
        const size_t n =
            (wide ? 1024 : 0) + 64 * random_in(1, 3) + random_in(0, round % 3 ? 63 : 4);
        const any_layer l = random_layer(round % LAYER_KINDS, random_in(1, wide ? 20 : 140), n);
        const size_t first = random_in(0, n / NBL_COLUMN_STEP) * NBL_COLUMN_STEP;
        const size_t end = round % 2 ? n : random_edge(first, n);
        force_shares(random_in(1, 3));
        nbl_weights view, inner;
        assert_ok(nbl_view_columns(&l.weights, first, end - first, &view));
        assert_true(view.k == l.weights.k && view.n == end - first);
        check_view(&l, &view, first, random_in(1, round % 4 || quick ? 5 : 40));
        if (view.n > NBL_COLUMN_STEP) {
            assert_ok(nbl_view_columns(&view, NBL_COLUMN_STEP, view.n - NBL_COLUMN_STEP, &inner));
            check_view(&l, &inner, first + NBL_COLUMN_STEP, 2);
        }
        release_memory();
    }
}

TEST(a_view_crosses_int8_blocks_and_takes_its_own_scales)
{
    enum { M = 2, K = 2100, N = 200, FIRST = 128 };
    const any_layer l = random_layer(INT8_LAYER, K, N);
    const matrix a = random_input(&l, M), c = tight_matrix(NBL_F32, M, N - FIRST);
    const matrix scales = tight_matrix(NBL_S8, 1, N - FIRST);
    const int32_t zero = 3;
    const nbl_quantisation q = {.a_zero = nbl_per_tensor(&zero, NBL_S32),
                                .b_scale = as_operand(scales)};
    nbl_weights view;
    assert_ok(nbl_view_columns(&l.weights, FIRST, N - FIRST, &view));
    assert_ok(nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, M, view.n, K, 1, a.data, a.ld, &view, 0,
                               c.data, c.ld, &q, &(nbl_epilogue){.type = NBL_F32}));
    for (size_t j = 0; j < view.n; j++) {
        double total = 0;
        for (size_t p = 0; p < K; p++)
            total += get(l.b, p, FIRST + j);
        for (size_t i = 0; i < M; i++)
            assert_true(get(c, i, j) ==
                        (layer_sum(&l, a, i, FIRST + j) - zero * total) * get(scales, 0, j));
    }
}

TEST(a_view_of_a_codebook_dequantises)
{
    enum { K = 40, N = 100 };
    const any_layer l = random_layer(CODEBOOK_LAYER, K, N);
    const matrix whole = tight_matrix(NBL_F32, K, N), part = tight_matrix(NBL_F32, K, N - 64);
    nbl_weights view;
    assert_ok(nbl_view_columns(&l.weights, 64, N - 64, &view));
    assert_ok(nbl_dequantise_codebook(NBL_ROW_MAJOR, NBL_NO_TRANS, K, N, &l.weights, whole.data,
                                      NBL_F32, N));
    assert_ok(nbl_dequantise_codebook(NBL_ROW_MAJOR, NBL_NO_TRANS, K, view.n, &view, part.data,
                                      NBL_F32, view.n));
    for (size_t p = 0; p < K; p++)
        for (size_t j = 0; j < view.n; j++)
            assert_true(get(part, p, j) == get(whole, p, 64 + j));
}

TEST(a_bad_range_of_columns_is_refused)
{
    const any_layer l = random_layer(INT8_LAYER, 4, 150);
    nbl_weights view = {0};
    assert_int_equal(nbl_view_columns(&l.weights, 16, 48, &view), NBL_ERR_COLUMNS);
    assert_int_equal(nbl_view_columns(&l.weights, 64, 65, &view), NBL_ERR_COLUMNS);
    assert_int_equal(nbl_view_columns(&l.weights, 128, 64, &view), NBL_ERR_INDEX);
    assert_int_equal(nbl_view_columns(&l.weights, 192, 0, &view), NBL_ERR_INDEX);
    assert_int_equal(nbl_view_columns(&l.weights, 64, SIZE_MAX - 63, &view), NBL_ERR_INDEX);
    assert_int_equal(nbl_view_columns(&view, 0, 0, &view), NBL_ERR_FAMILY);
    assert_int_equal(nbl_view_columns(&l.weights, 0, 64, NULL), NBL_ERR_NULL);
    assert_int_equal(view.family, 0);
}

TEST(the_version_macros_match_the_library)
{
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", NBL_VERSION_MAJOR, NBL_VERSION_MINOR,
             NBL_VERSION_PATCH);
    assert_string_equal(nbl_version(), text);
    assert_true(NBL_VERSION_AT_LEAST(0, 2));
    assert_false(NBL_VERSION_AT_LEAST(NBL_VERSION_MAJOR, NBL_VERSION_MINOR + 1));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest views[] = {
        CASE(a_view_gives_those_columns_of_the_product),
        CASE(a_view_crosses_int8_blocks_and_takes_its_own_scales),
        CASE(a_view_of_a_codebook_dequantises),
    };
    const struct CMUnitTest weights[] = {
        CASE(any_buffer_opens_and_says_what_it_is),
        CASE(a_family_from_a_later_release_is_called_newer),
        CASE(a_bad_range_of_columns_is_refused),
        CASE(the_version_macros_match_the_library),
    };
    start_tests(argc, argv);
    RUN_PER_KERNEL(nbl_int8_kernels, views);
    RUN_ONCE(weights);
    return finish_tests();
}
