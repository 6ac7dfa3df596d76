/* Zero points, group scales and the quantisers. */
#include "int8_test.h"
#include "micro/epilogue/epilogue_kernels.h"

#include <float.h>
#include <math.h>

/* Absent, or repeated along neither, either or both dimensions. */
static nbl_operand maybe_operand(nbl_type type, size_t rows, size_t columns)
{
    const bool down = random_in(0, 3), across = random_in(0, 3);
    nbl_operand x = as_operand(
        random_matrix(type, down ? rows : 1, across ? columns : 1, random_order(), NBL_NO_TRANS));
    x.row_stride *= down;
    x.column_stride *= across;
    return random_in(0, 2) ? x : (nbl_operand){0};
}

static double value_or(nbl_operand x, size_t i, size_t j, double absent)
{
    return x.data ? operand_at(x, i, j) : absent;
}

typedef struct layer {
    matrix a, b, c;
    nbl_weights weights;
    int32_t alpha, beta;
    nbl_quantisation q;
    nbl_epilogue epilogue;
    nbl_status status;
} layer;

static double expected_at(const layer *l, size_t i, size_t j)
{
    const size_t k = l->b.rows, group = l->q.group ? l->q.group : k;
    int64_t whole = 0;
    float scaled = 0;
    for (size_t g = 0; g * group < k; g++) {
        const int64_t sum = int8_dot(l->a, l->b, i, j, g * group, nbl_min(k, (g + 1) * group),
                                     (int64_t)value_or(l->q.a_zero, i, g, 0),
                                     (int64_t)value_or(l->q.b_zero, g, j, 0));
        whole += sum;
        scaled += (float)sum * (float)value_or(l->q.b_scale, g, j, 1) *
                  (float)value_or(l->q.a_scale, i, g, 1);
    }
    const double old = get(l->c, i, j);
    return apply_ops(&l->epilogue, i, j,
                     l->q.a_scale.data || l->q.b_scale.data
                         ? scaled * (float)l->alpha + (float)old * (float)l->beta
                         : wrapped(whole * l->alpha + (int64_t)rounded(NBL_S32, old) * l->beta));
}

static void *run_layer(void *argument)
{
    layer *const l = argument;
    l->status = int8_gemm(l->alpha, l->a, &l->weights, l->beta, l->c, &l->q, &l->epilogue);
    return NULL;
}

static void check_layer(size_t m, size_t n, size_t k, size_t group)
{
    const size_t groups = group ? nbl_ceil_div(k, group) : 1;
    const nbl_op bias = {.kind = NBL_OP_ADD, .x = as_operand(tight_matrix(NBL_F32, m, n))};
    layer l = {
        .a = random_matrix(random_bool() ? NBL_S8 : NBL_U8, m, k, random_order(), random_trans()),
        .b = random_matrix(NBL_S8, k, n, random_order(), random_trans()),
        .alpha = random_bool() ? 1 : -3,
        .beta = random_bool() ? 0 : 2,
        .q = {group, maybe_operand(random_in(NBL_S8, NBL_S32), m, groups),
              maybe_operand(random_in(NBL_S8, NBL_S32), groups, n),
              maybe_operand(random_in(NBL_F16, NBL_F32), m, groups),
              maybe_operand(random_in(NBL_F16, NBL_F32), groups, n)},
        .epilogue = {
            .type = random_bool() ? NBL_F32 : NBL_S32, .ops = &bias, .count = random_bool()}};
    l.weights = int8_weights(l.b, random_in(0, 2));
    l.c = random_matrix(l.epilogue.type, m, n, l.a.order, NBL_NO_TRANS);
    const matrix expected = copy_matrix(l.c);
    for (size_t at = 0; at < m * n; at++)
        put(expected, at / n, at % n, expected_at(&l, at / n, at % n));
    nbl_set_traits(random_u32());
    on_small_stack(run_layer, &l);
    assert_ok(l.status);
    assert_matrix(l.c, expected, 0);
    release_memory();
}

TEST(zero_points_and_scales_give_the_stated_bits)
{
    for (size_t i = 0; i < repeats(300); i++) {
        force_shares(random_in(1, 3));
        check_layer(random_in(1, 20), random_in(1, 100), random_in(1, 150), 4 * random_in(0, 20));
    }
}

TEST(groups_may_span_slices_and_blocks)
{
    for (size_t i = 0; i < repeats(20); i++) {
        deny_allocation = random_bool();
        check_layer(random_in(1, quick ? 2 : 35), random_in(60, 70), 2300,
                    (size_t[]){0, 96, 1200, 2100}[i % 4]);
        check_layer(random_in(1, quick ? 9 : 140), random_in(250, 1100), 24, 4 * random_in(0, 3));
    }
}

TEST(bad_quantisation_is_refused)
{
    const matrix a = tight_matrix(NBL_S8, 2, 16), c = tight_matrix(NBL_S32, 2, 3);
    const nbl_weights b = int8_weights(tight_matrix(NBL_S8, 16, 3), true);
    seal(c.data);
    assert_int_equal(int8_gemm(1, a, &b, 0, c, &(nbl_quantisation){.group = 6}, NULL),
                     NBL_ERR_GROUP);
    const nbl_operand scale = nbl_per_tensor(&(float){1}, NBL_F32);
    assert_int_equal(int8_gemm(1, a, &b, 0, c, &(nbl_quantisation){.a_scale = scale}, NULL),
                     NBL_ERR_C_TYPE);
    assert_int_equal(int8_gemm(1, a, &b, 0, c, &(nbl_quantisation){.b_scale = scale}, NULL),
                     NBL_ERR_C_TYPE);
    assert_int_equal(int8_gemm(1, a, &b, 0, c,
                               &(nbl_quantisation){.a_zero = nbl_per_tensor(a.data, NBL_F32)},
                               NULL),
                     NBL_ERR_TYPE);
    assert_int_equal(int8_gemm(1, a, &b, 0, c,
                               &(nbl_quantisation){.b_scale = nbl_per_tensor(a.data, NBL_BITS)},
                               NULL),
                     NBL_ERR_TYPE);
}

static nbl_status quantise(bool weights, matrix x, size_t group, matrix q, float *scales,
                           int32_t *zeros)
{
    return weights ? nbl_quantise_weights(x.order, x.trans, x.rows, x.columns, x.data, x.type, x.ld,
                                          group, q.data, q.ld, scales, zeros)
                   : nbl_quantise_activations(x.order, x.trans, x.rows, x.columns, x.data, x.type,
                                              x.ld, group, q.data, q.ld, scales, zeros);
}

static void check_quantiser(bool weights, bool asymmetric, size_t lines, size_t k, size_t group)
{
    const size_t span = group ? group : k, groups = nbl_ceil_div(k, span);
    const matrix x = random_matrix(random_in(NBL_F16, NBL_F32), weights ? k : lines,
                                   weights ? lines : k, random_order(), random_trans());
    const matrix q = random_matrix(asymmetric && !weights ? NBL_U8 : NBL_S8, x.rows, x.columns,
                                   x.order, x.trans);
    const double size = x.type == NBL_F16 ? 100 : (double[]){1, 0, 3e38, 1e-42}[random_in(0, 3)];
    for (size_t at = 0; at < lines * k; at++)
        put(x, at / x.columns, at % x.columns, size * get(x, at / x.columns, at % x.columns));
    float *const scales = guarded(4 * lines * groups);
    int32_t *const zeros = asymmetric ? guarded(4 * lines * groups) : NULL;
    assert_ok(quantise(weights, x, group, q, scales, zeros));

    for (size_t at = 0; at < lines * groups; at++) {
        const size_t line = weights ? at % lines : at / groups,
                     g = weights ? at / lines : at % groups;
        double low = 0, high = 0;
        for (size_t p = g * span; p < nbl_min(k, (g + 1) * span); p++) {
            const size_t i = weights ? p : line, j = weights ? line : p;
            assert_true(fabs((get(q, i, j) - (zeros ? zeros[at] : 0)) * scales[at] -
                             get(x, i, j)) <= 0.501 * scales[at]);
            assert_true(asymmetric || get(q, i, j) > -128);
            low = fmin(low, get(x, i, j));
            high = fmax(high, get(x, i, j));
        }
        assert_true(scales[at] <= fmax(FLT_MIN, 1.000001 * (asymmetric ? (high - low) / 255
                                                                       : fmax(high, -low) / 127)));
    }
    release_memory();
}

TEST(quantisers_use_the_range_and_keep_their_bound)
{
    for (size_t i = 0; i < repeats(200); i++)
        check_quantiser(i & 1, i & 2, random_in(1, i % 5 ? 20 : 300),
                        random_in(1, i % 5 ? 300 : 20), random_bool() ? 0 : 4 * random_in(1, 16));
}

TEST(quantisers_refuse_before_writing)
{
    const matrix x = tight_matrix(NBL_F32, 40, 37), q = tight_matrix(NBL_S8, 40, 37);
    float *const scales = guarded(4 * 40);
    seal(q.data);
    seal(scales);
    for (int weights = 0; weights < 2; weights++) {
        assert_int_equal(quantise(weights, x, 3, q, scales, NULL), NBL_ERR_GROUP);
        assert_int_equal(quantise(weights, x, 0, q, NULL, NULL), NBL_ERR_NULL);
        assert_int_equal(quantise(weights, q, 0, q, scales, NULL), NBL_ERR_TYPE);
        put(x, 39, 36, weights ? NAN : -INFINITY);
        assert_int_equal(quantise(weights, x, 0, q, scales, NULL), NBL_ERR_VALUE);
    }
}

void run_quantised_tests(void)
{
    const struct CMUnitTest int8_layers[] = {CASE(zero_points_and_scales_give_the_stated_bits),
                                             CASE(groups_may_span_slices_and_blocks),
                                             CASE(bad_quantisation_is_refused)};
    const struct CMUnitTest quantisers[] = {CASE(quantisers_use_the_range_and_keep_their_bound),
                                            CASE(quantisers_refuse_before_writing)};
    RUN_PER_KERNEL(nbl_int8_kernels, int8_layers);
    RUN_PER_KERNEL(nbl_epilogue_kernels, quantisers);
}
