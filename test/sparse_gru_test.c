/* GRU gates against their formula in double precision, and the saturating sum. */
#include "micro/sparse/sparse_kernels.h"
#include "sparse_test.h"

#include <math.h>

typedef struct step {
    matrix recurrent, partial, input, state;
    bool split;
    unsigned gate_bits, state_bits;
} step;

static nbl_status run_step(const step *s, matrix next)
{
    const void *const partial = s->split ? s->partial.data : NULL;
    return next.type == NBL_F32
               ? nbl_gru_f32(next.rows, next.columns, s->recurrent.data, partial, s->input.data,
                             s->input.ld, s->state.data, next.data, next.ld)
               : nbl_gru_s16(next.rows, next.columns, s->recurrent.data, partial, s->input.data,
                             s->input.ld, s->gate_bits, s->state.data, next.data, next.ld,
                             s->state_bits);
}

/* Mostly where the gates are steep, and now and then as large as the type allows. */
static matrix random_gates(matrix like, unsigned bits)
{
    const matrix x = copy_matrix(like);
    for (size_t at = 0; at < x.rows * x.columns; at++)
        put(x, at / x.columns, at % x.columns,
            ldexp(random_f32(), (int)(random_in(0, 15) ? bits + 2 : random_in(0, 33))));
    return x;
}

static step random_step(nbl_type type, size_t m, size_t width)
{
    const bool real = type == NBL_F32;
    const unsigned bits = real ? 0 : random_in(0, 31);
    const matrix like =
        random_matrix(real ? NBL_F32 : NBL_S32, m, 3 * width, NBL_ROW_MAJOR, NBL_NO_TRANS);
    return (step){random_gates(like, bits),
                  random_gates(like, bits),
                  random_gates(like, bits),
                  random_matrix(type, m, width, NBL_ROW_MAJOR, NBL_NO_TRANS),
                  random_bool(),
                  bits,
                  real ? 0 : random_in(0, 15)};
}

static void check_unit(const step *s, matrix next, size_t i, size_t j)
{
    double g[3], input[3];
    for (size_t gate = 0; gate < 3; gate++) {
        const size_t at = gate * next.columns + j;
        const double sum = get(s->recurrent, i, at) + (s->split ? get(s->partial, i, at) : 0);
        g[gate] = ldexp(next.type == NBL_F32 ? (float)sum : sum, -(int)s->gate_bits);
        input[gate] = ldexp(get(s->input, i, at), -(int)s->gate_bits);
    }
    const double one = ldexp(1, (int)s->state_bits), h = get(s->state, i, j) / one;
    const double r = 1 / (1 + exp(-g[0] - input[0])), u = 1 / (1 + exp(-g[1] - input[1]));
    const double v = tanh(input[2] + r * g[2]), exact = (v + u * (h - v)) * one;
    const double bound = 1e-6 * (1 + fabs(h) + fabs(g[2])) * one, actual = get(next, i, j);
    if (!(actual >= rounded(next.type, exact - bound) &&
          actual <= rounded(next.type, exact + bound)))
        fail_msg("unit %zu of %zu is %.9g, not %.9g", j, next.columns, actual, exact);
}

TEST(steps_are_within_their_bound_and_the_same_on_every_isa)
{
    const char *const isa = nbl_get_isa();
    for (size_t width = 0; width < 700; width += width < 36 && !quick ? 1 : width / 2 + 3)
        for (size_t real = 0; real < 2; real++) {
            step s = random_step(real ? NBL_F32 : NBL_S16, quick ? 1 : random_in(1, 5), width);
            const matrix next = copy_matrix(s.state);
            fill_matrix(next, 99);
            assert_ok(run_step(&s, next));
            for (size_t at = 0; at < next.rows * width; at++)
                check_unit(&s, next, at / width, at % width);
            assert_ok(nbl_set_isa("portable"));
            assert_ok(run_step(&s, s.state));
            assert_ok(nbl_set_isa(isa));
            assert_matrix(s.state, next, 0);
            release_memory();
        }
}

TEST(extreme_gates_open_and_close)
{
    const int32_t high = INT32_MAX, low = INT32_MIN;
    const int32_t gates[] = {high, high, low, high, low, low, high, high, low};
    int16_t fixed[] = {-5, 9, 9};
    assert_ok(nbl_gru_s16(1, 3, gates, gates, gates, 9, 10, fixed, fixed, 3, 15));
    assert_memory_equal(fixed, ((int16_t[]){-5, INT16_MAX, INT16_MIN}), sizeof fixed);

    const float input[] = {0, 0, -INFINITY, NAN, INFINITY, 0}, zeros[6] = {0};
    float h[] = {0.25F, 0.25F};
    assert_ok(nbl_gru_f32(1, 2, zeros, NULL, input, 6, h, h, 2));
    assert_true(h[0] == 1 && isnan(h[1]));
}

TEST(sums_saturate)
{
    static const nbl_type types[] = {NBL_S16, NBL_S32, NBL_F32};
    for (size_t count = 0; count < 70; count += quick ? 7 : 1)
        for (size_t t = 0; t < NBL_COUNT(types); t++) {
            const matrix x = tight_matrix(types[t], 1, count), y = tight_matrix(types[t], 1, count);
            const matrix sum = random_bool() ? x : copy_matrix(x), expected = copy_matrix(x);
            for (size_t j = 0; j < count; j++)
                put(expected, 0, j, get(x, 0, j) + get(y, 0, j));
            assert_ok(nbl_add_vectors(count, x.data, y.data, types[t], sum.data));
            assert_matrix(sum, expected, 0);
            release_memory();
        }
}

TEST(bad_steps_and_sums_are_named_and_write_nothing)
{
    const int32_t g[12] = {0};
    int16_t *const h = guarded(8);
    seal(h);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 6, 32, h, h, 2, 15), NBL_ERR_SHIFT);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 6, 31, h, h, 2, 16), NBL_ERR_SHIFT);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 5, 0, h, h, 2, 0), NBL_ERR_STRIDE);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 6, 0, h, h, 1, 0), NBL_ERR_STRIDE);
    assert_int_equal(nbl_gru_s16(2, 2, NULL, g, g, 6, 0, h, h, 2, 0), NBL_ERR_NULL);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, NULL, 6, 0, h, h, 2, 0), NBL_ERR_NULL);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 6, 0, NULL, h, 2, 0), NBL_ERR_NULL);
    assert_int_equal(nbl_gru_s16(2, 2, g, g, g, 6, 0, h, NULL, 2, 0), NBL_ERR_NULL);
    assert_int_equal(nbl_gru_s16(2, SIZE_MAX / 3 + 1, g, g, g, 6, 0, h, h, 2, 0),
                     NBL_ERR_TOO_LARGE);
    assert_ok(nbl_gru_f32(0, 2, NULL, NULL, NULL, 0, NULL, NULL, 0));
    assert_int_equal(nbl_add_vectors(2, g, g, NBL_S8, h), NBL_ERR_TYPE);
    assert_int_equal(nbl_add_vectors(2, g, NULL, NBL_S16, h), NBL_ERR_NULL);
    assert_int_equal(nbl_add_vectors(SIZE_MAX / 2 + 2, g, g, NBL_S16, h), NBL_ERR_TOO_LARGE);
    assert_ok(nbl_add_vectors(0, NULL, NULL, NBL_S16, NULL));
}

void run_gru_tests(void)
{
    const struct CMUnitTest gru_steps[] = {
        CASE(steps_are_within_their_bound_and_the_same_on_every_isa),
        CASE(extreme_gates_open_and_close), CASE(sums_saturate)};
    const struct CMUnitTest gru_arguments[] = {
        CASE(bad_steps_and_sums_are_named_and_write_nothing)};
    RUN_PER_KERNEL(nbl_sparse_kernels, gru_steps);
    RUN_ONCE(gru_arguments);
}
