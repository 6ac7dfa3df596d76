/* The epilogue on every ISA, against scalar code. */
#include "gemm/check.h"
#include "matrix.h"

#include <float.h>
#include <math.h>

static void finish(matrix sums, double alpha, double beta, matrix c, const nbl_epilogue *epilogue)
{
    nbl_output output;
    assert_ok(nbl_check_output(c.order, c.rows, c.columns, sums.type, alpha, beta, c.data, c.ld,
                               epilogue, &output));
    nbl_pick_epilogue()->finish(&output, (nbl_rect){0, 0, c.rows, c.columns}, sums.data,
                                4 * sums.ld);
}

static nbl_operand random_operand(size_t m, size_t n)
{
    const bool down = random_bool(), across = random_bool();
    nbl_operand x = as_operand(random_matrix(random_in(NBL_S8, NBL_F32), down ? m : 1,
                                             across ? n : 1, random_order(), NBL_NO_TRANS));
    x.row_stride *= down;
    x.column_stride *= across;
    return x;
}

static void check_chain(size_t m, size_t n)
{
    nbl_op ops[4];
    nbl_epilogue epilogue = {random_in(NBL_S8, NBL_BITS), ops, random_in(0, 3),
                             random_bool() ? random_operand(m, n) : (nbl_operand){0}};
    for (size_t i = 0; i < epilogue.count; i++)
        ops[i] =
            (nbl_op){random_in(NBL_OP_ADD, NBL_OP_CLIP), -50 * random_f32(), 100,
                     random_operand(m, n), random_bool() ? random_operand(m, n) : (nbl_operand){0}};
    const matrix sums =
        random_matrix(random_bool() ? NBL_S32 : NBL_F32, m, n, NBL_ROW_MAJOR, NBL_NO_TRANS);
    const matrix c = random_matrix(epilogue.type, m, n, random_order(), NBL_NO_TRANS),
                 expected = copy_matrix(c);
    const int64_t alpha = random_bool() ? 1 : -3,
                  beta = random_bool() || c.type == NBL_BITS ? 0 : 2;
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++) {
            put(sums, i, j,
                ldexp(get(sums, i, j), (int)random_in(0, 30) * (sums.type == NBL_S32 ? -1 : 1)));
            const double sum = get(sums, i, j), old = get(c, i, j);
            const double v = apply_ops(
                &epilogue, i, j,
                sums.type == NBL_S32
                    ? wrapped((int64_t)sum * alpha + (int64_t)rounded(NBL_S32, old) * beta)
                    : (float)sum * (float)alpha + (float)old * (float)beta);
            const double limit = epilogue.threshold.data ? operand_at(epilogue.threshold, i, j) : 0;
            put(expected, i, j,
                c.type != NBL_BITS
                    ? v
                    : v > (sums.type == NBL_S32 && !epilogue.count ? limit : (float)limit));
        }
    finish(sums, (double)alpha, (double)beta, c, &epilogue);
    assert_matrix(c, expected, 0);
    const size_t length = c.order == NBL_ROW_MAJOR ? n : m;
    if (c.type == NBL_BITS && length % 8)
        assert_int_equal(((uint8_t *)c.data)[c.bytes - 1] >> length % 8, 0);
    release_memory();
}

TEST(exact_operations_give_the_same_bits)
{
    for (size_t i = 0; i < repeats(1500); i++)
        check_chain(random_in(1, i % 10 == 1 ? 300 : 12), random_in(1, i % 10 ? 40 : 600));
}

static void check_integer_op(size_t m, size_t n)
{
    static const float factors[] = {0, 1, -1, 0.5F, -0.25F, 0.3F, 1e-4F, 3e9F, INFINITY};
    nbl_op ops[] = {{.kind = random_bool() ? NBL_OP_ADD_S32 : NBL_OP_SCALE_S32,
                     .alpha = factors[random_in(0, NBL_COUNT(factors) - 1)],
                     .beta = factors[random_in(0, 5)]},
                    {.kind = NBL_OP_MUL, .x = random_operand(m, n)}};
    while (!nbl_is_integer(ops[0].x.type))
        ops[0].x = random_operand(m, n);
    const nbl_type type = random_bool() ? NBL_S32 : random_in(NBL_S8, NBL_F32);
    const nbl_epilogue rest = {.type = type, .ops = ops + 1, .count = random_in(0, 2) / 2};
    const matrix sums = random_matrix(NBL_S32, m, n, NBL_ROW_MAJOR, NBL_NO_TRANS),
                 c = random_matrix(type, m, n, random_order(), NBL_NO_TRANS),
                 expected = copy_matrix(c);
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++) {
            const double sum = get(sums, i, j), x = operand_at(ops[0].x, i, j),
                         old = rounded(NBL_S32, get(c, i, j));
            const double v =
                ops[0].kind == NBL_OP_ADD_S32
                    ? wrapped((int64_t)(sum + x))
                    : rounded(NBL_S32, round(ops[0].alpha * sum + ops[0].beta * old + x));
            put(expected, i, j, apply_ops(&rest, i, j, v));
        }
    finish(sums, 1, 0, c, &(nbl_epilogue){.type = type, .ops = ops, .count = 1 + rest.count});
    assert_matrix(c, expected, 0);
    release_memory();
}

TEST(integer_operations_keep_every_bit)
{
    for (size_t i = 0; i < repeats(500); i++)
        check_integer_op(random_in(1, i % 10 == 1 ? 100 : 6),
                         i % 3 ? random_in(1, 70) : 32 * random_in(1, 10));
}

static const float awkward[] = {
    0,          0.5F,       1.5F,      2.5F,       0.49999997F,     127.5F,     128.5F,
    255.5F,     32767.5F,   65504,     65519.996F, 65520,           8388609,    2147483520.0F,
    0x1p31F,    1e10F,      0x1p-24F,  0x1p-25F,   0x1.000002p-25F, 0x1.8p-24F, 0x1.ffep-15F,
    0x1.002p0F, 0x1.006p0F, 0x1.01p0F, 0x1.03p0F,  1e-42F,          FLT_MAX,    INFINITY,
    NAN};

static matrix awkward_row(void)
{
    const matrix row = tight_matrix(NBL_F32, 1, 2 * NBL_COUNT(awkward) + 1);
    for (size_t j = 0; j + 1 < row.columns; j++)
        put(row, 0, j, j % 2 ? -awkward[j / 2] : awkward[j / 2]);
    memcpy((char *)row.data + row.bytes - 4, &(uint32_t){0x7f800001},
           4); /* a NaN that truncates to infinity */
    return row;
}

TEST(stores_round_to_even_and_saturate)
{
    const matrix sums = awkward_row();
    for (nbl_type type = NBL_S8; type <= NBL_F32; type++) {
        const matrix c = tight_matrix(type, 1, sums.columns), expected = copy_matrix(c);
        for (size_t j = 0; j < c.columns; j++)
            put(expected, 0, j, get(sums, 0, j));
        finish(sums, 1, 0, c, &(nbl_epilogue){.type = type});
        assert_matrix(c, expected, 0);
    }
}

TEST(every_half_converts_both_ways)
{
    const size_t step = quick ? 37 : 1;
    for (nbl_type type = NBL_F16; type <= NBL_BF16; type++) {
        const matrix halves = tight_matrix(type, 1, 65536 / step),
                     floats = tight_matrix(NBL_F32, 1, halves.columns), back = copy_matrix(halves);
        for (size_t j = 0; j < halves.columns; j++)
            ((uint16_t *)halves.data)[j] = j * step;
        nbl_pick_epilogue()->convert(halves.data, type, floats.data, NBL_F32, halves.columns);
        nbl_pick_epilogue()->convert(floats.data, NBL_F32, back.data, type, halves.columns);
        assert_matrix(floats, halves, 0);
        assert_matrix(back, halves, 0);
    }
}

TEST(activations_keep_their_bounds_and_agree_across_isas)
{
    const matrix v = tight_matrix(NBL_F32, 1, repeats(100000) / (quick ? 10 : 1)),
                 c = copy_matrix(v), portable = copy_matrix(v);
    for (size_t j = 0; j < v.columns; j++)
        put(v, 0, j, j % 2 ? 8 * get(v, 0, j) : ldexp(get(v, 0, j), (int)random_in(0, 60) - 30));
    static const nbl_op_kind kinds[] = {NBL_OP_GELU_TANH, NBL_OP_GELU_ERF, NBL_OP_SWISH,
                                        NBL_OP_SILU,      NBL_OP_TANH,     NBL_OP_SIGMOID};
    for (size_t i = 0; i < NBL_COUNT(kinds); i++) {
        const nbl_op_kind kind = kinds[i];
        const bool bounded = kind == NBL_OP_TANH || kind == NBL_OP_SIGMOID;
        const nbl_op op = {.kind = kind, .alpha = 1.702F};
        const nbl_epilogue epilogue = {.type = NBL_F32, .ops = &op, .count = 1};
        finish(v, 1, 0, c, &epilogue);
        for (size_t j = 0; j < v.columns; j++) {
            const double x = get(v, 0, j),
                         error = fabs(get(c, 0, j) - apply_ops(&epilogue, 0, j, x));
            if (!(error <= (bounded ? 3e-7 : 5e-7 * fabs(x))))
                fail_msg("operation %d is %g off at %g", kind, error, x);
        }
        const nbl_output output = {
            .c = portable.data, .sums = NBL_F32, .alpha = 1, .epilogue = epilogue};
        nbl_epilogue_portable.finish(&output, (nbl_rect){0, 0, 1, v.columns}, v.data, 0);
        assert_memory_equal(c.data, portable.data, c.bytes);
    }
}

TEST(nan_passes_on_and_infinities_reach_the_limits)
{
    static const float at_minus_infinity[] = {[NBL_OP_LEAKY_RELU] = -INFINITY,
                                              [NBL_OP_CLIP] = 1,
                                              [NBL_OP_TANH] = -1,
                                              [NBL_OP_SIGMOID] = 0};
    const matrix v = tight_matrix(NBL_F32, 1, 3), c = copy_matrix(v);
    memcpy(v.data, (float[]){NAN, -INFINITY, INFINITY}, v.bytes);
    for (nbl_op_kind kind = NBL_OP_RELU; kind <= NBL_OP_SIGMOID; kind++) {
        finish(v, 1, 0, c,
               &(nbl_epilogue){.type = NBL_F32,
                               .ops = &(nbl_op){.kind = kind, .alpha = 1, .beta = 1},
                               .count = 1});
        assert_true(isnan(get(c, 0, 0)));
        assert_true(get(c, 0, 1) == at_minus_infinity[kind]);
        assert_true(get(c, 0, 2) == (kind == NBL_OP_CLIP || kind >= NBL_OP_TANH ? 1 : INFINITY));
    }
}

TEST(integer_sums_meet_float_thresholds_exactly)
{
    static const int32_t values[] = {
        0, 1, -1, 2, -2, 3, 8388609, 8388610, 2147483520, 2147483521, INT32_MAX, INT32_MIN};
    const matrix limits = awkward_row(), sums = tight_matrix(NBL_S32, 1, limits.columns),
                 c = tight_matrix(NBL_BITS, 1, limits.columns);
    for (size_t i = 0; i < NBL_COUNT(values); i++) {
        fill_matrix(sums, values[i]);
        finish(sums, 1, 0, c, &(nbl_epilogue){.type = NBL_BITS, .threshold = as_operand(limits)});
        for (size_t j = 0; j < c.columns; j++)
            assert_true(get(c, 0, j) == (values[i] > get(limits, 0, j)));
    }
}

TEST(a_malformed_chain_is_refused_whole)
{
    float c[4];
    const nbl_op relu = {.kind = NBL_OP_RELU};
    const struct {
        nbl_op second;
        nbl_status status;
    } cases[] = {
        {{.kind = 0}, NBL_ERR_EPILOGUE},
        {{.kind = NBL_OP_SILU + 1}, NBL_ERR_EPILOGUE},
        {{.kind = NBL_OP_SWISH}, NBL_ERR_SWISH},
        {{.kind = NBL_OP_SWISH, .alpha = -0.0F}, NBL_ERR_SWISH},
        {{.kind = NBL_OP_SILU}, NBL_OK},
        {{.kind = NBL_OP_ADD}, NBL_ERR_NULL},
        {{.kind = NBL_OP_MUL, .x = {c, NBL_BITS, 0, 0}}, NBL_ERR_TYPE},
        {{.kind = NBL_OP_MUL, .x = {c, NBL_F32, 0, 0}, .scale = {c, 0, 0, 0}}, NBL_ERR_TYPE},
        {{.kind = NBL_OP_ADD, .x = {c, NBL_F32, SIZE_MAX / 2, 0}}, NBL_ERR_TOO_LARGE},
    };
    nbl_output output;
#define CHECK(beta, ...)                                                                           \
    nbl_check_output(NBL_ROW_MAJOR, 2, 2, NBL_F32, 1, beta, c, 2, &(nbl_epilogue){__VA_ARGS__},    \
                     &output)
    for (size_t i = 0; i < NBL_COUNT(cases); i++)
        assert_int_equal(
            CHECK(0, .type = NBL_F32, .ops = (nbl_op[]){relu, cases[i].second}, .count = 2),
            cases[i].status);
    assert_int_equal(CHECK(0, .type = NBL_F32, .count = 1), NBL_ERR_NULL);
    assert_int_equal(CHECK(0, .type = NBL_F32, .ops = &relu, .count = NBL_MAX_OPS + 1),
                     NBL_ERR_EPILOGUE);
    assert_int_equal(CHECK(1, .type = NBL_BITS), NBL_ERR_EPILOGUE);
    assert_int_equal(CHECK(0, .type = 0), NBL_ERR_TYPE);
}

TEST(an_integer_operation_comes_first_and_takes_integers)
{
    int32_t c[4];
    const nbl_operand x = nbl_per_tensor(c, NBL_S32), real = nbl_per_tensor(c, NBL_F32);
    const struct {
        nbl_op ops[2];
        nbl_type sums, type;
        nbl_status status;
    } cases[] = {
        {{{NBL_OP_ADD_S32, .x = x}, {.kind = NBL_OP_RELU}}, NBL_S32, NBL_S8, NBL_OK},
        {{{.kind = NBL_OP_RELU}, {NBL_OP_ADD_S32, .x = x}}, NBL_S32, NBL_S8, NBL_ERR_EPILOGUE},
        {{{NBL_OP_ADD_S32, .x = x}}, NBL_F32, NBL_S32, NBL_ERR_EPILOGUE},
        {{{NBL_OP_ADD_S32, .x = x, .scale = real}}, NBL_S32, NBL_S32, NBL_ERR_EPILOGUE},
        {{{NBL_OP_SCALE_S32, .beta = 1, .x = x}}, NBL_S32, NBL_BITS, NBL_ERR_EPILOGUE},
        {{{NBL_OP_SCALE_S32, .x = real}}, NBL_S32, NBL_S32, NBL_ERR_TYPE},
        {{{.kind = NBL_OP_ADD_S32}}, NBL_S32, NBL_S32, NBL_ERR_NULL},
    };
    for (size_t i = 0; i < NBL_COUNT(cases); i++) {
        const nbl_epilogue epilogue = {
            .type = cases[i].type, .ops = cases[i].ops, .count = cases[i].ops[1].kind ? 2 : 1};
        nbl_output output;
        assert_int_equal(
            nbl_check_output(NBL_ROW_MAJOR, 2, 2, cases[i].sums, 1, 0, c, 2, &epilogue, &output),
            cases[i].status);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest epilogues[] = {
        CASE(exact_operations_give_the_same_bits),
        CASE(integer_operations_keep_every_bit),
        CASE(stores_round_to_even_and_saturate),
        CASE(every_half_converts_both_ways),
        CASE(activations_keep_their_bounds_and_agree_across_isas),
        CASE(nan_passes_on_and_infinities_reach_the_limits),
        CASE(integer_sums_meet_float_thresholds_exactly),
    };
    const struct CMUnitTest epilogue_arguments[] = {
        CASE(a_malformed_chain_is_refused_whole),
        CASE(an_integer_operation_comes_first_and_takes_integers),
    };
    start_tests(argc, argv);
    RUN_PER_KERNEL(nbl_epilogue_kernels, epilogues);
    RUN_ONCE(epilogue_arguments);
    return finish_tests();
}
