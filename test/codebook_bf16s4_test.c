/* AOCL's bf16s4 forms, against the rules that its documentation and source give. */
#include "codebook_test.h"
#include "micro/s4/s4_kernels.h"

#include <math.h>
#include <narrowblas-aocl.h>

typedef struct problem {
    matrix a, nibbles, scales, zeros;
    const int8_t *reordered;
    size_t group;
    aocl_pre_op_sf scale;
    aocl_pre_op_zp zero;
    aocl_pre_op pre_op;
    aocl_post_op post_ops;
} problem;

static const int8_t *reorder(matrix b, bool awq)
{
    static const uint8_t awq_bits[] = {0, 16, 4, 20, 8, 24, 12, 28};
    const nbl_operand x = as_operand(b);
    const size_t k = b.rows, n = b.columns;
    const size_t count = (k - 1) * x.row_stride + (n - 1) * x.column_stride + 1;
    uint8_t *const packed = guarded(nbl_round_up(count, awq ? 8 : 2) / 2);
    for (size_t e = 0; e < count; e++) {
        const size_t bit = awq ? e / 8 * 32 + awq_bits[e % 8] : 4 * e;
        packed[bit / 8] &= ~(0xf << bit % 8);
        packed[bit / 8] |= (((uint8_t *)b.data)[e] & 0xf) << bit % 8;
    }
    const char order = b.order == NBL_ROW_MAJOR ? 'r' : 'c',
               trans = b.trans == NBL_TRANS ? 't' : 'n';
    const siz_t size = aocl_get_reorder_buf_size_bf16s4f32of32(order, trans, 'B', k, n);
    assert_int_equal(size, nbl_round_up(k, 2) * nbl_round_up(n, 16) / 2);
    int8_t *const buffer = guarded(size);
    aocl_reorder_bf16s4f32of32(order, trans, awq ? 'W' : 'B', (const int8_t *)packed, buffer, k, n,
                               b.ld);
    seal(buffer);
    return buffer;
}

static void make_problem(problem *x, size_t m, size_t n, size_t k, size_t group)
{
    x->group = group ? group : k;
    const size_t groups = nbl_ceil_div(k, x->group);
    x->a = random_matrix(NBL_BF16, m, k, random_order(), random_trans());
    x->nibbles = random_matrix(NBL_S8, k, n, random_order(), random_trans());
    x->scales = tight_matrix(random_bool() ? NBL_BF16 : NBL_F32, groups, random_in(0, 3) ? n : 1);
    x->zeros = tight_matrix(NBL_S8, groups, random_in(0, 3) ? n : 1);
    x->reordered = reorder(x->nibbles, random_bool());
    x->scale = (aocl_pre_op_sf){x->scales.data, x->scales.columns,
                                x->scales.type == NBL_BF16 ? AOCL_GEMM_BF16 : AOCL_GEMM_F32};
    x->zero =
        (aocl_pre_op_zp){x->zeros.data, random_in(0, 3) ? x->zeros.columns : 0, AOCL_GEMM_INT8};
    x->pre_op = (aocl_pre_op){random_in(0, 3) ? &x->zero : NULL, &x->scale, 1, group};
    x->post_ops = (aocl_post_op){.pre_ops = &x->pre_op};
}

static double weight_of(const problem *x, size_t p, size_t j)
{
    const size_t g = p / x->group;
    const int nibble = (((int)get(x->nibbles, p, j) & 0xf) ^ 8) - 8;
    const int zero =
        x->pre_op.b_zp && x->zero.zero_point_len ? (int)get(x->zeros, g, j % x->zeros.columns) : 0;
    return rounded(NBL_BF16,
                   (float)((int8_t)(nibble - zero) * get(x->scales, g, j % x->scales.columns)));
}

static void multiply(problem *x, float alpha, float beta, matrix c)
{
    const matrix a = x->a;
    const char order = c.order == NBL_ROW_MAJOR ? 'r' : 'c';
    const char trans = (a.trans == NBL_TRANS) != (a.order != c.order) ? 't' : 'n';
    const size_t ldb = nbl_max(a.columns, c.columns);
    if (c.type == NBL_F32)
        aocl_gemm_bf16s4f32of32(order, trans, 'n', c.rows, c.columns, a.columns, alpha, a.data,
                                a.ld, 'n', x->reordered, ldb, 'r', beta, c.data, c.ld,
                                &x->post_ops);
    else
        aocl_gemm_bf16s4f32obf16(order, trans, 'n', c.rows, c.columns, a.columns, alpha, a.data,
                                 a.ld, 'n', x->reordered, ldb, 'n', beta, c.data, c.ld,
                                 &x->post_ops);
}

static void check(size_t m, size_t n, size_t k)
{
    problem x;
    make_problem(&x, m, n, k, random_bool() ? 0 : 2 * random_in(1, 40));
    const matrix c =
        random_matrix(random_in(0, 3) ? NBL_F32 : NBL_BF16, m, n, x.a.order, NBL_NO_TRANS);
    const matrix before = copy_matrix(c);
    const float alpha = random_bool() ? 1 : 0.375F, beta = random_bool() ? 0 : -1.5F;
    double *const w = guarded(k * sizeof *w);
    multiply(&x, alpha, beta, c);
    for (size_t j = 0; j < n; j++) {
        for (size_t p = 0; p < k; p++)
            w[p] = alpha * weight_of(&x, p, j);
        for (size_t i = 0; i < m; i++) {
            double sum = beta * get(before, i, j), size = fabs(sum);
            for (size_t p = 0; p < k; p++) {
                const double term = get(x.a, i, p) * w[p];
                sum += term;
                size += fabs(term);
            }
            assert_true(fabs(get(c, i, j) - sum) <=
                        (k + 8) * 0x1p-24 * size + (c.type == NBL_BF16 ? fabs(sum) / 256 : 0));
        }
    }
    assert_matrix(c, before, INFINITY);
    release_memory();
}

TEST(any_shape_group_and_nibble_order)
{
    for (size_t i = 0; i < repeats(200); i++) {
        force_shares(random_in(1, 3));
        check(i % 2 ? 1 : random_in(2, 14), random_in(1, 40), random_in(1, 70));
    }
    check(1, 17, quick ? 300 : 5301);
    check(2, 33, 301);
}

TEST(zero_points_count_for_one_row_as_for_two)
{
    for (size_t m = 1; m <= 2; m++) {
        problem x;
        make_problem(&x, m, 96, 256, 32);
        fill_matrix(x.a, 1);
        fill_matrix(x.nibbles, 7);
        fill_matrix(x.zeros, -3);
        fill_matrix(x.scales, 0.5);
        x.reordered = reorder(x.nibbles, false);
        x.zero.zero_point_len = x.zeros.columns;
        x.pre_op.b_zp = &x.zero;
        const matrix c = tight_matrix(NBL_F32, m, 96);
        multiply(&x, 1, 0, c);
        assert_all(c, 1280);
    }
}

TEST(a_batch_with_post_ops_matches_single_calls)
{
    const dim_t m = 3, n = 20, k = 50, count = 2;
    const float alpha = 0.5F, beta = 2;
    problem x;
    make_problem(&x, m, n, k, 10);
    x.a = tight_matrix(NBL_BF16, m, k);
    const matrix bias = tight_matrix(NBL_F32, 1, n), single = tight_matrix(NBL_F32, m, n),
                 first = copy_matrix(single), second = copy_matrix(single);
    multiply(&x, alpha, beta, single);
    for (dim_t at = 0; at < m * n; at++)
        put(single, at / n, at % n, get(single, at / n, at % n) + get(bias, 0, at % n));

    x.post_ops.bias = &(aocl_post_op_bias){bias.data, AOCL_GEMM_F32};
    x.post_ops.seq_vector = &(AOCL_POST_OP_TYPE){BIAS};
    x.post_ops.seq_length = 1;
    aocl_batch_gemm_bf16s4f32of32("r", "n", "n", &m, &n, &k, &alpha,
                                  (const bfloat16 *[]){x.a.data, x.a.data}, &k,
                                  (const int8_t *[]){x.reordered, x.reordered}, &n, &beta,
                                  (float *[]){first.data, second.data}, &n, 1, &count, "n", "r",
                                  (aocl_post_op *[]){&x.post_ops});
    assert_matrix(first, single, 0);
    assert_matrix(second, single, 0);
}

TEST(refusals_leave_c_alone)
{
    const matrix c = tight_matrix(NBL_F32, 2, 5), before = copy_matrix(c);
    for (size_t fault = 0; fault < 5; fault++) {
        problem x;
        make_problem(&x, 2, 5, 9, 0);
        x.post_ops.pre_ops = fault == 0 ? NULL : &x.pre_op;
        x.pre_op.seq_length = fault == 1 ? 2 : 1;
        x.pre_op.b_scl = fault == 2 ? NULL : &x.scale;
        x.pre_op.group_size = fault == 3 ? 3 : fault == 4 ? -2 : 0;
        multiply(&x, 1, 0, c);
        assert_matrix(c, before, 0);
    }
    assert_int_equal(aocl_get_reorder_buf_size_bf16s4f32of32('r', 'n', 'A', 4, 4), 0);
    assert_int_equal(aocl_get_reorder_buf_size_bf16s4f32of32('r', 'n', 'B', 0, 4), 0);
    assert_int_equal(aocl_get_reorder_buf_size_bf16s4f32of32('r', 'n', 'B', INT64_MAX, 4), 0);
    aocl_reorder_bf16s4f32of32('r', 'n', 'B', before.data, c.data, 2, 5, 4);
    assert_matrix(c, before, 0);
}

void run_bf16s4_tests(void)
{
    const struct CMUnitTest bf16s4_products[] = {CASE(any_shape_group_and_nibble_order),
                                                 CASE(zero_points_count_for_one_row_as_for_two)};
    const struct CMUnitTest bf16s4_calls[] = {CASE(a_batch_with_post_ops_matches_single_calls),
                                              CASE(refusals_leave_c_alone)};
    RUN_PER_KERNEL(nbl_s4_kernels, bf16s4_products);
    RUN_ONCE(bf16s4_calls);
}
